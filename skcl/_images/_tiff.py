"""TIFF files, whose bands may be the samples of a page, or pages of their own."""

import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from skcl._images._formats import RAW, pillow_reads, read_with_pillow
from skcl._images._limits import alone_if_large, check_size
from skcl._images._reading import Reading
from skcl._images._rgb import ORIENTATION, finished
from skcl._images._scaling import Raster, as_eight_bits

_MOST_PAGES = 10_000
_DNG_VERSION, _NO_DATA = 50706, 42113  # tags
_OF_A_SENSOR = PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW
_OF_COUNTS = PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB
_OPACITY = EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA
# How ImageJ and OME say that the pages are depths or times.
_STACK = re.compile(r"""(?:^slices=|^frames=|\bSize[ZT]=["'])(?!1\b)\d""", re.MULTILINE)

Page = Any  # tifffile's TiffPage


def _is_raw(pages: list[Page]) -> bool:
    """A camera puts its thumbnail first, and the sensor's counts after or below that."""
    first = pages[0]
    below = islice(first.pages or (), 16)
    return _DNG_VERSION in first.tags or any(
        p.photometric in _OF_A_SENSOR for p in (*pages, *below)
    )


def _full_pages(pages: list[Page]) -> list[Page]:
    """Leave out masks, thumbnails and the upper levels of a pyramid."""
    pages = [page for page in pages if not page.is_reduced and not page.is_mask] or pages[:1]
    largest = max(page.imagewidth * page.imagelength for page in pages)
    full = [page for page in pages if 2 * page.imagewidth * page.imagelength >= largest]
    if len({(page.shaped, page.dtype) for page in full}) > 1:
        raise ValueError(f"its {len(full)} pages differ in size or depth; save each as a file")
    return full


def _planes_of(page: Page) -> np.ndarray:
    """Decode a page to (n_planes, height, width)."""
    values = page.asarray(squeeze=False, maxworkers=1)
    return np.moveaxis(values, -1, 2).reshape(-1, page.imagelength, page.imagewidth)


def _chosen_planes(pages: list[Page], places: list[int]) -> Iterator[np.ndarray]:
    """Decode only the pages that have the planes at `places`, one at a time."""
    n_in_page, decoded = pages[0].samplesperpixel * pages[0].imagedepth, {}
    for number, plane in (divmod(place, n_in_page) for place in places):
        if number not in decoded:
            decoded = {number: _planes_of(pages[number])}
        yield decoded[number][plane].copy()


def _raster(pages: list[Page], reading: Reading) -> Raster:
    page = pages[0]
    n_planes = len(pages) * page.imagedepth * page.samplesperpixel
    is_rgb = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    is_one_image = n_planes == page.samplesperpixel
    is_picture = (
        is_one_image and reading.bands is None and n_planes - (3 if is_rgb else 1) in (0, 1)
    )
    has_alpha = is_picture and any(extra in _OPACITY for extra in page.extrasamples)
    if has_alpha or (is_picture and is_rgb):
        places = list(range(n_planes if has_alpha else 3))
    elif is_one_image:
        places = reading.chosen(n_planes)
    else:
        is_scan = is_rgb or page.dtype == bool
        is_stack = is_scan or page.imagedepth > 1 or _STACK.search(page.description)
        places = reading.chosen(n_planes, "planes, of several images" if is_stack else "channels")

    bands = [
        band * np.uint8(255) if band.dtype == bool else band
        for band in _chosen_planes(pages, places)
    ]
    alpha = bands.pop() if has_alpha else None
    if alpha is None and _NO_DATA in page.tags and bands[0].dtype != np.uint8:
        alpha = bands[0] != page.nodata
    is_packed = page.bitspersample in range(2, 8)  # so its counts do not fill their bytes
    own_range = (0, 2**page.bitspersample - 1) if is_packed else None
    is_inverted = page.photometric == PHOTOMETRIC.MINISWHITE
    return Raster(bands, is_picture and is_rgb, alpha, is_inverted, own_range)


def _is_for_pillow(pages: list[Page], first: Page, reading: Reading) -> bool:
    """Pillow knows palettes, inks and other colour spaces, and has 8 bits of one page."""
    page = pages[0]
    if len(pages) > 1 or page is not first or page.imagedepth > 1:
        return False
    if page.photometric not in _OF_COUNTS:
        return True
    is_plain = page.samplesperpixel == (3 if page.photometric == PHOTOMETRIC.RGB else 1)
    is_plain |= (
        reading.bands is None and page.samplesperpixel == 4 and page.photometric == PHOTOMETRIC.RGB
    )
    return is_plain and page.dtype in (np.uint8, bool)


def read_tiff(file: IO[bytes], reading: Reading) -> Image.Image:
    # Its series are not used, because those of OME can lead to other files.
    with tifffile.TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False) as tiff:
        by_offset = {page.offset: page for page in islice(tiff.pages, _MOST_PAGES + 1)}
        every_page: list[Page] = list(by_offset.values())  # they may be linked in a circle
        if not 0 < len(every_page) <= _MOST_PAGES:
            raise ValueError(f"it has no pages, or more than the limit of {_MOST_PAGES:,}")
        if _is_raw(every_page):
            raise ValueError(RAW)
        if reading.takes_what_pillow_shows and pillow_reads(file):
            return read_with_pillow(file, reading)
        pages = _full_pages(every_page)
        page = pages[0]
        if (tiff.imagej_metadata or {}).get("images", 1) > len(every_page) * page.samplesperpixel:
            raise ValueError("it lists only some of its pages; save it again from ImageJ")
        if _is_for_pillow(pages, every_page[0], reading) and pillow_reads(file):
            return read_with_pillow(file, reading)
        if (
            page.dtype is None
            or page.dtype.kind == "c"
            or (len(pages) == 1 and not _has_counts(page))
        ):
            raise ValueError("its kind of TIFF is not one that skcl reads; save it as RGB or grey")

        size = page.imagewidth, page.imagelength
        n_bytes = max(page.nbytes, math.prod(page.chunks) * page.dtype.itemsize)
        check_size(*size, n_bytes)
        with alone_if_large(*size, n_bytes):
            raster = _raster(pages, reading)
            profile = page.iccprofile if raster.are_colours else None
            orientation = page.tags.valueof(ORIENTATION, 1)
            return finished(as_eight_bits(raster, reading), reading, profile, orientation)


def _has_counts(page: Page) -> bool:
    """A JPEG inside a TIFF is decoded to RGB, whatever it is stored in."""
    return page.photometric in _OF_COUNTS or page.compression == tifffile.COMPRESSION.JPEG
