"""Where in an image a model finds its answer."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skcl._core import Label
from skcl.classifier import heat_maps_of


def heat_maps(model: BaseEstimator, images: Any, label: Label | None = None) -> np.ndarray:
    """Show what in each image speaks for a label, or for the model's answer.

    A map covers every part of the model that scores. It is cold for a label that is unlikely, or
    that most learned images have. For a model of one class it shows the patches that are strange.

    Parameters
    ----------
    model : ImageClassifier, or pipeline of an embedder and a classifier
        Its encoder may be a vision transformer, a convolutional network or a pair.
    images : path, ImageSet or list of images
        A folder, a file that lists images, or the images themselves.
    label : label, default=None
        A class or a tag. By default it is each image's answer, with all its tags.

    Returns
    -------
    maps : ndarray of shape (n_images, 48, 48)
        Each spans its whole image, whatever the shape of that. All of a model's maps have one
        scale, on which 0 is cold and 1 or more is hot. What a crop hid from the encoder is NaN.

    Examples
    --------
    >>> from skcl import load
    >>> from skcl.inspection import heat_maps
    >>> heat_maps(load("line.skcl"), ["part.jpg"], "crack").shape  # doctest: +SKIP
    (1, 48, 48)
    """
    return heat_maps_of(model, images, label)
