"""The last steps for every image: its colour profile, transparency, size and orientation."""

import io
import math
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from skcl._images._limits import LARGE, alone_if_large, check_size
from skcl._images._reading import AS_STORED, Reading
from skcl._images._scaling import Raster, as_eight_bits, raster_of, scales_bytes

ORIENTATION = 274  # the number of its tag, in EXIF and in TIFF

FULL_SIZE = "skcl_full_size"  # in the info of an image that was reduced

_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0
_LONGEST_STRIP = 100  # an encoder enlarges the short side, so a longer strip would fill the memory
MOST_BANDS = 16  # of an array; a longer axis is taken for a side
_SAME_COLOUR = 2  # levels, by which the many profiles of sRGB differ
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)


@lru_cache(maxsize=8)
def _way_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return None for a profile that cannot be read, and for one that would change nothing."""
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    noise = np.random.default_rng(0).bytes(32 * 32 * Image.getmodebands(mode))
    chart = Image.frombytes(mode, (32, 32), noise)
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(change).max() > _SAME_COLOUR else None


def _in_srgb(image: Image.Image, profile: object, stored_mode: str) -> Image.Image:
    """Return an image in the mode RGB, without any transparency."""
    mode = {"CMYK": "CMYK", "L": "L", "LA": "L"}.get(stored_mode, "RGB")
    transform = _way_to_srgb(profile, mode) if isinstance(profile, bytes) else None
    if transform is not None:
        return transform.apply(image if image.mode == mode else image.convert(mode))
    return image if image.mode == "RGB" else image.convert("RGB")


def finished(
    image: Image.Image, reading: Reading, profile: object = None, orientation: object = 1
) -> Image.Image:
    """Return an image of 8 bits in sRGB and upright, with white behind what is transparent."""
    stored_mode, shrink = image.mode, math.ceil(math.sqrt(image.width * image.height / LARGE))
    full_size = full_size_of(image)
    if image.has_transparency_data:
        image = image.convert("RGBA")
    elif image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    if shrink > 1:
        image = image.reduce(shrink)
    # Counts that were chosen or scaled by hand are no longer in the profile's space.
    is_a_picture = reading.bands is None and reading.value_range != AS_STORED
    pixels = _in_srgb(image, profile if is_a_picture else None, stored_mode)
    if image.mode == "RGBA":
        pixels.putalpha(image.getchannel("A"))
        pixels = Image.alpha_composite(Image.new("RGBA", image.size, "white"), pixels).convert(
            "RGB"
        )

    longest = _LONGEST_STRIP * min(pixels.size)
    if max(pixels.size) > longest:
        pixels = pixels.resize((min(pixels.width, longest), min(pixels.height, longest)))
    turn = _TURNS.get(orientation) if isinstance(orientation, int) else None
    is_reduced = pixels.size != full_size
    pixels = pixels if turn is None else pixels.transpose(turn)
    if is_reduced:
        pixels.info[FULL_SIZE] = full_size[::-1] if orientation in _SIDEWAYS else full_size
    return pixels


def full_size_of(image: Image.Image) -> tuple[int, int]:
    """Return the width and the height that an image had before skcl reduced it, if it did."""
    return image.info.get(FULL_SIZE, image.size)


def orientation_of(image: Image.Image) -> object:
    try:
        return image.getexif().get(ORIENTATION, 1)
    except Exception:  # junk in the EXIF block raises many kinds, and says nothing of the pixels
        return 1


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def loaded_as_rgb(image: Image.Image, reading: Reading) -> Image.Image:
    """Decode what Pillow has opened. The result may be `image` itself."""
    # Pillow inverts only at 8 bits, and turns a TIFF upright as it loads it.
    is_inverted = getattr(image, "tag_v2", {}).get(_PHOTOMETRIC) == _WHITE_IS_ZERO
    image.load()
    profile, orientation = image.info.get("icc_profile"), orientation_of(image)
    if is_deep(image):
        counts, hidden = np.asarray(image), image.info.get("transparency")
        alpha = None if hidden is None else counts != hidden
        raster = Raster([counts for _ in reading.chosen(1)], alpha=alpha, is_inverted=is_inverted)
        return finished(as_eight_bits(raster, reading), reading, None, orientation)
    pixels = finished(image, reading, profile, orientation)
    if reading.bands is None and not scales_bytes(reading):
        return pixels
    scaled = as_eight_bits(raster_of(np.asarray(pixels), reading), reading).convert("RGB")
    scaled.info[FULL_SIZE] = full_size_of(pixels)
    return scaled


def loaded_within_limits(image: Image.Image, reading: Reading) -> Image.Image:
    """As `loaded_as_rgb`, for an image whose size has not been checked."""
    check_size(*image.size)
    with alone_if_large(*image.size):
        return loaded_as_rgb(image, reading)


def from_image(image: Image.Image, reading: Reading) -> Image.Image:
    """Return a caller's PIL image as a new one in RGB."""
    pixels = loaded_within_limits(image, reading)
    return pixels.copy() if pixels is image else pixels


def _with_bands_last(array: np.ndarray) -> np.ndarray:
    first, _, last = array.shape
    if last <= 4 or last <= MOST_BANDS < first:
        return array
    if first <= 4 or first <= MOST_BANDS < last:
        return np.moveaxis(array, 0, -1)
    raise ValueError(
        f"in the shape {array.shape} the bands could be first or last; index the three to use"
    )


def from_array(array: np.ndarray, reading: Reading) -> Image.Image:
    """Return an array with one band, or with its bands first or last, as an image in RGB."""
    if array.ndim not in (2, 3) or array.dtype.kind not in "uif":
        raise ValueError(
            "an array must have numbers, and the shape (height, width), (height, width, bands) or "
            f"(bands, height, width); got {array.dtype} of shape {array.shape}"
        )
    samples = _with_bands_last(np.atleast_3d(array))
    height, width, n_samples = samples.shape
    check_size(width, height)
    with alone_if_large(width, height):
        if samples.dtype == np.uint8 and n_samples == 3:
            return loaded_as_rgb(Image.fromarray(samples), reading)
        raster = raster_of(samples, reading, has_alpha=samples.dtype == np.uint8 and n_samples == 4)
        return finished(as_eight_bits(raster, reading), reading)
