"""The one place where the bytes of a text file become text. No encoding is ever guessed."""

import codecs
import io
from pathlib import Path

import webencodings

from skcl.datasets._names import suffix_of
from skcl.datasets._workbooks import read_workbook

_LARGEST_FILE = 1 << 30  # bytes
_ADVICE = "Save it in UTF-8, or name its encoding with --encoding (encoding= in Python)."
_USUAL = (
    "The usual values of --encoding are cp1252 (Western Europe and the Americas), cp1250 (Central "
    "Europe), cp1251 (Cyrillic), gbk and big5 (Chinese), shift_jis (Japanese) and euc-kr (Korean)."
)


class NotDecoded(ValueError):
    """The file is not text in the encoding that was given, so nothing is known of its content."""


def _encoding_named(name: str) -> webencodings.Encoding:
    """Take the web's names and Python's.

    The web's come first, as they stand for the larger code pages that Windows writes under them.
    """
    encoding = webencodings.lookup(name)
    if encoding is not None:
        return encoding
    try:
        "".encode(name)  # refuses codecs that are not for text, such as base64
    except (LookupError, ValueError) as error:
        raise NotDecoded(f"{name!r} is not the name of an encoding. {_USUAL}") from error
    codec = codecs.lookup(name)
    return webencodings.lookup(codec.name) or webencodings.Encoding(codec.name, codec)


def read_text(path: Path, encoding: str | None = None, errors: str = "strict") -> str:
    """Decode a file as its byte-order mark says, or else in `encoding`, or else as UTF-8.

    A workbook gives its table as CSV.
    """
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    if path.stat().st_size > _LARGEST_FILE:
        raise ValueError(f"{path} is past the limit of 1 GiB for a text file. Split it.")
    if suffix_of(path) == ".xlsx":
        return read_workbook(path)
    encoding = encoding or "UTF-8"
    try:
        text, _ = webencodings.decode(path.read_bytes(), _encoding_named(encoding), errors)
    except UnicodeError as error:
        raise NotDecoded(f"{path} is not text in {encoding}. {_ADVICE} {_USUAL}") from error
    if "\0" in text and errors == "strict":
        raise NotDecoded(
            f"{path} is not a text file, or is in UTF-16 with no byte-order mark. {_ADVICE}"
        )
    return text.removeprefix("\ufeff").removesuffix("\x1a")


def has_line_break(text: str) -> bool:
    return "\n" in text or "\r" in text


def first_filled_line(lines: list[str]) -> str:
    return next(filter(str.strip, lines), "")


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """Return the lines of a text file, with their endings."""
    return io.StringIO(read_text(path, encoding), newline="").readlines()
