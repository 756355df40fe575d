"""The everyday formats, which Pillow reads."""

import contextlib
import io
import re
import struct
from collections.abc import Callable
from typing import IO

import numpy as np
from PIL import Image, JpegImagePlugin, UnidentifiedImageError

from skcl._images._limits import LARGE, alone_if_large, check_size
from skcl._images._reading import Reading
from skcl._images._rgb import (
    FULL_SIZE,
    finished,
    loaded_as_rgb,
    loaded_within_limits,
    orientation_of,
)
from skcl._images._scaling import as_eight_bits, raster_of

RAW = "it is a camera's RAW file; develop it, and save it as JPEG or TIFF"

# Pillow goes by a file's content, and would hand PostScript under any name to Ghostscript. TGA has
# no signature, so it is tried last.
_FORMATS = (
    *("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "AVIF", "HEIF", "JXL", "JPEG2000", "PPM", "PSD"),
    *("DDS", "FITS", "ICO", "PCX", "QOI", "SGI", "SUN", "TGA"),
)
_JPEG_ALLOWANCE = 3  # times Pillow's limit, as a JPEG can be decoded at a reduced scale
_START_OF_SCAN, _END_OF_JPEG = b"\xff\xda", b"\xff\xd9"
# The markers that cannot stand among the pixels of a JPEG, and those of a progressive one.
_AFTER_SCAN = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")
_AFTER_SCANS = re.compile(rb"\xff[^\0\xd0-\xd7\xff\xc4\xda\xdd]")
_GREY_PNG = 0  # its colour type
_DEPTH_OF_JPEG_2000 = re.compile(rb"\xff\x4f\xff\x51.{38}(.)", re.DOTALL)  # its bits, less one
_LONGEST_HEADER = 1 << 20  # bytes
_CUBE_OF_FITS = re.compile(rb"NAXIS3  = +(?!1\b)\d")


def _add_heif() -> None:
    from pillow_heif import register_heif_opener

    register_heif_opener()


def _open(file: IO[bytes]) -> Image.Image:
    """Read the header of an image. Each further step imports more of Pillow's plugins."""
    for add_plugins in (Image.preinit, Image.init, _add_heif):
        with contextlib.suppress(UnidentifiedImageError, ImportError):
            add_plugins()
            return Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
    raise ValueError(
        "it is empty, damaged or in a format that skcl does not read (HEIC needs pillow-heif)"
    )


def pillow_reads(file: IO[bytes]) -> bool:
    try:
        _open(file)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
    return True


def read_with_pillow(file: IO[bytes], reading: Reading) -> Image.Image:
    # Never by name: Pillow would map a raw TIFF with the size it has once turned upright.
    return loaded_within_limits(_open(file), reading)


def _whole_jpeg(file: IO[bytes], reading: Reading, enough: int | None) -> Image.Image:
    image = JpegImagePlugin.JpegImageFile(file)  # Image.open would refuse 200 megapixels
    check_size(*image.size, allowance=_JPEG_ALLOWANCE)
    with alone_if_large(*image.size):
        if enough is not None:
            image.draft(None, (enough, enough))
        elif image.width * image.height > LARGE:
            image.info[FULL_SIZE] = image.size
            image.draft(None, (image.width // 4, image.height // 4))
        check_size(*image.size)
        return loaded_as_rgb(image, reading)


def _has_every_scan(scans: bytes, n_channels: int) -> bool:
    """Say whether a progressive JPEG gets to the last bit of all 64 frequencies of each channel."""
    n_finished = 0
    for scan in scans.split(_START_OF_SCAN)[1:]:
        n_in_scan = scan[2]
        first, last, bits = scan[3 + 2 * n_in_scan : 6 + 2 * n_in_scan]
        if bits % 16 == 0:
            n_finished += n_in_scan * (last - first + 1)
    return n_finished == 64 * n_channels


def read_jpeg(file: IO[bytes], reading: Reading, enough: int | None) -> Image.Image:
    """Also read one that lacks its end marker, as some phones' panoramas do.

    The decoder makes up missing pixels from whatever follows. So if the file gives one image
    whatever is put before the marker, it has all its pixels.
    """
    try:
        return _whole_jpeg(file, reading, enough)
    except OSError as error:
        file.seek(0)
        header = JpegImagePlugin.JpegImageFile(file)
        is_progressive, scan_start = header.info.get("progressive"), file.tell()
        file.seek(0)
        content = file.read()
        end = (_AFTER_SCANS if is_progressive else _AFTER_SCAN).search(content, scan_start)
        pixels = content[: end and end.start()]
        one, other = (
            _whole_jpeg(io.BytesIO(pixels + filler + _END_OF_JPEG), reading, enough)
            for filler in (b"", b"\x55\xaa\x3c" * 4096)
        )
        scans = pixels[pixels.rfind(_START_OF_SCAN, 0, scan_start) :]
        lacks_scans = is_progressive and not _has_every_scan(scans, header.layers)
        if lacks_scans or one.tobytes() != other.tobytes():
            raise ValueError("it is truncated or damaged, and lacks some of its pixels") from error
        return one


def _from_counts(
    file: IO[bytes], decode: Callable[[bytes], np.ndarray], reading: Reading
) -> Image.Image:
    """Take the pixels from another decoder, and what is said of them from Pillow."""
    file.seek(0)
    samples = np.atleast_3d(decode(file.read()))
    raster = raster_of(samples, reading, has_alpha=samples.shape[2] in (2, 4))
    header = _open(file) if pillow_reads(file) else Image.Image()
    profile = header.info.get("icc_profile") if raster.are_colours else None
    return finished(as_eight_bits(raster, reading), reading, profile, orientation_of(header))


def read_png(file: IO[bytes], reading: Reading) -> Image.Image:
    """Pillow has only the top 8 bits of colours, and refuses a file with large notes in it."""
    width, height, depth, colour_type = struct.unpack(">16xIIBB", file.read(26))
    check_size(width, height)
    has_deep_colours = depth == 16 and colour_type != _GREY_PNG
    if not has_deep_colours or reading.takes_what_pillow_shows:
        with contextlib.suppress(ValueError):
            return read_with_pillow(file, reading)

    from imagecodecs import png_decode

    with alone_if_large(width, height):
        return _from_counts(file, png_decode, reading)


def read_jpeg_2000(file: IO[bytes], reading: Reading) -> Image.Image:
    """Pillow scales the counts of one that has over 8 bits."""
    size = _open(file).size
    check_size(*size)
    file.seek(0)
    depth = _DEPTH_OF_JPEG_2000.search(file.read(_LONGEST_HEADER))
    if reading.takes_what_pillow_shows or depth is None or ord(depth[1]) % 128 < 8:
        return read_with_pillow(file, reading)

    from imagecodecs import jpeg2k_decode

    with alone_if_large(*size):
        return _from_counts(file, jpeg2k_decode, reading)


def read_fits(file: IO[bytes], reading: Reading) -> Image.Image:
    if not reading.takes_what_pillow_shows and _CUBE_OF_FITS.search(file.read(2880)):
        raise ValueError("it is a FITS cube; save it as a TIFF, or one of its planes as a file")
    return read_with_pillow(file, reading)
