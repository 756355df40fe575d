"""Mending a file whose writer was killed while it changed the file in place.

SQLite applies ``NAME-journal`` to whichever file is called NAME, which destroys a model that has
been moved or copied there since. So the journal is applied only to a file that is not whole without
it. One that is whole is another model, or the same one from just before or after the change.
"""

from contextlib import closing
from pathlib import Path

from skcl.persistence._atomic import writing
from skcl.persistence._claims import claim_to_read
from skcl.persistence._database import Database, NotADatabase, journal_of, roll_back
from skcl.persistence._files import Damaged, ModelFileError


def _is_half_written(path: Path) -> bool:
    try:
        with closing(Database(path)) as file:
            file.check_all()
    except Damaged:
        return True
    except (ModelFileError, NotADatabase):  # it is of another format, so not the journal's
        return False
    return False


def settle_journal(path: Path) -> None:
    """Leave `path` whole, and without a journal if that can be removed."""
    journal = journal_of(path)
    if not journal.exists():
        return
    claim_to_read(path).close()  # its writer may be alive, and about to finish
    if not journal.exists():
        return
    try:
        with writing(path):
            if journal.exists() and _is_half_written(path):
                roll_back(path)
            journal.unlink(missing_ok=True)
    except OSError as error:
        if _is_half_written(path):
            raise PermissionError(
                f"A writer of {path} was killed, and the file cannot be mended: {error} Open it "
                f"once where it can be written, with {journal.name} beside it."
            ) from error
