"""Keeping a writer from changing a file in place while a loaded model still reads it.

A claim is an ``flock``, which lasts as long as its own descriptor. SQLite's POSIX locks would not
do: a process loses all of those when any of its code closes the file, as ``shutil.copy`` does.
Where there is no ``flock``, no writer gets a claim, and so each save makes a new file.
"""

import errno
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


def claim_to_read(path: Path) -> BinaryIO:
    """Wait until nobody is changing the file. Nobody will until the result is closed."""
    file = path.open("rb")
    if sys.platform != "win32":
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_SH)
    return file


@contextmanager
def claim_to_write(path: Path) -> Iterator[bool]:
    """Keep readers waiting, and yield True; or False if it cannot be changed in place now."""
    with ExitStack() as stack:
        claimed = False
        if sys.platform != "win32":
            with suppress(OSError):
                file = stack.enter_context(path.open("r+b"))
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # Closing alone would leave the claim to any process that was forked meanwhile.
                stack.callback(fcntl.flock, file, fcntl.LOCK_UN)
                # On an SMB mount the claim shuts out every other descriptor, and so SQLite's too.
                with path.open("rb") as other:
                    other.read(1)
                claimed = True
        yield claimed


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
