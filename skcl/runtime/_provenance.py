"""Which images adapted an encoder, noted in each folder that has its weights or its output.

Such a folder, a conversion or a part of a cache, keeps something of those images. The note lets
forgetting find it, even if the model that made it was never saved.
"""

import json
import shutil
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from skcl._core import FilePath, write_whole

_NOTE = "adapted.json"


@dataclass(frozen=True)
class Provenance:
    name: str  # a hash of the adapted weights
    trained_on: frozenset[str]  # digests

    def note_in(self, folder: Path) -> None:
        """Write the note. That must come before anything else is put into `folder`."""
        if not (folder / _NOTE).exists():
            write_whole(folder / _NOTE, json.dumps([self.name, sorted(self.trained_on)]).encode())


def _is_unwanted(note: Path, must_go: Callable[[Provenance], bool]) -> bool:
    try:
        name, digests = json.loads(note.read_bytes())
    except FileNotFoundError:  # another process has just deleted it
        return False
    except (ValueError, TypeError):  # whatever it said, the folder can be made again
        return True
    return must_go(Provenance(name, frozenset(digests)))


def delete_adapted(roots: Iterable[FilePath], must_go: Callable[[Provenance], bool]) -> None:
    """Delete the folders in `roots` that come from an adapted part which `must_go`."""
    for root in roots:
        for note in list(Path(root).glob(f"{'[0-9a-f]' * 32}*/{_NOTE}")):
            try:
                if _is_unwanted(note, must_go):
                    shutil.rmtree(note.parent)
            except OSError as error:
                warnings.warn(
                    f"Cannot delete {note.parent}, which comes from an adapted part that is gone: "
                    f"{error.strerror}. Have its owner delete that folder, which is safe.",
                    stacklevel=1,
                )
