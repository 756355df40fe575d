"""The public functions."""

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from skcl.persistence._atomic import locked, target_of, writing
from skcl.persistence._caches import add_to_note, drop_spent_note
from skcl.persistence._files import (
    FORMAT_VERSION,
    KNOWN,
    ModelFile,
    ModelFileError,
    as_json,
    checksum,
)
from skcl.persistence._places import home_of
from skcl.persistence._saving import Target, open_file

# The modules that need torch are imported inside the functions, so that `read_summary` is quick.


def save(model: Any, path: str | os.PathLike[str], *, compact: bool = False) -> None:
    """Write a model to one file, which every later release will open.

    After a crash or a full disk the file is the old model or the new. If the model was loaded from
    it or saved to it before, only what has changed is written.

    Parameters
    ----------
    model : estimator
        A classifier, fusion, embedder or pipeline of this package, fitted or not. A part that is
        code, such as a callable kernel or a torch module, is refused by name. An encoder is stored
        as its name and identity, without its weights.
    path : path
        The file.
    compact : bool, default=False
        Leave out the factors and a seeded random layer, which are most of the file. The model
        predicts as quickly, and its first update computes the factors again.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skcl import RAILDual, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.skcl")
    ...     save(RAILDual().fit([[1, 0]], ["a"]), path)
    ...     load(path).partial_fit([[0, 1]], ["b"]).classes_.tolist()
    ['a', 'b']
    """
    from skcl.classifier import caches_of, figures_of, finish_forgetting, holdout_facts, summary_of
    from skcl.persistence._models import ModelReader, ModelWriter

    with closing(Target(target_of(path))) as target:
        out = ModelWriter(compact, target.contents, home_of(target.path))
        places = {"home": out.home, "nearby_caches": out.ways_to(sorted(caches_of(model)))}
        record = as_json(out.estimator(model) | places)

        def read(name: str) -> Any:
            return target.array(out.arrays, name).values

        reader = ModelReader(read, str(path), "auto")
        reader.for_use = False
        try:  # a model that would not load again must not replace one that does
            again = reader.estimator(json.loads(record))
            accuracies = {"figures": figures_of(model), "holdout": holdout_facts(model)}
            summary = as_json(summary_of(again) | accuracies | {"compact": compact})
        except (ValueError, TypeError, KeyError) as error:
            message = f"Cannot save this model, as it would not load again: {error}"
            raise ValueError(message) from error
        with writing(path):
            target.write({"model": record, "summary": summary}, out.used, out.arrays, out.sources)
            drop_spent_note(caches_of(model), target.path)
    finish_forgetting(model)


def load(path: str | os.PathLike[str], device: str = "auto") -> Any:
    """Read a model that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : path
        The file.
    device : str, default="auto"
        The ``device`` of every part of the model.

    Returns
    -------
    model : estimator
        It predicts as the saved one did, and can go on learning.

    Raises
    ------
    ModelFileError
        If the file is truncated, altered, not a model, or of a newer format. What a large model
        does not need for predicting is read, and so checked, when it is first needed.
    """
    from skcl._compute import check_device
    from skcl.persistence._models import read_model

    check_device(device)
    file = open_file(path)
    model = read_model(file, device)
    KNOWN[file.path.resolve()] = file.stamp
    return model


def note_cache(path: str | os.PathLike[str], folder: str) -> None:
    """Let the model at `path` know of another cache, without writing to its file."""
    add_to_note(target_of(path), folder)


def _stored_summary(file: ModelFile) -> dict[str, Any]:
    try:
        return dict(json.loads(file.header.get("summary", "{}")))
    except (ValueError, TypeError) as error:
        raise ModelFileError(f"{file.path} does not describe a valid model: {error!r}.") from error


def read_summary(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Describe a saved model, as ``skcl info --json`` does, without loading it.

    Parameters
    ----------
    path : path
        The file. One of an older format has to be loaded.

    Returns
    -------
    facts : dict
        Its method, encoder, classes and accuracies, among others.
    """
    file = open_file(path)
    stored = _stored_summary(file)
    if file.version == FORMAT_VERSION:
        return stored
    from skcl.classifier import holdout_facts, summary_of
    from skcl.persistence._models import read_model

    model = read_model(file, "auto")
    return stored | summary_of(model) | {"holdout": holdout_facts(model)}


def version_of(path: str | os.PathLike[str]) -> str:
    """Return a short name for the model that is in a file now, which a copy of the file shares."""
    return checksum(as_json(sorted(open_file(path).header.items())), {})[:12]


def is_compact(path: str | os.PathLike[str]) -> bool:
    """Say whether a model was saved with ``compact=True``."""
    return bool(_stored_summary(open_file(path)).get("compact"))


@contextmanager
def editing(path: str | os.PathLike[str], device: str = "auto") -> Iterator[Any]:
    """Load a model, and save it when the block ends without an error.

    Other writers of the file wait in the meantime, so none of their updates is lost. A compact file
    stays compact.

    Parameters
    ----------
    path : path
        The file.
    device : str, default="auto"
        As in `load`.

    Yields
    ------
    model : estimator
        The model to update.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skcl import RAILDual, load, save
    >>> from skcl.persistence import editing
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.skcl")
    ...     save(RAILDual(), path)
    ...     with editing(path) as model:
    ...         _ = model.partial_fit([[0, 1]], ["b"])
    ...     load(path).classes_.tolist()
    ['b']
    """
    with locked(path) as target:
        model = load(target, device)
        compact = is_compact(target)
        yield model
        save(model, target, compact=compact)
