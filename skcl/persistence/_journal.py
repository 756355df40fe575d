"""Mending a file whose writer was killed while it changed the file in place.

SQLite applies ``NAME-journal`` to whichever file is called NAME, which destroys a model that has
been moved or copied there since. So a file that is whole is left alone: it is another model, or the
same one from just before or after the change. For any other, the journal is applied to a copy,
which takes the file's place only if that has made it whole.
"""

import shutil
from contextlib import closing, suppress
from pathlib import Path

from skcl.persistence._atomic import replace_file, writing
from skcl.persistence._database import Database, is_database, journal_of, roll_back
from skcl.persistence._files import Damaged, ModelFileError


def _check(path: Path) -> None:
    with closing(Database(path)) as file:
        file.check_all()


def _is_damaged(path: Path) -> bool:
    """A file of another format does not count, as the journal cannot be its own."""
    try:
        _check(path)
    except ModelFileError as error:
        return isinstance(error, Damaged) and is_database(path)
    return False


def _mend(path: Path) -> None:
    """Raise `ModelFileError` if the journal does not make `path` whole."""

    def write_mended(copy: Path) -> None:
        shutil.copyfile(path, copy)
        shutil.copyfile(journal_of(path), journal_of(copy))
        roll_back(copy)
        _check(copy)

    replace_file(path, write_mended)


def settle_journal(path: Path) -> None:
    """Make `path` whole and delete its journal. If that is another file's, change neither."""
    journal = journal_of(path)
    try:
        with writing(path), suppress(ModelFileError):
            if journal.exists() and _is_damaged(path):
                _mend(path)
            journal.unlink(missing_ok=True)
    except OSError as error:
        if _is_damaged(path):
            raise OSError(
                f"A writer of {path} was killed, and the file cannot be mended: {error} Open it "
                f"once where it can be written, with {journal.name} beside it."
            ) from error
