"""The file: a SQLite database of arrays, each named by the hash of its content.

An array that a save does not change keeps its name, so it is neither read nor written again.

A model that reads its file in parts keeps a claim on it, under which no writer changes that file:
the writer makes a new one in its place. So the model sees one version to the end. SQLite's own
locks are not used, and a reader neither writes nor looks at a journal.
"""

import json
import math
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple

import numpy as np

from skcl.persistence import _files
from skcl.persistence._claims import claim_to_read, claim_to_write
from skcl.persistence._files import FORMAT_VERSION, Damaged, ModelFile, as_json, checksum

_SIGNATURE = b"SQLite format 3\0"  # the first bytes of every database
_APPLICATION = int.from_bytes(b"skcl")
_HEADER = "CREATE TABLE header (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID"
_ARRAYS = (
    "CREATE TABLE arrays (name TEXT PRIMARY KEY, dtype TEXT, shape TEXT, uses TEXT) WITHOUT ROWID"
)
_PIECES = "CREATE TABLE pieces (name TEXT, start INTEGER, {}bytes BLOB, PRIMARY KEY (name, start))"
_TABLES = {  # by format version
    3: (_HEADER, _ARRAYS, _PIECES.format("")),
    4: (_HEADER, _ARRAYS, _PIECES.format("padding BLOB, ")),
}
_PIECE_BYTES = 1 << 24  # SQLite takes no value over 1 GB
# The start of a row lies in a page that it shares with others. SQLite leaves copies of it in the
# gaps of such pages as it rearranges them, and secure_delete misses those. After a page of padding,
# all of an array lies in pages of its own, which secure_delete does wipe. The header's four rows
# always fit into one page, which is wiped whole. The rest is only names and sizes of arrays.
_PAGE_BYTES = 4096
_TRIES_TO_OPEN = 10  # on some mounts, a path and its open file never have the same inode number

_IN_MEMORY = weakref.WeakValueDictionary[int, "Database"]()


class Array(NamedTuple):
    values: np.ndarray  # contiguous
    uses: Sequence[str] = ()  # the arrays that a JSON value names, or the key of a derived array

    @property
    def name(self) -> str:
        return checksum(as_json(self.uses), {"": self.values})[:32]


class Stored(NamedTuple):
    """What a file says of an array before that is read."""

    size: int  # in bytes
    uses: list[str]


def _header_checksum(version: int, header: Mapping[str, str]) -> str:
    return checksum(f"{version}\n{header['model']}\n{header['summary']}\n", {})


