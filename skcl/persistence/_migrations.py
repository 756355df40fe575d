"""From a file of any version to the record of the present one. Nothing else knows the old ones."""

import json

from skcl._core import Record
from skcl.persistence._files import ModelFile
from skcl.persistence._from_version_1 import from_version_1
from skcl.persistence._from_version_2 import from_version_2
from skcl.persistence._from_version_3 import from_version_3
from skcl.persistence._new_arrays import Arrays


def migrated(file: ModelFile, arrays: Arrays) -> Record:
    """Return the record. It may name new `arrays`, which are not in the file."""
    record = json.loads(file.header["model"])
    if file.version <= 1:
        from_version_1(record, arrays, file.header["sha256"][:16])
    if file.version <= 2:
        from_version_2(record, arrays)
    if file.version <= 3:
        from_version_3(record, arrays)
    return record
