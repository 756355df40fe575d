"""The model in a file, which this process and others may change at any time."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skcl._core import Record
from skcl._images import Rendered
from skcl.classifier import (
    ImageClassifier,
    as_classifier,
    can_answer,
    embedded_for,
    start_encoder,
    tie_to_encoder,
    working_copy,
)
from skcl.persistence import (
    has_replaced_file_open,
    load,
    locked,
    read_summary,
    save,
    stamp_of,
    version_of,
)
from skcl.runtime import probe_images

_SECONDS_BETWEEN_LOOKS = 0.25
_LOOKS_BETWEEN_COLLECTIONS = 20  # a collection holds up every request for a moment


def say(message: str) -> None:
    print(f"skcl: {message}", file=sys.stderr, flush=True)


@dataclass(frozen=True, eq=False)
class Version:
    """One state of the model. It never changes, so a request that holds it sees it to the end."""

    name: str
    summary: Record
    model: ImageClassifier
    for_inbox: ImageClassifier  # the same, with this run's settings for its embedder
    for_uploads: ImageClassifier  # and without a cache, so that nothing of an upload is kept
    _results: dict[object, Any] = field(default_factory=dict)
    _computing: threading.Lock = field(default_factory=threading.Lock)

    def result_of(self, inspect: Callable[[ImageClassifier], Any]) -> Any:
        """Return ``inspect(model)``, which is computed once."""
        with self._computing:
            if inspect not in self._results:
                self._results[inspect] = inspect(self.model)
            return self._results[inspect]


class ServedModel:
    """Has the `current` version of the model at `path`, and the `problem` if the file is not that.

    `prepare` is given each model that is loaded. `settings` are for its embedder, and not saved.
    """

    def __init__(
        self, path: Path, device: str, prepare: Callable[[ImageClassifier], None], settings: Record
    ) -> None:
        self.path = path
        self._device = device
        self._prepare = prepare
        self._settings = settings | {"progress": False}
        self._swapping = threading.Lock()
        self.problem: str | None = None
        self._load(first=True)

    def _version(self, model: ImageClassifier) -> Version:
        return Version(
            version_of(self.path),
            read_summary(self.path),
            model,
            working_copy(model, **self._settings),
            working_copy(model, **self._settings, cache_dir=None),
        )

    def _load(self, first: bool = False) -> None:
        while True:
            self._stamp = stamp_of(self.path)
            model = as_classifier(load(self.path, self._device))
            self._prepare(model)
            tie_to_encoder(model)
            version = self._version(model)
            if stamp_of(self.path) == self._stamp:  # or else its name may be another model's
                break
        # One answer reads all that later ones need, and shows that the model can give them.
        reader = version.for_uploads
        start_encoder(reader, may_convert=first)
        probe = embedded_for(reader, [Rendered.of(probe_images()[0])])
        if can_answer(reader):
            reader.answer(probe)
        self.current = version
        self.problem = None

    def follow_file(self, stop: threading.Event) -> None:
        """Until `stop`, move to each new model in the file, if it can be used."""
        while not stop.wait(_SECONDS_BETWEEN_LOOKS):
            with self._swapping:
                if stamp_of(self.path) == self._stamp:
                    continue
                try:
                    self._load()
                    say(f"now serving version {self.current.name}")
                except Exception as error:  # whatever is in the file, the server goes on
                    self.problem = str(error) or type(error).__name__
                    say(f"still serving version {self.current.name}. {self.problem}")

    def close_replaced_files(self, stop: threading.Event) -> None:
        """Until `stop`, free the old models that only garbage refers to, such as a traceback."""
        while not stop.wait(_SECONDS_BETWEEN_LOOKS * _LOOKS_BETWEEN_COLLECTIONS):
            if self.problem is None and has_replaced_file_open(self.path):
                gc.collect()

    @contextmanager
    def changing(self) -> Iterator[ImageClassifier]:
        """Yield a copy of what is in the file now. If the block changes it, save and serve it."""
        with locked(self.path) as target, self._swapping:
            same = stamp_of(self.path) == self._stamp and version_of(target) == self.current.name
            if self.problem is not None or not same:
                self._load()
            model = working_copy(self.current.model)
            yield model
            if model.history() != self.current.model.history():
                save(model, target, compact=bool(self.current.summary.get("compact")))
                self.current = self._version(model)
                # If the save made a new file, a large model goes on reading the old one, which
                # still has what was forgotten. Without a stamp, it is loaded again.
                self._stamp = None if has_replaced_file_open(self.path) else stamp_of(self.path)
