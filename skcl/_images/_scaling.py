"""From counts of any depth to 8 bits. docs/input.md states the rule."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from skcl._core import spans
from skcl._images._reading import AS_STORED, RANGE_OPTION, NeedsChoice, Reading

Range = tuple[float, float]

_PERCENTILES = 0.1, 99.9
_SAMPLE = 1 << 20  # values that the percentiles are taken from
_ROWS_AT_ONCE = 256
_OF_BYTES: Range = (0, 256)
# Half a level beyond each end, so that a float goes to the nearest level.
_OF_FLOATS_TO_1: Range = (-0.5 / 255, 255.5 / 255)
_OF_FLOATS_TO_255: Range = (-0.5, 255.5)
_OVERSHOOT = 0.25  # of white, by which resampling can take floats below black
_BRIGHTEST_HIGHLIGHT = 16  # of floats whose usual white is 1


@dataclass(frozen=True)
class Raster:
    """The chosen bands of an image, at their true depth."""

    bands: Sequence[np.ndarray]  # one to three, each (height, width)
    are_colours: bool = False  # the red, green and blue of a picture, and not measurements
    alpha: np.ndarray | None = None  # (height, width), of any type
    is_inverted: bool = False  # its lowest count is white
    own_range: Range | None = None  # if the file says which counts are black and white


def _sample(band: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    """Return some of the counts that can be seen."""
    step = 1 + int((band.size / _SAMPLE) ** 0.5)
    counts = band[::step, ::step]
    is_seen = np.isfinite(counts) & (True if alpha is None else alpha[::step, ::step] > 0)
    return counts[is_seen].astype(float) if is_seen.any() else np.zeros(1)


def _contrast_range(counts: np.ndarray) -> Range:
    low, high = np.percentile(counts, _PERCENTILES)
    if low == high:  # a few spots on an even ground
        low, high = counts.min(), counts.max()
    return low, high if high > low else low + 1


def _depth_range(brightest: float, dtype: np.dtype, depths: Sequence[int]) -> Range:
    """Cameras store 10 or 12 bits in 16, and few files say so."""
    if dtype.kind == "f" and brightest <= 255:
        return _OF_FLOATS_TO_1 if brightest <= 1 else _OF_FLOATS_TO_255
    return 0, 2 ** next((bits for bits in depths if brightest < 2**bits), 8 * dtype.itemsize)


def _refuse_range(low: float, high: float) -> NeedsChoice:
    return NeedsChoice(f"its values run from {low:g} to {high:g}; give {RANGE_OPTION}")


def _colour_range(raster: Raster) -> Range:
    """All three share one range, which keeps the picture's hues and its exposure."""
    counts = np.concatenate([_sample(band, raster.alpha) for band in raster.bands])
    (low, high), dtype = np.percentile(counts, _PERCENTILES), raster.bands[0].dtype
    if low < -_OVERSHOOT * high:  # as in a tensor that was normalised for a network
        raise _refuse_range(low, high)
    if dtype.kind == "f" and 1 < high < _BRIGHTEST_HIGHLIGHT:
        return 0, high
    return _depth_range(high, dtype, (8, 10, 12, 14, 16))


def _stored_range(band: np.ndarray) -> Range:
    low, high = band.min(), band.max()
    if not (low >= 0 and high <= (255 if band.dtype.kind == "f" else 65535)):
        raise _refuse_range(low, high)
    return _depth_range(high, band.dtype, (8, 10, 12, 16))


def scales_bytes(reading: Reading) -> bool:
    """Say whether a range is meant for 8-bit images too, and not only for deeper ones."""
    given = reading.value_range
    return isinstance(given, tuple) and given[0] >= 0 and 1 < given[1] <= 255


def _warn_if_all_outside(raster: Raster, given: Range) -> None:
    counts = np.concatenate([_sample(band, raster.alpha) for band in raster.bands])
    if counts.min() > given[1] or counts.max() < given[0]:
        roughly = float(f"{np.median(counts):.1g}")  # so that like images give one warning
        warnings.warn(
            f"An image with counts of about {roughly:g} lies wholly outside the value range, "
            f"{given[0]:g} to {given[1]:g}, and is seen as blank.",
            stacklevel=1,
        )


def _range_of_all_bands(raster: Raster, reading: Reading) -> Range | None:
    """Return the counts that are black and white, unless each band has its own."""
    is_eight_bit = raster.bands[0].dtype == np.uint8
    if isinstance(reading.value_range, tuple) and (scales_bytes(reading) or not is_eight_bit):
        _warn_if_all_outside(raster, reading.value_range)
        return reading.value_range
    if raster.own_range or is_eight_bit:
        return raster.own_range or _OF_BYTES
    return _colour_range(raster) if raster.are_colours else None


def _range_of_band(band: np.ndarray, raster: Raster, reading: Reading) -> Range:
    if reading.value_range == AS_STORED:
        return _stored_range(band)
    return _contrast_range(_sample(band, raster.alpha))


def _levels(band: np.ndarray, low: float, high: float) -> np.ndarray:
    """Divide a range into 256 equal steps. What is not a number is black."""
    levels = np.empty(band.shape, np.uint8)
    for rows in spans(len(band), _ROWS_AT_ONCE):
        steps = np.subtract(band[rows], low, dtype=float) * (256 / (high - low))
        levels[rows] = np.nan_to_num(steps.clip(0, 255))
    return levels


def as_eight_bits(raster: Raster, reading: Reading) -> Image.Image:
    """Return one band as grey, two as red and green, and three as red, green and blue."""
    shared_range, levels = _range_of_all_bands(raster, reading), []
    for band in raster.bands:
        low, high = shared_range or _range_of_band(band, raster, reading)
        levels.append(_levels(band, low, high))
    if raster.is_inverted:
        levels = [255 - band for band in levels]
    if len(levels) == 2:
        levels.append(np.zeros_like(levels[0]))
    if raster.alpha is not None:
        alpha = raster.alpha
        opaque = 256 if alpha.dtype == np.uint8 else max(float(alpha.max()), 1)
        levels.append(_levels(alpha, 0, opaque))
    return Image.fromarray(levels[0] if len(levels) == 1 else np.dstack(levels))


def raster_of(samples: np.ndarray, reading: Reading, has_alpha: bool = False) -> Raster:
    """Take (height, width, n_samples), of which the last may be the opacity."""
    bands = list(np.moveaxis(samples, -1, 0))
    alpha = bands.pop() if has_alpha and reading.bands is None else None
    chosen = [bands[at] for at in reading.chosen(len(bands))]
    return Raster(chosen, len(bands) == 3 and reading.bands is None, alpha)
