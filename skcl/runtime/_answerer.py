"""The one way from images to answers, whether a model is in memory or read straight from a file."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from skcl._core import Label, Record, evenly, spans
from skcl._images import Picture
from skcl.runtime._answers import Answers, add_familiarity, class_answers, tag_answers
from skcl.runtime._drift import Drift, drift_of
from skcl.runtime._familiarity import TooFewRows, judge_of
from skcl.runtime._known_rows import KnownRows
from skcl.runtime._patches import PatchJudge
from skcl.runtime._rules import Rules, TagRules, Verdicts

_IMAGES_AT_ONCE = 8192
_WITH_PATCHES_AT_ONCE = 512
_JUDGED_FOR_DRIFT = 2048
_FEWEST_IMAGES = 20  # of fewer, a check for drift could show little
_MOST_ROWS_AN_IMAGE = 1000  # with more, it would cost more than embedding the images


@dataclass(frozen=True)
class Embedded:
    """Images of which the model has made the features already."""

    paths: Sequence[str | None]
    features: Any  # (n_images, n_features)
    patches: np.ndarray | None = None  # (n_images, n_patches * width)

    def __getitem__(self, span: slice) -> "Embedded":
        patches = None if self.patches is None else self.patches[span]
        return Embedded(self.paths[span], self.features[span], patches)

    @classmethod
    def split(cls, pictures: Sequence[Picture], output: np.ndarray, n_features: int) -> "Embedded":
        """Take the output of an encoder that may give patches after its features."""
        features, patches = np.split(output, [n_features], axis=1)
        return cls([one.path for one in pictures], features, patches if patches.size else None)


class Answerer(ABC):
    """A model that has classes."""

    classes: list[Label]

    @abstractmethod
    def embedded(self, pictures: Sequence[Picture], with_patches: bool) -> Embedded: ...

    @abstractmethod
    def rules(self) -> Rules: ...

    @abstractmethod
    def verdicts(self, features: Any) -> Verdicts: ...

    @abstractmethod
    def known_rows(self) -> KnownRows | None:
        """Return the learned rows, if there are any and the model has the features of them all."""

    @abstractmethod
    def patch_judge(self) -> PatchJudge | None: ...

    @abstractmethod
    def holdout_features(self) -> np.ndarray | None: ...

    @abstractmethod
    def have_only_names(self) -> np.ndarray:
        """Say for each class whether it is predicted from its name alone."""

    def needs_patches(self, unknown: float | None) -> bool:
        """Say whether an answer takes the image's patches besides its features."""
        is_judged = unknown is not None or len(self.classes) == 1
        return is_judged and self.patch_judge() is not None

    def in_batches(self, pictures: Sequence[Picture], with_patches: bool) -> Iterator[Embedded]:
        size = _WITH_PATCHES_AT_ONCE if with_patches else _IMAGES_AT_ONCE
        return (self.embedded(pictures[span], with_patches) for span in spans(len(pictures), size))

    def _required_rows(self) -> KnownRows:
        known = self.known_rows()
        if known is None:
            raise TooFewRows("Familiarity needs the rows that the model learned.")
        return known

    def familiarity(self, images: Embedded) -> np.ndarray:
        """Judge an image that is taken for good by its patches, and any other by its features."""
        features = np.asarray(images.features)
        judge = None if images.patches is None else self.patch_judge()
        if judge is None or images.patches is None:
            return judge_of(self._required_rows()).familiarity(features)
        by_patches = judge.familiarity(features, images.patches)
        if len(self.classes) == 1:
            return by_patches
        likeliest = self.verdicts(features).probabilities.argmax(axis=1)
        by_features = judge_of(self._required_rows()).familiarity(features)
        return np.where(likeliest == self.classes.index(judge.label), by_patches, by_features)

    def _judged_for_drift(self, features: np.ndarray | None) -> np.ndarray:
        """Return a sample of the rows, without those that are answered from a name alone."""
        if features is None:
            return np.empty(0)
        features = evenly(features, _JUDGED_FOR_DRIFT)
        by_name = self.have_only_names()
        if len(features) and by_name.any():
            return features[~by_name[self.verdicts(features).columns]]
        return features

    def drift(self, features: np.ndarray) -> Drift:
        judge = judge_of(self._required_rows().bounded())
        return drift_of(judge, *map(self._judged_for_drift, (features, self.holdout_features())))

    def drift_if_cheap(self, features: Any, n_images: int) -> Drift | None:
        """As `drift`, for the features of some of `n_images`, if that can and should run."""
        known = self.known_rows() if n_images >= _FEWEST_IMAGES else None
        if known is not None and len(known.rows) <= _MOST_ROWS_AN_IMAGE * n_images:
            with suppress(TooFewRows):
                return self.drift(np.asarray(features))
        return None

    def _confidence_in_one_class(self, images: Embedded) -> Sequence[float | None]:
        """Its probability is always 1, which says nothing of the image. Familiarity does."""
        with suppress(TooFewRows):
            return self.familiarity(images).tolist()
        return [None] * len(images.paths)

    def records(self, images: Embedded, top_k: int, unknown: float | None) -> list[Record]:
        rules = self.rules()
        verdicts = self.verdicts(images.features)
        shares = [] if unknown is None else self.familiarity(images).tolist()
        if isinstance(rules, TagRules):
            guesses = tag_answers(self.classes, verdicts, rules.calibration.thresholds)
        else:
            guesses = class_answers(self.classes, verdicts, top_k)
            if len(self.classes) == 1:
                confidences = shares or self._confidence_in_one_class(images)
                for guess, confidence in zip(guesses, confidences, strict=True):
                    guess["confidence"] = guess["top"][0]["confidence"] = confidence
        sure = [None] * len(guesses) if verdicts.sure is None else verdicts.sure.tolist()
        answers = [
            {"path": path, **guess, "sure": is_sure}
            for path, guess, is_sure in zip(images.paths, guesses, sure, strict=True)
        ]
        if unknown is not None:
            add_familiarity(answers, shares, unknown)
        return answers

    def check_top_k(self, top_k: int) -> None:
        if isinstance(self.rules(), TagRules) and top_k > 1:
            raise ValueError("--top-k is for classes. Every tag's probability is given anyway.")

    def answers(
        self, batches: Iterable[Embedded], n_images: int, top_k: int, unknown: float | None
    ) -> Answers:
        """Answer for `n_images` that come in `batches`, and check them for drift."""
        answers = Answers()
        sample = []
        step = 1 + n_images // _IMAGES_AT_ONCE
        for batch in batches:
            sample.append(np.array(batch.features[-len(answers) % step :: step]))
            answers += self.records(batch, top_k, unknown)
        answers.drift = self.drift_if_cheap(np.concatenate(sample), n_images)
        return answers

    def answer(self, pictures: Sequence[Picture], top_k: int, unknown: float | None) -> Answers:
        self.check_top_k(top_k)
        batches = self.in_batches(pictures, self.needs_patches(unknown))
        return self.answers(batches, len(pictures), top_k, unknown)
