"""The file: a SQLite database of arrays, each named by the hash of its content.

An array that a save does not change keeps its name, so it is neither read nor written again.

A model that reads its file in parts keeps a read transaction open, under which no writer changes
that file: the writer makes a new one in its place. So the model sees one version to the end.
The file is opened only through SQLite, since closing it in any other way would drop its locks.
"""

import json
import math
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skcl.persistence import _files
from skcl.persistence._files import FORMAT_VERSION, ModelFile, as_json, checksum

_APPLICATION = int.from_bytes(b"skcl")
_TABLES = (
    "CREATE TABLE header (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID",
    "CREATE TABLE arrays (name TEXT PRIMARY KEY, dtype TEXT, shape TEXT, uses TEXT) WITHOUT ROWID",
    "CREATE TABLE pieces (name TEXT, start INTEGER, bytes BLOB, PRIMARY KEY (name, start))",
)
_PIECE_BYTES = 1 << 24  # SQLite takes no value over 1 GB
_WAIT_FOR_WRITER, _WAIT_FOR_READERS = 3600.0, 0.2  # seconds


class NotADatabase(Exception):
    """The file may be of an older format."""


class Array(NamedTuple):
    values: np.ndarray  # contiguous
    uses: Sequence[str] = ()  # for the bytes of a JSON value, the arrays that it names

    @property
    def name(self) -> str:
        return checksum(as_json(self.uses), {"": self.values})[:32]


def _header_checksum(header: Mapping[str, str]) -> str:
    return checksum(f"{FORMAT_VERSION}\n{header['model']}\n{header['summary']}\n", {})


def _connect(path: Path, patience: float) -> sqlite3.Connection:
    # For writing if that is allowed, so that SQLite can take back what a killed writer left.
    uri = f"{path.absolute().as_uri()}?mode=rw"
    return sqlite3.connect(uri, patience, isolation_level=None, check_same_thread=False, uri=True)


def journal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-journal")


