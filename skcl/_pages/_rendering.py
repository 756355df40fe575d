"""Filling the templates. A page holds its own style and script, and all text in it is escaped."""

import io
import secrets
from collections.abc import Callable
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from skcl._core import Record
from skcl._images import Reading, thumbnail, with_heat

MOST_ITEMS = 2000  # of each list, so that a page stays one that a browser can open

ImageURL = Callable[[Record], str | None]  # from an image's id and path to a URL, if it has one

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("skcl._pages"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    percent=lambda share: "-" if share is None else f"{100 * share:.1f}",
    name=lambda path: Path(path).name,
    counted=lambda number, noun: f"{number:,} {noun}{'' if number == 1 else 's'}",
)


def as_jpeg(image: Image.Image) -> bytes:
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return jpeg.getvalue()


def jpeg_of(
    path: str | None,
    side: int,
    reading: Reading,
    digest: str | None,
    heat: np.ndarray | None = None,
) -> bytes | None:
    """Return a picture of the file at `path`, unless it is gone or is no longer that image."""
    image = thumbnail(path, side, reading, digest)
    if image is None:
        return None
    return as_jpeg(image if heat is None else with_heat(image, heat))


def render(template: str, url_of: ImageURL | None = None, **values: object) -> bytes:
    """Return a page. Only its own scripts have its nonce, and no others can run."""
    page = _TEMPLATES.get_template(f"{template}.html").render(
        values, url_of=url_of, most=MOST_ITEMS, nonce=secrets.token_urlsafe()
    )
    return page.encode(errors="replace")  # a file's name need not be UTF-8
