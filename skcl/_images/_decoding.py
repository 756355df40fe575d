"""The one way from a file to RGB pixels. Its first bytes say which reader it is for."""

import re
from pathlib import Path
from typing import IO

from PIL import Image

from skcl._images._dicom import read_dicom
from skcl._images._formats import (
    RAW,
    pillow_reads,
    read_fits,
    read_jpeg,
    read_jpeg_2000,
    read_png,
    read_with_pillow,
)
from skcl._images._reading import Reading

DECODING_VERSION = 3  # part of a cache's key: raise it when the same file gives other pixels

_START = 132  # bytes
_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG"
_JPEG_2000 = b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"
_TIFF = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_RAW = re.compile(rb"II\*\0.{4}CR\x02|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|.{4}ftypcrx ", re.DOTALL)
_SEND_BYTES = "; give the bytes of the image's own file"
_NOT_IMAGES = {
    rb"\s*[{\[]\s*[\"{]": f"it is JSON, perhaps with base64 in it{_SEND_BYTES}",
    rb"\s*\"?data:": f"it is a data URL{_SEND_BYTES}",
    rb"\s*(b'|\"|\w+=)?[\w+/%]{60}": f"it is base64 text{_SEND_BYTES}",
    rb"\s*--[ -~]+\r?\n(?i:content-)": (
        "it is a form; send that with the Content-Type multipart/form-data, and its boundary"
    ),
}


def _is_dicom(start: bytes) -> bool:
    return start[128:] == b"DICM"


def _start_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(_START)
    file.seek(0)
    return start


def has_image_header(file: IO[bytes]) -> bool:
    start = _start_of(file)
    is_known = start.startswith((_JPEG, _PNG, *_TIFF)) or _is_dicom(start) or _RAW.match(start)
    return bool(is_known) or pillow_reads(file)


def starts_like_image(path: Path) -> bool:
    """Say whether a file has the header of an image, whatever its name."""
    try:
        with path.open("rb") as file:
            return has_image_header(file)
    except OSError:
        return False


def from_file(file: IO[bytes], reading: Reading, enough: int | None = None) -> Image.Image:
    """Decode a file. A JPEG may be read at a smaller scale, down to `enough` pixels a side."""
    start = _start_of(file)
    if _is_dicom(start):  # its first bytes may be anything, even a TIFF's
        return read_dicom(file, reading)
    if start.startswith(_JPEG):
        return read_jpeg(file, reading, enough)
    if start.startswith(_PNG):
        return read_png(file, reading)
    if start.startswith(_JPEG_2000):
        return read_jpeg_2000(file, reading)
    if start.startswith(b"SIMPLE  ="):
        return read_fits(file, reading)
    if _RAW.match(start):
        raise ValueError(RAW)
    if start.startswith(_TIFF):
        from skcl._images._tiff import read_tiff  # which imports tifffile

        return read_tiff(file, reading)
    for pattern, cause in _NOT_IMAGES.items():
        if re.match(pattern, start):
            raise ValueError(cause)
    return read_with_pillow(file, reading)