class Database(ModelFile):
    errors = (sqlite3.Error, OverflowError, *ModelFile.errors)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._arrays: dict[str, Array] | None = None  # all of them, once the file is closed
        self._one_thread = threading.Lock()
        with self._reading():
            self._db = _connect(path.resolve(), _WAIT_FOR_WRITER)
            self.close = weakref.finalize(self, self._db.close)
            try:
                self._db.execute("PRAGMA trusted_schema = OFF")
                self._db.execute("PRAGMA cell_size_check = ON")
                self.hold()
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                    raise NotADatabase from error
                if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_READONLY:
                    raise PermissionError(
                        f"A writer of {path} was killed. Open it once as a user who may write it."
                    ) from error
                raise
            self.stamp = _files.stamp_of(path)
            self._check_form()
            self.header = dict(self._db.execute("SELECT key, value FROM header"))
            self._require_whole(self.header["sha256"] == _header_checksum(self.header))

    def _setting(self, name: str) -> int:
        return self._db.execute(f"PRAGMA {name}").fetchone()[0]

    def _check_form(self) -> None:
        ours, version = (
            self._setting("application_id") == _APPLICATION,
            self._setting("user_version"),
        )
        self.version = self._checked_version(ours, version, (FORMAT_VERSION,))
        # So no view or trigger of somebody else's is ever run.
        found = self._db.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
        if sorted(sql for (sql,) in found) != sorted(_TABLES):
            raise ValueError("it has other tables")
        self._size = self._setting("page_count") * self._setting("page_size")
        if self.stamp is None or self.stamp[1] != self._size:
            raise ValueError("its size is wrong")

    def hold(self) -> None:
        """Keep writers from changing the file."""
        if self._arrays is None and not self._db.in_transaction:
            self._db.execute("BEGIN")
            self._db.execute("SELECT count(*) FROM sqlite_master").fetchone()

    def release(self) -> None:
        if self._arrays is None:
            with self._one_thread:
                self._db.rollback()

    def array(self, name: str) -> Array:
        if self._arrays is not None:
            return self._arrays[name]
        with self._reading(), self._one_thread:
            query = "SELECT dtype, shape, uses FROM arrays WHERE name = ?"
            dtype, shape, uses = self._db.execute(query, [name]).fetchone()
            kind, shape = np.dtype(dtype), json.loads(shape)
            self._require_whole(kind.kind in "biuf" and _bytes_of(dtype, shape) <= self._size)
            array = Array(np.zeros(shape, kind), json.loads(uses))
            content = array.values.reshape(-1).view(np.uint8)
            query = "SELECT start, bytes FROM pieces WHERE name = ?"
            for start, piece in self._db.execute(query, [name]):
                content[start : start + len(piece)] = np.frombuffer(piece, np.uint8)
        self._require_whole(array.name == name)
        return array

    def __getitem__(self, name: str) -> np.ndarray:
        return self.array(name).values

    def contents(self) -> dict[str, tuple[int, list[str]]]:
        """Return the size in bytes of each array, and the arrays that it uses."""
        with self._reading():
            found = self._db.execute("SELECT name, dtype, shape, uses FROM arrays")
            return {k: (_bytes_of(t, json.loads(s)), list(json.loads(u))) for k, t, s, u in found}

    def read_whole_if_due(self) -> None:
        if os.name == "nt" or self._size <= _files.READ_WHOLE:  # Windows cannot replace it if open
            self._arrays = {name: self.array(name) for name in self.contents()}
            self.close()

    def update(
        self,
        header: Mapping[str, str],
        new: Mapping[str, Array],
        dropped: Iterable[str],
        readers: Sequence["Database"],
    ) -> bool:
        """Change the file in one transaction, unless others than `readers` are using it."""
        for file in (self, *readers):
            file.release()
        try:
            with closing(_connect(self.path, _WAIT_FOR_READERS)) as db:
                db.execute("PRAGMA secure_delete = ON")  # no free page keeps a forgotten image
                db.execute("BEGIN EXCLUSIVE")
                names = [(name,) for name in dropped]
                db.executemany("DELETE FROM arrays WHERE name = ?", names)
                db.executemany("DELETE FROM pieces WHERE name = ?", names)
                _fill(db, header, new, new.__getitem__)
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                return False
            raise OSError(f"Cannot write {self.path}, which is unchanged: {error}") from error
        finally:
            for file in (self, *readers):
                file.hold()
        return True


def _bytes_of(dtype: str, shape: Sequence[int]) -> int:
    return np.dtype(dtype).itemsize * math.prod(map(int, shape))


def _fill(
    db: sqlite3.Connection,
    header: Mapping[str, str],
    names: Iterable[str],
    array_of: Callable[[str], Array],
) -> None:
    for name in names:
        values, uses = array_of(name)
        described = name, values.dtype.name, as_json(values.shape), as_json(uses)
        db.execute("INSERT INTO arrays VALUES (?, ?, ?, ?)", described)
        content = values.reshape(-1).view(np.uint8).data
        starts = range(0, len(content), _PIECE_BYTES)
        pieces = ((name, start, content[start : start + _PIECE_BYTES]) for start in starts)
        db.executemany("INSERT INTO pieces VALUES (?, ?, ?)", pieces)
    entries = {**header, "sha256": _header_checksum(header)}
    db.executemany("INSERT OR REPLACE INTO header VALUES (?, ?)", entries.items())
    db.execute("COMMIT")


def write_database(
    path: Path, header: Mapping[str, str], names: Iterable[str], array_of: Callable[[str], Array]
) -> None:
    """Fill the empty file `path`, which nobody else can see yet."""
    settings = {
        "auto_vacuum": "FULL",  # the file shrinks when arrays go
        "journal_mode": "OFF",
        "synchronous": "OFF",
        "application_id": _APPLICATION,
        "user_version": FORMAT_VERSION,
    }
    try:
        with closing(_connect(path, 0)) as db:
            for name, value in settings.items():
                db.execute(f"PRAGMA {name} = {value}")
            db.execute("BEGIN")
            for table in _TABLES:
                db.execute(table)
            _fill(db, header, names, array_of)
    except sqlite3.Error as error:
        raise OSError(str(error)) from error
