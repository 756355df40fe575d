"""Opening a file of any version, and saving by changing it or by replacing it."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from skcl.persistence._atomic import clear_unfinished_saves, replace_file
from skcl.persistence._claims import claim_to_read
from skcl.persistence._database import (
    Array,
    Database,
    Stored,
    is_database,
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
    return Database(path) if is_database(path) else OldFile(path)


def open_file(path: str | os.PathLike[str]) -> ModelFile:
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no model file {path}.")
    if not path.is_file():
        raise ModelFileError(f"{path} is not a file. Give the model first, and then the images.")
    if not os.access(path, os.R_OK):  # the libraries would call it missing or damaged
        raise PermissionError(f"You may not read {path}.")
    real_path = path.resolve()
    with claim_to_read(path):  # which waits for a living writer, so a journal is a killed one's
        if not journal_of(real_path).exists():
            return _opened(path)
    settle_journal(real_path)
    return _opened(path)


class Target:
    """The place to which a model is saved, and the arrays that are there already."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file: Database | None = None
        self.contents: dict[str, Stored] = {}
        if path in KNOWN and stamp_of(path) == KNOWN[path]:
            with contextlib.suppress(ModelFileError, OSError):
                file = Database(path)
                if (file.stamp, file.version) == (KNOWN[path], FORMAT_VERSION):
                    self.contents = file.contents()
                    self.file = file

    def array(self, new: Mapping[str, Array], name: str) -> Array:
        """Return one of the `new` arrays, or else one that the file has."""
        return new[name] if name in new or self.file is None else self.file.array(name)

    def _needed(self, roots: Iterable[str], new: Mapping[str, Array]) -> list[str]:
        needed: dict[str, None] = {}
        waiting = list(roots)
        while waiting:
            name = waiting.pop()
            if name not in needed:
                needed[name] = None
                waiting += new[name].uses if name in new else self.contents[name].uses
        return list(needed)

    def _size_of(self, names: Iterable[str]) -> int:
        return sum(self.contents[name].size for name in names)

    def _update_in_place(
        self,
        header: Mapping[str, str],
        needed: list[str],
        new: Mapping[str, Array],
        readers: Iterable[object],
    ) -> bool:
        """Change the file, if that is less work and harms nobody. Says whether it did."""
        file = self.file
        kept = self.contents.keys() & needed
        dropped = sorted(self.contents.keys() - kept)
        if file is None or self._size_of(kept) < max(self._size_of(dropped), _WORTH_KEEPING):
            return False
        if journal_of(self.path).exists() or stamp_of(self.path) != file.stamp:
            return False
        if self.path.stat().st_nlink > 1:  # another name for the same file is somebody's copy
            return False
        own_readers = [r for r in readers if isinstance(r, Database) and r.inode == file.inode]
        added = {name: new[name] for name in needed if name not in kept}
        return file.update(header, added, dropped, own_readers)

    def write(
        self,
        header: Mapping[str, str],
        roots: list[str],
        new: Mapping[str, Array],
        readers: Iterable[object],
    ) -> None:
        """Save the arrays `roots` and all that they use. `readers` are the model's own files."""
        needed = self._needed(roots, new)
        header = {**header, "uses": as_json(sorted(set(roots)))}
        size = sum(new[k].values.nbytes if k in new else self.contents[k].size for k in needed)

        def write_anew(path: Path) -> None:
            array_of = partial(self.array, new)
            write_database(path, header, needed, array_of, padded=size >= _WORTH_KEEPING)
            self.close()

        clear_unfinished_saves(self.path)
        if not self._update_in_place(header, needed, new, readers):
            replace_file(self.path, write_anew)
            journal_of(self.path).unlink(missing_ok=True)  # it has pages of the former file
        KNOWN[self.path] = stamp_of(self.path)

    def close(self) -> None:
        if self.file is not None:
            self.file.close()
