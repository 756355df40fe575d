"""Pages that hold their own pictures, style and script. Every label and path is escaped."""

import base64
import io
from argparse import ArgumentParser, ArgumentTypeError
from functools import cache
from pathlib import Path

import skcl

_SIDE = 128  # of a thumbnail, in pixels
_MOST_ITEMS = 2000  # of each list, so that a page stays one that a browser can open


def _writable(text: str) -> Path:
    path = Path(text).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise ArgumentTypeError(f"expected a name that ends in .html, got {text!r}")
    if not path.parent.is_dir():
        raise ArgumentTypeError(f"there is no folder {path.parent}")
    return path


def add_html(command: ArgumentParser, what: str = "one page with thumbnails") -> None:
    command.add_argument("--html", type=_writable, metavar="FILE", help=f"also write {what}")


def _picture(path: str | None) -> str | None:
    if (image := skcl._images.thumbnail(path, _SIDE)) is None:
        return None
    image.save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"


def write_page(path: Path, template: str, **values: object) -> None:
    """Fill one of the templates in ``pages/``."""
    import jinja2

    loader = jinja2.PackageLoader("skcl.cli", "pages")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.globals.update(picture=cache(_picture), most=_MOST_ITEMS)
    pages.filters.update(percent=lambda share: f"{100 * share:.1f}", name=lambda p: Path(p).name)
    page = pages.get_template(f"{template}.html").render(values)
    path.write_text(page, encoding="utf-8", errors="replace")
