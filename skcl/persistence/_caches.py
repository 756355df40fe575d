"""Finding a saved model's embedding caches again, so that forgetting can clear them.

A model has its caches by their absolute paths. Its file also has the way from itself to those that
lie near it, in case they are moved together. A command that does not save the model leaves the
cache that it was given in a note beside the file, which the next save takes in.
"""

import contextlib
import json
import os
from pathlib import Path

from sklearn.base import BaseEstimator

from skcl._core import Record
from skcl.classifier import ImageClassifier
from skcl.embedding import is_cache
from skcl.persistence._files import ModelFile, ModelFileError
from skcl.pipeline import IncrementalPipeline, caches_of, embedder_of


def _way_to(folder: str, path: Path) -> str | None:
    """Return the way from the model at `path` to a cache, if that lies near it."""
    try:
        way = Path(os.path.relpath(os.path.realpath(folder), path.parent))
    except ValueError:  # it is on another drive
        return None
    return way.as_posix() if way.parts.count("..") <= 1 else None


def nearby_caches(model: BaseEstimator, path: Path) -> Record:
    """Return what the record of a model that is saved at `path` says of the caches near it."""
    ways = {folder: _way_to(folder, path) for folder in sorted(caches_of(model))}
    nearby = {folder: way for folder, way in ways.items() if way is not None}
    return {"nearby_caches": nearby} if nearby else {}


def _note_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.caches")


def _noted(path: Path) -> set[str]:
    try:
        lines = _note_of(path).read_bytes().splitlines()
    except OSError:
        return set()
    return {os.path.abspath(path.parent / os.fsdecode(line)) for line in lines if line}


def add_to_note(path: Path, folder: str) -> None:
    with _note_of(path).open("ab") as note:
        for line in filter(None, (folder, _way_to(folder, path))):
            note.write(os.fsencode(line) + b"\n")


def drop_spent_note(model: BaseEstimator, path: Path) -> None:
    """Delete the note beside `path`, if the model that was saved there knows all that it says."""
    noted = _noted(path)
    if noted and noted <= caches_of(model):
        with contextlib.suppress(OSError):
            _note_of(path).unlink()


def _places(folder: str, way: str | None, home: Path) -> list[str]:
    """Return where a cache may be now, the likeliest first. `home` has the model's file."""
    if not os.path.isabs(folder):  # an older release kept the path as it was given
        return [os.path.abspath(home / folder), os.path.abspath(folder)]
    beside = os.path.abspath(home / (way or os.path.basename(folder)))
    if beside == os.path.realpath(folder):
        return [folder]
    return [beside, folder] if way else [folder, beside]


def _place_to_use(folder: str, places: list[str]) -> str | None:
    """Return the one of its `places` that the cache `folder` goes on in, if any."""
    if in_use := next(filter(is_cache, places), None):
        return in_use
    if len(places) == 1 or not os.path.isabs(folder):
        return places[0]
    # If the folder around it is gone too, writing there would bring back what was moved away.
    return folder if os.path.isdir(os.path.dirname(folder)) else None


def _use_cache(model: BaseEstimator, folder: str | None) -> None:
    holders: list[object] = [embedder_of(model)]
    if isinstance(model, ImageClassifier):
        holders += [model, model.encoder]
    for holder in holders:
        vars(holder)["cache_dir"] = folder


def find_caches(model: BaseEstimator, file: ModelFile) -> None:
    """Point a model that was just read from `file` at its caches, wherever they are now."""
    if (embedder := embedder_of(model)) is None:
        return
    path, ways = file.path.resolve(), json.loads(file.header["model"]).get("nearby_caches", {})
    if not isinstance(ways, dict) or not all(isinstance(way, str) for way in ways.values()):
        raise ModelFileError(f"{path} does not describe a valid model: its caches are not folders.")
    caches = _noted(path)
    if isinstance(embedder.cache_dir, str):
        folder = os.path.expanduser(embedder.cache_dir)
        places = _places(folder, ways.get(folder), path.parent)
        caches.update(filter(is_cache, places), [folder] if os.path.isabs(folder) else [])
        _use_cache(model, _place_to_use(folder, places))
    if isinstance(model, IncrementalPipeline):
        for folder in model.state_.caches:
            caches.update(filter(is_cache, _places(folder, ways.get(folder), path.parent)))
        model.state_ = model.state_.with_caches(caches)
