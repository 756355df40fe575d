"""Answering with tags, with or without a holdout."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from sklearn.utils import Tags

from skcl._compute import check_weights, class_scores
from skcl._core import Data, Label, all_known_are_right, cells_of, check_tags
from skcl._holdout._classifier import CalibratedClassifier, rules_of, verdicts_of
from skcl._holdout._fit import Chunks
from skcl._holdout._holdout import Holdout
from skcl._holdout._tag_fit import TagFit, tags_beyond
from skcl.runtime import TagCalibration, TagRules


class TagClassifier(CalibratedClassifier):
    """Its ``classes_`` are tags, and a row gets any number of them."""

    _fit_type = TagFit

    @abstractmethod
    def _own_calibration(self) -> TagCalibration: ...

    def _checked_labels(self, y: Data, n_rows: int) -> list[Label]:
        tags = self.classes_.tolist()
        return [*check_tags(y, n_rows, tags).labels_among(tags)]

    def _unknown_among(self, labels: Sequence[Label]) -> list[Label]:
        return tags_beyond(self.classes_.tolist(), labels)

    def _require_can_be_missed(self, label: Label) -> None:
        if not self._own_calibration().slopes[self.classes_.tolist().index(label)]:
            raise ValueError(f"{label!r} is not learned yet. It needs images with it and without.")

    def _own_rules(self) -> TagRules:
        return TagRules(self._own_calibration(), self._own_calibration())

    def _new_fit(self, chunks: Chunks, holdout: Holdout) -> TagFit:
        tags = self.classes_.tolist()
        return TagFit.of(holdout, chunks, self._geometry(), tags, self._own_calibration())

    @property
    def thresholds_(self) -> np.ndarray:
        """The probability from which `predict` gives each tag."""
        return rules_of(self).calibration.thresholds

    def decision_function(self, X: Data) -> np.ndarray:
        """Return the ridge's score of each tag, which is near 1 if it is present and near 0 if not.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Features.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_tags)
            Columns follow ``classes_``.
        """
        return class_scores(self, X)

    def predict(self, X: Data) -> np.ndarray:
        """Return the tags whose probabilities reach ``thresholds_``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Features.

        Returns
        -------
        y : ndarray of shape (n_samples, n_tags)
            1 or 0. Columns follow ``classes_``.
        """
        return verdicts_of(self, X).columns

    def predict_proba(self, X: Data) -> np.ndarray:
        """Return each tag's calibrated probability. A row's need not add up to one.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Features.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_tags)
            Columns follow ``classes_``.
        """
        return super().predict_proba(X)

    def score(self, X: Data, y: Data, sample_weight: Data | None = None) -> float:
        """Return the share of rows in which every tag that is known is right.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Features.
        y : array-like or data frame of shape (n_samples, n_tags)
            As `fit` takes it. A tag that the model lacks is missed.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each row.

        Returns
        -------
        accuracy : float
            Rows of which nothing is known do not count.
        """
        answers = self.predict(X)
        labels = self._checked_labels(y, len(answers))
        others = self._unknown_among(labels)
        cells = cells_of(labels, [*self.classes_.tolist(), *others])
        right = all_known_are_right(cells, np.pad(answers, [(0, 0), (0, len(others))]))
        weights = check_weights(sample_weight, len(right)) * ~np.isnan(cells).all(axis=1)
        if not weights.any():
            raise ValueError("No row that has weight has a tag that is known.")
        return float(np.average(right, weights=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output, tags.target_tags.multi_output = False, True
        tags.classifier_tags.multi_class, tags.classifier_tags.multi_label = False, True
        return tags


def has_tags(model: object) -> bool:
    """Say whether a classifier answers with tags."""
    return isinstance(model, TagClassifier)
