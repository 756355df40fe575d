"""TIFF files, whose bands may be the samples of a page, or pages of their own."""

import math
import re
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import IO, Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from skcl._images._formats import RAW, pillow_reads, read_with_pillow
from skcl._images._limits import alone_if_large, check_size
from skcl._images._reading import BANDS_OPTION, NeedsChoice, Reading
from skcl._images._rgb import MOST_BANDS, ORIENTATION, finished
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


def _full_pages(pages: list[Page], reading: Reading) -> list[Page]:
    """Leave out masks, thumbnails and the upper levels of a pyramid."""
    pages = [page for page in pages if not page.is_reduced and not page.is_mask] or pages[:1]
    largest = max(page.imagewidth * page.imagelength for page in pages)
    full = [page for page in pages if 2 * page.imagewidth * page.imagelength >= largest]
    alike = list(
        takewhile(lambda page: (page.shaped, page.dtype) == (full[0].shaped, full[0].dtype), full)
    )
    if len(alike) < len(full) and reading.bands is None:
        raise NeedsChoice(
            f"its {len(full)} pages differ in size or depth; choose the first with {BANDS_OPTION}"
        )
    return alike


def _lacks_pages(tiff: Any, pages: list[Page]) -> bool:
    """Say whether the list of pages leads past the file's end, or has only a stack's first."""
    file, layout = tiff.filehandle, tiff.tiff
    file.seek(tiff.pages.next_page_offset)
    next_page = int.from_bytes(
        file.read(layout.offsetsize), "little" if tiff.byteorder == "<" else "big"
    )
    n_said = (tiff.imagej_metadata or {}).get("images", 1)
    is_short = n_said > len(pages) * pages[0].samplesperpixel
    return next_page >= file.size or is_short or '"truncated": true' in pages[0].description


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


def _has_data(page: Page, bands: list[np.ndarray]) -> np.ndarray | None:
    """Return where a map has been measured, if the file has a count for elsewhere."""
    if _NO_DATA not in page.tags:
        return None
    no_data = float(page.tags[_NO_DATA].value.replace(",", "."))
    return ~np.all([np.isclose(band, no_data, rtol=1e-6, atol=0) for band in bands], axis=0)


def _raster(pages: list[Page], reading: Reading) -> Raster:
    """Take the colours and the opacity that the file has, or else the chosen planes."""
    page = pages[0]
    if page.samplesperpixel == 1 and page.imagewidth <= MOST_BANDS < len(pages):
        # Each page is a row, as tifffile writes an array of (height, width, bands) unless told.
        check_size(page.imagelength, len(pages), len(pages) * page.nbytes)
        rows = np.concatenate([_planes_of(row) for row in pages])
        return Raster([rows[..., at] for at in reading.chosen(page.imagewidth)])
    n_planes = len(pages) * page.imagedepth * page.samplesperpixel
    n_colours = 3 if page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) else 1
    has_one_page = n_planes == page.samplesperpixel
    are_colours = has_alpha = False
    if has_one_page and reading.bands is None and n_planes <= n_colours + 1:
        are_colours = n_colours == 3
        has_alpha = any(extra in _OPACITY for extra in page.extrasamples)

    if are_colours or has_alpha:
        places = list(range(n_colours + has_alpha))
    elif has_one_page:
        places = reading.chosen(n_planes)
    elif (
        n_colours == 3
        or page.dtype == bool
        or page.imagedepth > 1
        or _STACK.search(page.description)
    ):
        places = reading.chosen(n_planes, "planes, of several images", most_unasked=1)
    else:
        places = reading.chosen(n_planes, "channels")

    bands = [
        band.view(np.uint8) if band.dtype == bool else band
        for band in _chosen_planes(pages, places)
    ]
    alpha = bands.pop() if has_alpha else _has_data(page, bands)
    is_packed = page.bitspersample in range(1, 8)  # so its counts do not fill their bytes
    own_range = (0, 2**page.bitspersample - 1) if is_packed else None
    is_inverted = page.photometric == PHOTOMETRIC.MINISWHITE
    return Raster(bands, are_colours, alpha, is_inverted, own_range)


def _is_for_pillow(page: Page, reading: Reading) -> bool:
    """Pillow knows palettes, inks and other colour spaces, and has 8 bits of grey or RGB(A)."""
    if page.photometric not in _OF_COUNTS:
        return True
    if page.dtype not in (np.uint8, bool) or page.imagedepth > 1 or _NO_DATA in page.tags:
        return False
    if page.photometric != PHOTOMETRIC.RGB:
        return page.samplesperpixel == 1
    return page.samplesperpixel == 3 or (page.samplesperpixel == 4 and reading.bands is None)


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
        if _lacks_pages(tiff, every_page):
            raise ValueError("it is truncated, or lists only some of its pages; save it again")
        pages = _full_pages(every_page, reading)
        page = pages[0]
        if pages == every_page[:1] and _is_for_pillow(page, reading) and pillow_reads(file):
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
