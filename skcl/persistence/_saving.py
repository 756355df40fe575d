"""Opening a file of any version, and saving by changing it or by replacing it."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from skcl.persistence._atomic import clear_unfinished_saves, replace_file
from skcl.persistence._claims import claim_to_read
from skcl.persistence._database import (
    Array,
    Database,
    NotADatabase,
    Stored,
    journal_of,
    write_database,
)
from skcl.persistence._files import (
    FORMAT_VERSION,
    KNOWN,
    ModelFile,
    ModelFileError,
    as_json,
    stamp_of,
)
from skcl.persistence._journal import settle_journal
from skcl.persistence._old_files import OldFile

_WORTH_KEEPING = 1 << 20  # bytes; a file that keeps less is written anew, which needs no journal


def _opened(path: Path) -> ModelFile:
    try:
        return Database(path)
    except NotADatabase:
        return OldFile(path)


def open_file(path: str | os.PathLike[str]) -> ModelFile:
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no model file {path}.")
    if not path.is_file():
        raise ModelFileError(f"{path} is not a file. Give the model first, and then the images.")
    if not os.access(path, os.R_OK):  # the libraries would call it missing or damaged
        raise PermissionError(f"You may not read {path}.")
    with claim_to_read(path):  # which waits for a living writer, so a journal is a killed one's
        if not journal_of(path.resolve()).exists():
            return _opened(path)
    settle_journal(path.resolve())
    return _opened(path)


class Target:
    """The place to which a model is saved, and the arrays that are there already."""

    def __init__(self, path: Path) -> None:
        self.path, self.file = path, None
        self.contents: dict[str, Stored] = {}
        with contextlib.suppress(ModelFileError, NotADatabase, OSError):
            if path in KNOWN and path.is_file() and stamp_of(path) == KNOWN[path]:
                file = Database(path)
                if (file.stamp, file.version) == (KNOWN[path], FORMAT_VERSION):
                    self.file, self.contents = file, file.contents()

    def __getitem__(self, name: str) -> Array:
        if self.file is None:
            raise KeyError(name)
        return self.file.array(name)

    def _needed(self, roots: Iterable[str], new: Mapping[str, Array]) -> list[str]:
        needed, waiting = dict[str, None](), list(roots)
        while waiting:
            name = waiting.pop()
            if name not in needed:
                needed[name] = None
                waiting += new[name].uses if name in new else self.contents[name].uses
        return list(needed)

    def _updated(
        self, header: Mapping[str, str], needed: list[str], new: Mapping[str, Array], readers: list
    ) -> bool:
        """Change the file in place, if that is less work and harms nobody."""
        file, dropped = self.file, sorted(self.contents.keys() - needed)
        size = sum(self.contents[name].size for name in dropped)
        kept = sum(stored.size for stored in self.contents.values()) - size
        if file is None or file.stamp is None or kept < max(size, _WORTH_KEEPING):
            return False
        if journal_of(self.path).exists():
            return False
        # Another name for the same file is somebody's copy.
        if stamp_of(self.path) != file.stamp or self.path.stat().st_nlink > 1:
            return False
        opened = (reader for reader in readers if isinstance(reader, Database))
        ours = [reader for reader in opened if reader.stamp and reader.stamp[0] == file.stamp[0]]
        added = {name: new[name] for name in needed if name not in self.contents}
        return file.update(header, added, dropped, ours)

    def write(
        self, header: Mapping[str, str], roots: list[str], new: Mapping[str, Array], readers: list
    ) -> None:
        """Save the arrays `roots` and all that they use. `readers` are the model's own files."""
        needed = self._needed(roots, new)
        header = {**header, "uses": as_json(sorted(set(roots)))}
        size = sum(new[k].values.nbytes if k in new else self.contents[k].size for k in needed)

        def array_of(name: str) -> Array:
            return new[name] if name in new else self[name]

        def write_anew(path: Path) -> None:
            write_database(path, header, needed, array_of, padded=size >= _WORTH_KEEPING)
            self.close()

        clear_unfinished_saves(self.path)
        if not self._updated(header, needed, new, readers):
            replace_file(self.path, write_anew)
            journal_of(self.path).unlink(missing_ok=True)  # it has pages of the former file
        KNOWN[self.path] = stamp_of(self.path)

    def close(self) -> None:
        if self.file is not None:
            self.file.close()
