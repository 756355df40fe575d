"""Parquet tables, with paths or, as the Hugging Face hub stores them, with the images inside."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from skcl._core import Record, some_of
from skcl._images import Picture
from skcl.datasets._columns import path_headers, read_table
from skcl.datasets._names import split_in
from skcl.datasets._rows import PATH_OPTION, Listing, Options
from skcl.datasets._tables import plain_header, table_of_objects
from skcl.datasets._unpacked import folder_for, note_contents, write_copy

_IMAGES_AT_ONCE = 64


def _holds_files(kind: Any) -> bool:
    from pyarrow import types

    if types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind)


def _is_vector(kind: Any) -> bool:
    from pyarrow import types

    return (
        types.is_nested(kind) and hasattr(kind, "value_type") and types.is_floating(kind.value_type)
    )


def _image_column(path: Path, inside: list[str], options: Options) -> str | None:
    """Return the one of the columns with files `inside` that has the images, if any."""
    named = [name for name in inside if plain_header(name) in path_headers(options)]
    if not named and len(inside) > 1 and options.path_column is None:
        raise ValueError(f"{path} has images in {some_of(inside)}. Name one with {PATH_OPTION}.")
    return next(iter(named if named or options.path_column else inside), None)


def _unpacked(file: Any, path: Path, column: str) -> Iterator[str | None]:
    """Write each row's image to a file, unless it is there, and yield its path."""
    with path.open("rb") as content:
        digest = hashlib.file_digest(content, lambda: hashlib.sha256(column.encode())).hexdigest()
    folder, taken, contents = folder_for(path, digest), set[str](), []
    batches = file.iter_batches(_IMAGES_AT_ONCE, columns=[column])
    for row, cell in enumerate(cell for batch in batches for cell in batch[0].to_pylist()):
        data, name = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)
        if data is None:
            yield name
            continue
        # The file's own name is kept for people's sake, but never decides where it is written.
        name = re.sub(r"[^\w.-]", "_", re.split(r"[/\\]", name or "")[-1])[-60:].strip(".")
        while not name or name.casefold() in taken:
            name = f"{row}-{name}".removesuffix("-")
        taken.add(name.casefold())
        image = folder / name
        if not image.is_file() or image.stat().st_size != len(data):
            write_copy(image, data)
        contents.append(Picture(data).digest)
        yield str(image)
    note_contents(folder, contents)


def _class_names(schema: Any) -> dict[str, list[str]]:
    """Return the names that Hugging Face's datasets keeps for each column of class numbers."""
    noted = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features: Record = noted.get("info", {}).get("features", {})
    names_of = {}
    for column, feature in features.items():
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            names_of[column] = feature["names"]
    return names_of


def _named(value: Any, names: list[str]) -> Any:
    if isinstance(value, list):
        return [_named(one, names) for one in value]
    if not isinstance(value, int) or value >= len(names):
        return value
    return None if value < 0 else names[value]


def read_parquet(path: Path, _: None, options: Options) -> Listing:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError as error:
        raise ValueError(f'Reading {path} needs pyarrow: pip install "skcl[parquet]".') from error
    try:
        with parquet.ParquetFile(path) as file:
            schema = file.schema_arrow
            inside = [field.name for field in schema if _holds_files(field.type)]
            small = [f.name for f in schema if f.name not in inside and not _is_vector(f.type)]
            columns = file.read(small).to_pydict()
            image = _image_column(path, inside, options)
            if image is not None:
                columns[image] = list(_unpacked(file, path, image))
    except (ArrowException, OSError) as error:
        if isinstance(error.__cause__, OSError):
            raise
        raise ValueError(f"{path} is damaged, or is not a Parquet file: {error}") from error
    for column, names in _class_names(schema).items():
        if column in columns:
            columns[column] = [_named(value, names) for value in columns[column]]
    objects = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    shard = re.match(r"(.+)-\d{5}-of-\d{5}", path.name)  # the hub's name for a part of a split
    table = table_of_objects(path, enumerate(objects, 1), "row")
    listing = read_table(
        table, replace(options, path_column=image or options.path_column), "Parquet"
    )
    split = split_in(shard[1]) if shard else ""
    return replace(
        listing, items=[item._replace(split=item.split or split) for item in listing.items]
    )
