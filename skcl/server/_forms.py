"""The images in the body of a request. Starlette's own reader would put large ones on the disk."""

import math
from dataclasses import dataclass

from fastapi import HTTPException
from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, parse_options_header

from skcl._images import Picture


@dataclass(frozen=True)
class Upload:
    name: str | None
    picture: Picture


def _text_of(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def _files_in_form(body: bytes, boundary: bytes | None, most_files: int) -> list[Upload]:
    uploads: list[Upload] = []
    is_whole = False

    def on_field(field: Field) -> None:
        name = _text_of(field.field_name)
        raise ValueError(
            f"The part {name!r} is text. Send images as files, not in base64, and options in the "
            "URL."
        )

    def on_file(file: File) -> None:
        if len(uploads) == most_files:
            raise HTTPException(413, f"Send at most {most_files} images at a time.")
        name = _text_of(file.file_name)
        called = f"image {len(uploads) + 1}, {name}" if name else "the image"
        with file.file_object as content:
            content.seek(0)
            uploads.append(Upload(name, Picture(content.read(), called)))

    def on_end() -> None:
        nonlocal is_whole
        is_whole = True

    in_memory = {"MAX_MEMORY_FILE_SIZE": math.inf}
    try:
        parser = FormParser(
            "multipart/form-data", on_field, on_file, on_end, boundary, config=in_memory
        )
        parser.write(body)
    except FormParserError as error:
        raise ValueError(f"The form cannot be read: {error}.") from error
    if not is_whole:
        raise ValueError("The form is cut short: its closing boundary is missing.")
    return uploads


def uploads_in(body: bytes, content_type: str, most_files: int) -> list[Upload]:
    """Return the files of a form, or else the body itself."""
    kind, options = parse_options_header(content_type)
    if not body:
        return []
    if kind == b"multipart/form-data":
        return _files_in_form(body, options.get(b"boundary"), most_files)
    return [Upload(None, Picture(body, "the image"))]
