"""A folder of unlabelled images, embedded in the background."""

import copy
import random
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from skcl._core import Record, spans
from skcl._images import Picture, digest_at, read_rgb
from skcl.classifier import (
    Embedded,
    ImageClassifier,
    computes_alike,
    embedded_for,
    familiarity_to,
    forgotten_digests,
    has_good_parts_alone,
    known_digests,
    reading_of,
)
from skcl.datasets import load_images
from skcl.persistence import stamp_of
from skcl.server._served import ServedModel, Version, say

_IMAGES_AT_ONCE = 8
_STRANGE = 0.2  # familiarity
_SECONDS_BETWEEN_LOOKS = 3  # or ten times what a look took


@dataclass(frozen=True, eq=False)
class Item:
    path: str
    features: np.ndarray  # (n_features,)
    rounded_by: str | None
    # For a model of good parts alone: how familiar it was when read, and if it was strange
    # its patches, which are large.
    patches: np.ndarray | None = None
    familiarity: float | None = None

    def picture(self) -> Picture:
        picture = Picture(self.path)
        picture.rounded_by = self.rounded_by
        return picture


def as_embedded(items: Sequence[Item]) -> Embedded:
    patches = [item.patches for item in items if item.patches is not None]
    return Embedded(
        [item.path for item in items],
        np.stack([item.features for item in items]),
        np.stack(patches) if len(patches) == len(items) else None,
    )


def _items_for(model: ImageClassifier, pictures: list[Picture]) -> Iterator[Item]:
    embedded = embedded_for(model, pictures, to_learn=True)
    familiarity = None if embedded.patches is None else familiarity_to(model, embedded)
    for at, picture in enumerate(pictures):
        item = Item(str(picture.path), copy.copy(embedded.features[at]), picture.rounded_by)
        if embedded.patches is not None and familiarity is not None:
            patches = (
                embedded.patches[at].astype(np.float16) if familiarity[at] < _STRANGE else None
            )
            item = replace(item, patches=patches, familiarity=float(familiarity[at]))
        yield item


class Inbox:
    """Knows each image by its digest, so copies of a file are one image."""

    def __init__(self, served: ServedModel, folder: Path) -> None:
        self._served = served
        self._version = served.current
        self.folder = folder
        self._items: dict[str, Item] = {}
        self._files: dict[str, tuple[object, str | None]] = {}  # its stamp, and any digest
        self._lock = threading.Lock()
        self._n_files = 0
        self._n_to_read = 0
        self._listed = False
        self._problem = ""

    def _follow_model(self) -> Version:
        """Drop the features if the model now makes others. The caller has the lock."""
        now = self._served.current
        if now is not self._version:
            if not computes_alike(self._version.model, now.model):
                self._items = {}
                self._listed = False
            for digest in forgotten_digests(now.model).intersection(self._items):
                del self._items[digest]
            self._version = now
        return now

    def waiting(self) -> tuple[Version, dict[str, Item]]:
        """Return the model, and the embedded images that are new to it."""
        with self._lock:
            version = self._follow_model()
            items = dict(self._items)
        known = known_digests(version.model)
        return version, {digest: item for digest, item in items.items() if digest not in known}

    def path_of(self, digest: str) -> str | None:
        with self._lock:
            self._follow_model()
            item = self._items.get(digest)
        return None if item is None else item.path

    def still_has(self, digest: str) -> bool:
        """Say whether an image's file is as it was. If not, the image is dropped."""
        if digest_at(self.path_of(digest)) == digest:
            return True
        with self._lock:
            self._items.pop(digest, None)
        return False

    def progress(self) -> Record:
        return {
            "reading": not self._listed or self._n_to_read > 0,
            "n_files": self._n_files,
            "n_read": self._n_files - self._n_to_read,
            "n_unreadable": sum(digest is None for _, digest in list(self._files.values())),
            "problem": self._problem,
        }

    def _is_complete(self, digest: str | None, needs_patches: bool) -> bool:
        item = self._items.get(str(digest))
        return item is not None and not (needs_patches and item.familiarity is None)

    def _changed_files(self, known: set[str]) -> list[str]:
        """Return the files to be read, in a random order, so that any first part is a sample."""
        try:
            paths = load_images(self.folder, labelled=False).paths.tolist()
            self._problem = ""
        except (ValueError, OSError) as error:  # such as a folder that is empty or gone
            paths, self._problem = [], str(error)
        stamps = {path: stamp_of(Path(path)) for path in paths}
        self._files = {
            path: seen for path, seen in self._files.items() if seen[0] == stamps.get(path)
        }
        there = {digest for _, digest in self._files.values()}
        needs_patches = has_good_parts_alone(self._served.current.model)
        with self._lock:
            self._items = {k: item for k, item in self._items.items() if k in there}
            new = there.difference(known, [None])
            lacking = {digest for digest in new if not self._is_complete(digest, needs_patches)}
        todo = [p for p in paths if p not in self._files or self._files[p][1] in lacking]
        self._n_files, self._n_to_read, self._listed = len(paths), len(todo), True
        return random.Random(0).sample(todo, len(todo))

    def _read(self, paths: list[str], known: set[str]) -> None:
        version = self._served.current
        new, needs_patches = {}, has_good_parts_alone(version.model)
        for path in paths:
            stamp = stamp_of(Path(path))
            picture = Picture(path)
            try:
                picture.read()
                if picture.digest not in known and not self._is_complete(
                    picture.digest, needs_patches
                ):
                    # So that one bad file does not fail the others.
                    read_rgb(path, reading_of(version.model))
                    new[picture.digest] = picture
                self._files[path] = stamp, picture.digest
            except (ValueError, OSError) as error:
                self._files[path] = stamp, None
                say(f"skipped: {error}")
        items = list(_items_for(version.for_inbox, list(new.values()))) if new else []
        with self._lock:
            now = self._follow_model()
            if now is version or computes_alike(version.model, now.model):
                self._items.update(zip(new, items, strict=True))

    def follow_folder(self, stop: threading.Event) -> None:
        """Until `stop`, embed the images that are in the folder, and those that arrive."""
        pause = 0.0
        while not stop.wait(pause):
            start = time.monotonic()
            pause = _SECONDS_BETWEEN_LOOKS
            try:
                with self._lock:
                    known = known_digests(self._follow_model().model)
                paths = self._changed_files(known)
                pause = max(pause, 10 * (time.monotonic() - start))
                for span in spans(len(paths), _IMAGES_AT_ONCE):
                    if stop.is_set():
                        return
                    self._read(paths[span], known)
                    self._n_to_read = len(paths) - span.stop
            except Exception as error:  # the page shows it
                self._n_to_read, self._listed, self._problem = 0, True, str(error)
