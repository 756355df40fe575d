"""From a file of any version to the record of the present one. Nothing else knows the old ones."""

import json

from skcl._core import Record
from skcl.persistence._files import ModelFile
from skcl.persistence._from_version_1 import from_version_1
from skcl.persistence._from_version_2 import from_version_2
from skcl.persistence._from_version_3 import Arrays, from_version_3
from skcl.persistence._old_files import OldFile


def migrated(file: ModelFile, made: Arrays) -> Record:
    """Return the record. It may name arrays that are not in the file, which go into `made`."""
    record = json.loads(file.header["model"])
    if isinstance(file, OldFile):
        if file.version == 1:
            from_version_1(record, file.arrays, file.header["sha256"][:16])
        from_version_2(record, file)
    if file.version <= 3:
        from_version_3(record, file, made)
    return record
