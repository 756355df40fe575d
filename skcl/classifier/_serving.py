"""What only the server does with a model."""

import numpy as np

from skcl._core import Label
from skcl._images import Picture
from skcl.classifier import _correcting, _learning
from skcl.classifier._classifier import ImageClassifier, state_of
from skcl.classifier._sources import Examples


def working_copy(model: ImageClassifier, **encoder_settings: object) -> ImageClassifier:
    """Return a model that shares what `model` has learned, and changes on its own."""
    return model._copy(**encoder_settings)


def tie_to_encoder(model: ImageClassifier) -> None:
    """Record the encoder now, so that no later request has to."""
    model._state = state_of(model).tied_to_encoder()


def learn_answer(
    model: ImageClassifier,
    picture: Picture,
    features: np.ndarray,
    label: Label,
    batch: str,
    at_random: bool,
) -> None:
    """Learn a new image, of which the model has made `features`, of shape (n_features,)."""
    image = Examples([picture], [label], [""], features=features[None])
    model._change(_learning.learn_answer, image, batch, at_random)


def settle_label(model: ImageClassifier, image: str, label: Label) -> None:
    """Give a learned image another label, and confirm that, as one change."""
    model._change(_correcting.relabel, [image], [label], True)
