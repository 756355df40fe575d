"""Opening a model only to answer with it, which takes neither torch nor scikit-learn."""

import json
from typing import Any

from skcl._core import FilePath
from skcl._store import Store
from skcl.persistence._caches import cache_to_use
from skcl.persistence._files import FORMAT_VERSION
from skcl.persistence._saving import open_file
from skcl.persistence._values import ValueReader
from skcl.runtime import LeftOutFit, SavedModel


def load_for_answers(
    path: FilePath, unknown: bool = False, device: str = "auto"
) -> SavedModel | None:
    """Return None if answering needs the estimators, or with `unknown` the familiarity does."""
    file = open_file(path)
    reader: Any = ValueReader(file.__getitem__, str(file.path), "cpu", file)

    def fit_many(rows: Store) -> LeftOutFit:
        from skcl._similarity import LearnedRows
        from skcl.classifier import head_of
        from skcl.persistence._models import read_model

        return LearnedRows.of(head_of(read_model(file, device)), "Familiarity").judges_fit(rows)

    def read() -> SavedModel | None:
        record = json.loads(file.header["model"])
        model = SavedModel.read(record, reader, unknown, fit_many)
        if model is not None:
            file.read_whole_if_due()
            model.cache_dir = cache_to_use(model.cache_dir, file.path, record["nearby_caches"])
        return model

    model = reader.checked(read) if file.version == FORMAT_VERSION else None
    if model is None:
        file.close()
    return model
