"""``--html``: a page that holds its own pictures."""

from __future__ import annotations

import base64
from argparse import ArgumentParser, ArgumentTypeError
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import skcl

if TYPE_CHECKING:
    from skcl._core import Record
    from skcl.classifier import ImageClassifier
    from skcl.runtime import SavedModel

_SIDE, _SIDE_WITH_HEAT = 128, 256  # of a thumbnail, in pixels


def _writable(text: str) -> Path:
    path = Path(text).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise ArgumentTypeError(f"expected a name that ends in .html, got {text!r}")
    if not path.parent.is_dir():
        raise ArgumentTypeError(f"there is no folder {path.parent}")
    return path


def add_html(command: ArgumentParser, what: str = "one page with thumbnails") -> None:
    command.add_argument("--html", type=_writable, metavar="FILE", help=f"also write {what}")


def write_page(
    path: Path, template: str, model: ImageClassifier | SavedModel, **values: object
) -> None:
    """Write a page. An image with an id is one that `model` learned, whatever is at its path."""
    if isinstance(model, skcl.runtime.SavedModel):  # whose pages show no learned image
        digests, reading = {}, model.reading
    else:
        rows, reading = skcl.classifier.rows_of(model), skcl.classifier.reading_of(model)
        digests = dict(zip(rows.column("id"), rows.column("digest"), strict=True))

    @cache
    def plain(file: str | None, side: int, digest: str | None) -> bytes | None:
        return skcl._pages.jpeg_of(file, side, reading, digest)

    def url_of(image: Record) -> str | None:
        side = _SIDE_WITH_HEAT if "hottest" in image else _SIDE
        if "heat" in image:
            jpeg = skcl._pages.jpeg_of(image["path"], _SIDE_WITH_HEAT, reading, None, image["heat"])
        else:
            jpeg = plain(image["path"], side, digests.get(image.get("id")))
        return None if jpeg is None else f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"

    path.write_bytes(skcl._pages.render(template, url_of, **values))
