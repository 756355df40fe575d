"""A model's state as the runtime answers with it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skcl._holdout import rules_of, verdicts_of
from skcl._images import Picture
from skcl._similarity import LearnedRows, has_rows
from skcl.classifier._state import ModelState
from skcl.runtime import Answerer, Embedded, KnownRows, PatchJudge, Rules, Verdicts


class InMemory(Answerer):
    def __init__(self, state: ModelState) -> None:
        self._state = state
        self.classes = state.classes

    def embedded(
        self, pictures: Sequence[Picture], with_patches: bool, to_learn: bool = False
    ) -> Embedded:
        output = self._state.features(pictures, with_patches, to_answer=not to_learn)
        if with_patches:
            return Embedded.split(pictures, output, self._state.head.n_features_in_)
        return Embedded([picture.path for picture in pictures], output)

    def rules(self) -> Rules:
        return rules_of(self._state.head)

    def verdicts(self, features: Any) -> Verdicts:
        return verdicts_of(self._state.head, features)

    def known_rows(self) -> KnownRows | None:
        head = self._state.head
        return LearnedRows.of(head, "Familiarity").as_known() if has_rows(head) else None

    def patch_judge(self) -> PatchJudge | None:
        patches, head = self._state.patches, self._state.head
        return patches.judge(LearnedRows.of(head, "Familiarity")) if patches.of_image else None

    def holdout_features(self) -> np.ndarray | None:
        holdout = self._state.holdout
        return None if holdout is None else np.asarray(holdout.inputs.value)

    def have_only_names(self) -> np.ndarray:
        return (self._state.head.class_count_ == 0) & self._state.has_vocabulary