def uri_of(path: PurePath) -> str:
    """SQLite takes no host in a URI, so that of a Windows share is put in the path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def _connect(path: Path, to_write: bool) -> sqlite3.Connection:
    options = "mode=rw&nolock=1" if to_write else "mode=ro&immutable=1"
    uri = f"{uri_of(path.resolve())}?{options}"
    return sqlite3.connect(uri, isolation_level=None, check_same_thread=False, uri=True)


def journal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-journal")


def is_database(path: Path) -> bool:
    """Say whether the file starts as a database does. If not, it may be of an older format."""
    with path.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def roll_back(path: Path) -> None:
    """Have SQLite apply the journal of `path`, as it does before any query."""
    try:
        with closing(_connect(path, to_write=True)) as db:
            db.execute("SELECT count(*) FROM sqlite_master").fetchone()
    except sqlite3.OperationalError as error:  # of the disk
        raise OSError(f"{error}.") from error
    except sqlite3.Error as error:
        raise Damaged from error


def _close(db: sqlite3.Connection, claim: BinaryIO) -> None:
    db.close()
    claim.close()


class Database(ModelFile):
    errors = (sqlite3.Error, OverflowError, *ModelFile.errors)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._one_thread = threading.Lock()
        with self._reading(), ExitStack() as on_failure:
            self.stamp = self._open(path)
            on_failure.callback(self.close)  # Windows cannot replace a file that is open
            self._check_form()
            self.header = dict(self._db.execute("SELECT key, value FROM header"))
            expected = _header_checksum(self.version, self.header)
            self._require_whole(self.header["sha256"] == expected)
            on_failure.pop_all()
        _IN_MEMORY[id(self)] = self

    def _open(self, path: Path) -> _files.Stamp | None:
        """Claim the file and connect to it. Start again if it was replaced in between."""
        for tries_left in reversed(range(_TRIES_TO_OPEN)):
            claim = claim_to_read(path)
            self._db = _connect(path, to_write=False)
            self.closer = weakref.finalize(self, _close, self._db, claim)
            stamp = _files.stamp_of(path)
            claimed = os.fstat(claim.fileno())
            is_same = stamp is not None and stamp.inode == (claimed.st_dev, claimed.st_ino)
            if is_same or tries_left == 0:
                break
            self.close()
        self._db.execute("PRAGMA trusted_schema = OFF")
        self._db.execute("PRAGMA cell_size_check = ON")
        return stamp

    def close(self) -> None:
        self.closer()

    def _setting(self, name: str) -> int:
        return self._db.execute(f"PRAGMA {name}").fetchone()[0]

    def _check_form(self) -> None:
        is_ours = self._setting("application_id") == _APPLICATION
        self.version = self._checked_version(is_ours, self._setting("user_version"), _TABLES)
        # So no view or trigger of somebody else's is ever run.
        tables = self._db.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
        if sorted(sql for (sql,) in tables) != sorted(_TABLES[self.version]):
            raise ValueError("it has other tables")
        self.size = self._setting("page_count") * self._setting("page_size")
        if self.stamp is None or self.stamp.size != self.size:
            raise ValueError("its size is wrong")
        self.inode = self.stamp.inode

    @contextmanager
    def _letting_go(self, path: Path) -> Iterator[None]:
        """Give up the claim for a while. The file is at `path` now."""
        with self._one_thread:
            was_open = self.closer.alive
            self.close()
            try:
                yield
            finally:
                if was_open:
                    self._open(path)

    def array(self, name: str) -> Array:
        with self._reading(), self._one_thread:
            query = "SELECT dtype, shape, uses FROM arrays WHERE name = ?"
            dtype, shape, uses = self._db.execute(query, [name]).fetchone()
            kind = np.dtype(dtype)
            shape = json.loads(shape)
            self._require_whole(kind.kind in "biuf" and _bytes_of(dtype, shape) <= self.size)
            array = Array(np.zeros(shape, kind), json.loads(uses))
            content = array.values.reshape(-1).view(np.uint8)
            query = "SELECT start, bytes FROM pieces WHERE name = ?"
            for start, piece in self._db.execute(query, [name]):
                content[start : start + len(piece)] = np.frombuffer(piece, np.uint8)
        self._require_whole(array.name == name)
        return array

    def _read(self, name: str) -> np.ndarray:
        return self.array(name).values

    def _names(self) -> Iterable[str]:
        return self.contents()

    def contents(self) -> dict[str, Stored]:
        """Describe each array, under its name."""
        with self._reading():
            rows = self._db.execute("SELECT name, dtype, shape, uses FROM arrays")
            return {
                name: Stored(_bytes_of(dtype, json.loads(shape)), list(json.loads(uses)))
                for name, dtype, shape, uses in rows
            }

    def check_all(self) -> None:
        """Read the whole file, and raise `Damaged` if any of it is missing or wrong."""
        with self._reading():
            self._require_whole(self._db.execute("PRAGMA integrity_check").fetchall() == [("ok",)])
            used = set(json.loads(self.header.get("uses", "[]")))
            names = self.contents().keys()
            for name in names:
                used.update(self.array(name).uses)
            self._require_whole(used <= names)

    def update(
        self,
        header: Mapping[str, str],
        new: Mapping[str, Array],
        dropped: Iterable[str],
        readers: Sequence["Database"],
    ) -> bool:
        """Change the file in one transaction, unless others than `readers` are using it."""
        with ExitStack() as stack:
            for file in (self, *readers):
                stack.enter_context(file._letting_go(self.path))
            if not stack.enter_context(claim_to_write(self.path)):
                return False
            try:
                with closing(_connect(self.path, to_write=True)) as db:
                    db.execute("PRAGMA secure_delete = ON")  # no free page keeps a forgotten image
                    db.execute("BEGIN")
                    db.execute("DELETE FROM header")
                    names = [(name,) for name in dropped]
                    db.executemany("DELETE FROM arrays WHERE name = ?", names)
                    db.executemany("DELETE FROM pieces WHERE name = ?", names)
                    _fill(db, header, new, new.__getitem__, padded=True)
            except sqlite3.Error as error:
                raise OSError(f"Cannot write {self.path}, which is unchanged: {error}") from error
        return True


def has_replaced_file_open(path: Path) -> bool:
    """Say whether this process keeps a file on the disk that is no longer the one at `path`."""
    now = _files.stamp_of(path)
    files = filter(None, (reference() for reference in _IN_MEMORY.valuerefs()))
    open_inodes = {file.inode for file in files if file.path == path and file.closer.alive}
    return now is not None and bool(open_inodes - {now.inode})


def _bytes_of(dtype: str, shape: Sequence[int]) -> int:
    return np.dtype(dtype).itemsize * math.prod(map(int, shape))


def _fill(
    db: sqlite3.Connection,
    header: Mapping[str, str],
    names: Iterable[str],
    array_of: Callable[[str], Array],
    padded: bool,
) -> None:
    padding = bytes(_PAGE_BYTES if padded else 0)
    for name in names:
        values, uses = array_of(name)
        described = name, values.dtype.name, as_json(values.shape), as_json(uses)
        db.execute("INSERT INTO arrays VALUES (?, ?, ?, ?)", described)
        content = values.reshape(-1).view(np.uint8).data
        starts = range(0, len(content), _PIECE_BYTES)
        pieces = ((name, start, padding, content[start : start + _PIECE_BYTES]) for start in starts)
        db.executemany("INSERT INTO pieces VALUES (?, ?, ?, ?)", pieces)
    entries = {**header, "sha256": _header_checksum(FORMAT_VERSION, header)}
    db.executemany("INSERT INTO header VALUES (?, ?)", entries.items())
    db.execute("COMMIT")


def write_database(
    path: Path,
    header: Mapping[str, str],
    names: Iterable[str],
    array_of: Callable[[str], Array],
    padded: bool,
) -> None:
    """Fill the empty file `path`, which nobody else can see yet.

    It must be `padded` if it may later be changed in place.
    """
    settings = {
        "page_size": _PAGE_BYTES,
        "auto_vacuum": "FULL",  # the file shrinks when arrays go
        "journal_mode": "OFF",
        "synchronous": "OFF",
        "application_id": _APPLICATION,
        "user_version": FORMAT_VERSION,
    }
    try:
        with closing(_connect(path, to_write=True)) as db:
            for name, value in settings.items():
                db.execute(f"PRAGMA {name} = {value}")
            db.execute("BEGIN")
            for table in _TABLES[FORMAT_VERSION]:
                db.execute(table)
            _fill(db, header, names, array_of, padded)
    except sqlite3.Error as error:
        raise OSError(str(error)) from error
