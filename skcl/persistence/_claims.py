"""Keeping a writer from changing a file in place while a loaded model still reads it.

A claim is an ``flock``, which lasts as long as its own descriptor. SQLite's POSIX locks would not
do: a process loses all of those when any of its code closes the file, as ``shutil.copy`` does.
Where there is no ``flock``, no writer gets a claim, and so each save makes a new file.
"""

import errno
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def claim_to_read(path: Path) -> BinaryIO:
    """Wait until nobody is changing the file. Nobody will until the result is closed."""
    file = path.open("rb")
    if sys.platform != "win32":
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_SH)
    return file


@contextmanager
def claim_to_write(path: Path) -> Iterator[bool]:
    """Keep readers waiting, and yield True; or yield False if there is a reader already."""
    with path.open("r+b") as file:
        alone = False
        if sys.platform != "win32":
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                alone = True
        yield alone


def require_locks(folder: Path) -> None:
    """Refuse a file system on which two writers could not wait for each other."""
    if sys.platform == "win32":
        return
    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            raise OSError(
                f"The file system of {folder} has no locks, so two writers could lose each other's "
                "changes. Mount it with locks, or change the model on another disk and copy it."
            ) from error
