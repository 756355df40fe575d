"""Fixed images, by whose features an encoder is known again and an engine is checked."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from skcl._core import as_float64, split_columns, unit_rows

# The least cosines to float32 of an engine that counts as exact, and of one that rounds.
EXACT_COSINE = 0.99999
FAST_COSINE = 0.995


def probe_images() -> list[Image.Image]:
    """Return three fixed images. Saved models hold their features, so they must never change.

    They are smooth, so that another resampling moves them little, and not square, so that another
    crop moves them much.
    """
    random = np.random.RandomState(0)
    images = []
    for height, width in ((240, 320), (360, 256), (288, 288)):
        y, x = np.mgrid[:height, :width] / 256
        waves = random.uniform(-1, 1, (3, 4, 3)) * (9, 9, np.pi)
        planes = [sum(np.sin(a * x + b * y + phase) for a, b, phase in own) for own in waves]
        images.append(Image.fromarray(np.rint(128 + 31 * np.dstack(planes)).astype(np.uint8)))
    return images


def least_cosine(expected: np.ndarray, actual: np.ndarray, parts: Sequence[int] | None) -> float:
    """Compare two engines' features of the same images, part by part.

    Any patches after the parts are left out, since rounding may change which are chosen.
    """
    widths = parts or expected.shape[1:]
    ours = split_columns(as_float64(expected), widths)
    theirs = split_columns(as_float64(actual), widths)
    with np.errstate(invalid="ignore"):  # an engine that has overflowed gets a cosine of 0
        pairs = zip(ours, theirs, strict=True)
        cosines = [(unit_rows(a) * unit_rows(b)).sum(axis=1) for a, b in pairs]
    return float(np.nan_to_num(cosines).min())
