"""The one place where an image becomes RGB pixels."""

import contextlib
import importlib
import io
import math
import threading
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps, JpegImagePlugin, UnidentifiedImageError

from skcl._core import to_numpy

DECODING_VERSION = 2  # part of a cache's key: raise it when the same file gives other pixels

# Pillow goes by a file's content, and would hand PostScript under any name to Ghostscript. TGA has
# no signature, so it is tried last.
_FORMATS = (
    *("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "AVIF", "HEIF", "JXL", "JPEG2000", "PPM", "PSD"),
    *("DDS", "FITS", "ICO", "PCX", "QOI", "SGI", "SUN", "TGA"),
)
_LARGE = 32_000_000  # pixels. Larger images are decoded one at a time, and reduced to this
_ONE_LARGE_IMAGE = threading.Lock()
_JPEG_ALLOWANCE = 3  # times Pillow's limit, as a JPEG can be decoded at a reduced scale
_LONGEST_STRIP = 100  # an encoder enlarges the short side, so a longer strip would fill the memory
_LONGEST_SIDE = 1_000_000  # pixels; Pillow spends more on each row than a narrow row holds
_TIFF_PHOTOMETRIC, _ORIENTATION = 262, 274
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def _eight_bit(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    low, high = values.min(), values.max()
    if not (low >= 0 and high <= (255 if image.mode == "F" else 65535)):
        raise ValueError(f"its values run from {low} to {high}; scale it to 8 or 16 bits")
    if image.mode == "F":
        grey = np.rint(values * 255 if high <= 1 else values)
    else:  # cameras store 10 or 12 bits in 16, and few files say so
        grey = values >> next(bits - 8 for bits in (8, 10, 12, 16) if high < 1 << bits)
    if "transparency" in image.info:
        grey = np.where(values == image.info["transparency"], 255, grey)
    return Image.fromarray(grey.astype(np.uint8))


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _TURNS.get(image.getexif().get(_ORIENTATION, 1))
    except Exception:  # junk in the EXIF block raises many kinds, and says nothing of the pixels
        return None


def _check_size(image: Image.Image, allowance: int = 1) -> None:
    limit = Image.MAX_IMAGE_PIXELS
    if limit is not None and image.width * image.height > allowance * limit:
        raise ValueError(
            f"its {image.width} x {image.height} pixels are past the limit of "
            f"{allowance * limit:,}; shrink it, or raise PIL.Image.MAX_IMAGE_PIXELS"
        )
    if max(image.size) > _LONGEST_SIDE:
        raise ValueError(
            f"its side of {max(image.size):,} pixels is past the limit of {_LONGEST_SIDE:,}; "
            "shrink it"
        )
    if image.width * image.height == 0:
        raise ValueError("it has no pixels")


def _alone_if_large(image: Image.Image) -> contextlib.AbstractContextManager[object]:
    return _ONE_LARGE_IMAGE if image.width * image.height > _LARGE else contextlib.nullcontext()


def _rgb(image: Image.Image) -> Image.Image:
    white_is_zero = getattr(image, "tag_v2", {}).get(_TIFF_PHOTOMETRIC) == 0
    image.load()  # this turns a TIFF upright by itself
    turn, shrink = _turn(image), math.ceil(math.sqrt(image.width * image.height / _LARGE))
    if image.mode.startswith(("I", "F")):
        image = _eight_bit(image)
        image = ImageOps.invert(image) if white_is_zero else image  # Pillow does so only at 8 bits
    mode = "RGBA" if image.has_transparency_data else "RGB"
    image = image if image.mode == mode else image.convert(mode)
    image = image.reduce(shrink) if shrink > 1 else image
    if mode == "RGBA":
        image = Image.alpha_composite(Image.new(mode, image.size, "white"), image).convert("RGB")
    longest = _LONGEST_STRIP * min(image.size)
    if max(image.size) > longest:
        image = image.resize((min(image.width, longest), min(image.height, longest)))
    return image if turn is None else image.transpose(turn)


def from_image(image: Image.Image) -> Image.Image:
    """Return an upright RGB copy of a PIL image, with white behind what is transparent."""
    _check_size(image)
    with _alone_if_large(image):
        pixels = _rgb(image)
    return pixels.copy() if pixels is image else pixels


def _without_large_chunks(png: bytes) -> bytes:
    """Drop the profile and the compressed text, whose size Pillow limits by a global setting."""
    parts, start = [png[:8]], 8
    while start < len(png):
        end = start + 12 + int.from_bytes(png[start : start + 4], "big")
        if png[start + 4 : start + 8] not in (b"iCCP", b"zTXt", b"iTXt"):
            parts.append(png[start:end])
        start = end
    return b"".join(parts)


def _open_listed_format(file: IO[bytes]) -> Image.Image:
    def with_loaded_plugins() -> Image.Image:
        return Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])

    Image.preinit()  # the commonest formats; importing all the others takes a tenth of a second
    with contextlib.suppress(UnidentifiedImageError):
        return with_loaded_plugins()
    Image.init()
    return with_loaded_plugins()


def open_image(file: IO[bytes]) -> Image.Image:
    """Read the header of an image, or say that it is none."""
    file.seek(0)
    signature = file.read(4)
    file.seek(0)
    if signature.startswith(b"\xff\xd8\xff"):  # Image.open would refuse 200 megapixels
        return JpegImagePlugin.JpegImageFile(file)
    try:
        with contextlib.suppress(UnidentifiedImageError):
            return _open_listed_format(file)
    except ValueError:
        if signature != b"\x89PNG":
            raise
        file.seek(0)
        return _open_listed_format(io.BytesIO(_without_large_chunks(file.read())))
    with contextlib.suppress(ImportError, UnidentifiedImageError):
        importlib.import_module("pillow_heif").register_heif_opener()
        return _open_listed_format(file)
    raise ValueError(
        "it is empty, damaged or in a format that skcl does not read (HEIC needs pillow-heif)"
    )


def starts_like_image(path: Path) -> bool:
    """Say whether a file has the header of an image, whatever its name."""
    try:
        with path.open("rb") as file:
            open_image(file)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
    return True


def from_file(file: IO[bytes], enough: int | None = None) -> Image.Image:
    """Decode a file. A JPEG may be read at a smaller scale, down to `enough` pixels a side."""
    # Never by name: Pillow would map a raw TIFF with the size it has once turned upright.
    image = open_image(file)
    with _alone_if_large(image):
        if isinstance(image, JpegImagePlugin.JpegImageFile):
            _check_size(image, _JPEG_ALLOWANCE)
            if enough is not None:
                image.draft(None, (enough, enough))
            elif image.width * image.height > _LARGE:
                image.draft(None, (image.width // 4, image.height // 4))
        _check_size(image)
        return _rgb(image)


def from_array(array: object) -> Image.Image:
    """Decode uint8 pixels."""
    pixels = np.asarray(to_numpy(array))
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if pixels.dtype != np.uint8 or not (pixels.ndim == 2 or pixels.shape[2:] in ((3,), (4,))):
        raise ValueError(
            "an array must be uint8, of shape (height, width) or (height, width, 3 or 4); "
            f"got {pixels.dtype} of shape {pixels.shape}"
        )
    return from_image(Image.fromarray(pixels))
