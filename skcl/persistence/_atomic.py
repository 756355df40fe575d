"""Replacing a file so that it is always whole, with one writer at a time."""

import contextlib
import glob
import os
import re
import shutil
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from skcl.persistence._claims import require_locks

T = TypeVar("T")

_PATIENCE = 1.0  # seconds of waiting for a lock before saying so
_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 1.6)  # seconds between tries to replace an open file
_ANYONE = 0o666  # a lock file is empty, and every user of a shared model must be able to open it


class _Held(threading.local):
    def __init__(self) -> None:
        self.paths: set[Path] = set()


_HELD = _Held()


def target_of(path: str | os.PathLike[str]) -> Path:
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent} to hold {target.name}.")
    if target.exists() and not target.is_file():
        raise OSError(f"{target} is not a file.")
    return target


def _acquire(target: Path) -> FileLock:
    require_locks(target.parent)
    lock = FileLock(target.with_name(f".{target.name}.lock"), mode=_ANYONE)
    # Before the library, which on some systems takes this for another writer and waits for ever.
    if os.path.exists(lock.lock_file) and not os.access(lock.lock_file, os.R_OK | os.W_OK):
        raise PermissionError(
            f"Another user's lock file {lock.lock_file} cannot be opened. Delete it if nobody is "
            "writing the model."
        )
    try:
        lock.acquire(timeout=_PATIENCE)
    except Timeout:
        print(f"skcl: waiting for another writer of {target}", file=sys.stderr, flush=True)
        lock.acquire()
    return lock


@contextlib.contextmanager
def locked(path: str | os.PathLike[str], writing: bool = True) -> Iterator[Path]:
    """Wait for other writers of `path`, and yield the file that it stands for.

    The operating system releases the lock if its holder dies.
    """
    target = target_of(path)
    if not writing:
        yield target
        return
    if target in _HELD.paths:
        raise RuntimeError(
            f"{target} is already being edited here, and one of the two updates would be lost. "
            "Make both in the outer block."
        )
    if sys.platform != "win32" and os.statvfs(target.parent).f_flag & os.ST_RDONLY:
        raise PermissionError(f"Cannot write {target}, because its file system is read-only.")
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(f"{target} is read-only. Allow writing, or use a copy.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {target}, because its folder is read-only.")
    lock = _acquire(target)
    _HELD.paths.add(target)
    try:
        yield target
    finally:
        _HELD.paths.discard(target)
        lock.release()


def writing(path: str | os.PathLike[str]) -> contextlib.AbstractContextManager[Path]:
    """As `locked`, also inside a block that holds the lock already."""
    return locked(path, writing=target_of(path) not in _HELD.paths)


def _flush(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _give_like(path: Path, like: os.stat_result) -> None:
    """Give `path` the mode, the group and the owner of `like`, as far as this user may."""
    if sys.platform != "win32":
        for owner, group in ((-1, like.st_gid), (like.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(path, owner, group)
    path.chmod(stat.S_IMODE(like.st_mode))


def _replace(new: Path, target: Path) -> None:
    """Windows refuses while a program has either file open, as a virus scanner does briefly."""
    for pause in (*_PAUSES, None):
        try:
            return os.replace(new, target)
        except PermissionError as error:
            if sys.platform != "win32":
                raise
            if pause is None:
                problem = "another program has it open. Close that, and try again."
                raise PermissionError(problem) from error
            time.sleep(pause)


def clear_unfinished_saves(target: Path) -> None:
    """Delete what killed writers left, which may hold images that have been forgotten since."""
    for folder in target.parent.glob(f".{glob.escape(target.name)}*.saving"):
        user = folder.name.removeprefix(f".{target.name}").removesuffix(".saving")
        if re.fullmatch(r"(\.\d+)?", user):
            shutil.rmtree(folder, ignore_errors=True)


def replace_file(path: str | os.PathLike[str], write: Callable[[Path], T]) -> T:
    """Have `write` fill a new file, and put that in the place of `path`. Returns its result."""
    with writing(path) as target:
        # A folder, which also catches the writer's own temporary files. The next save clears what
        # a killed one left; another user's cannot be cleared, so each has a name of their own.
        user = "" if sys.platform == "win32" else f".{os.getuid()}"
        scratch = target.with_name(f".{target.name}{user}.saving")
        clear_unfinished_saves(target)
        try:
            # On Windows this mode would leave the new file to its owner alone.
            scratch.mkdir(mode=0o777 if sys.platform == "win32" else 0o700)
            new = scratch / "model"
            new.touch()
            before = (target if target.exists() else new).stat()
            result = write(new)
            _flush(new, os.O_RDWR)
            _give_like(new, before)
            _replace(new, target)
        except OSError as error:
            raise OSError(f"Cannot write {target}, which is unchanged: {error}") from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        with contextlib.suppress(OSError):  # not every system can flush a folder
            _flush(target.parent, os.O_RDONLY)
    return result
