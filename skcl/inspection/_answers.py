"""A model's answers for images, as ``skcl predict`` and the server give them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from skcl._core import Data, Record
from skcl._holdout import probabilities_and_sure
from skcl.inspection._familiarity import TooFewRows, familiarity_in
from skcl.inspection._holdings import Holdings
from skcl.inspection._neighbours import nearest_in
from skcl.pipeline import capabilities_of, classifier_of


def _familiarity_if_known(model: BaseEstimator, features: Data) -> Sequence[float | None]:
    able, rows = capabilities_of(model), np.asarray(features)
    if able.keeps_every_row and len(able.rows):
        with suppress(TooFewRows):
            return familiarity_in(Holdings.of(model, "Familiarity"), rows).tolist()
    return [None] * len(rows)


@dataclass(frozen=True)
class Question:
    """What is asked about each image."""

    top_k: int = 1
    explain: int | None = None  # how many of the nearest learned images
    unknown: float | None = None  # the familiarity below which there is no label

    def rows_of(self, model: BaseEstimator) -> Holdings | None:
        """Return the model's rows if they are needed, or refuse a model that lacks them."""
        option = "--explain" if self.explain else None if self.unknown is None else "--unknown"
        return None if option is None else Holdings.of(model, option)

    def answers(
        self, model: BaseEstimator, paths: Sequence[str | None], features: Data
    ) -> list[Record]:
        """Answer for the images at `paths`, of which the model has made `features`."""
        classifier, held, answers = classifier_of(model), self.rows_of(model), list[Record]()
        classes = classifier.classes_.tolist()
        probabilities, sure = probabilities_and_sure(classifier, features)
        for at, (path, row) in enumerate(zip(paths, probabilities, strict=True)):
            best = (-row).argsort(kind="stable")[: self.top_k]
            top = [{"label": classes[i], "confidence": float(row[i])} for i in best]
            is_sure = None if sure is None else bool(sure[at])
            answers.append({"path": path, **top[0], "top": top, "sure": is_sure})
        if len(classes) == 1:  # its probability is always 1, which says nothing of the image
            for answer, share in zip(answers, _familiarity_if_known(model, features), strict=True):
                answer["confidence"] = answer["top"][0]["confidence"] = share
        if held is not None and self.unknown is not None:
            shares = familiarity_in(held, np.asarray(features)).tolist()
            for answer, share in zip(answers, shares, strict=True):
                answer["familiarity"] = share
                if share < self.unknown:
                    answer.update(label=None, confidence=None, sure=None if sure is None else False)
        if held is not None and self.explain:
            found = nearest_in(held, np.asarray(features), min(self.explain, len(held.ids)))
            columns = (c.tolist() for c in (found.ids, found.paths, found.labels, found.similarity))
            for answer, *examples in zip(answers, *columns, strict=True):
                keys = "id", "path", "label", "similarity"
                answer["nearest"] = [
                    dict(zip(keys, example, strict=True)) for example in zip(*examples, strict=True)
                ]
        return answers
