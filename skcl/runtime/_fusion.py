"""Zero-shot scores, and their fusion with an adapter's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from skcl._core import Array, Label, as_float64, like, namespace, softmax, unit_rows
from skcl.runtime._probabilities import Scored

# Of gate="both": the logits that a unit of the adapter's score is worth, and the score at which it
# says nothing, which is lower for a class of few rows. Chosen on splits of training rows.
_EVIDENCE = 4.0
_NEUTRAL = 0.45
_FEW_ROWS = 0.2


def columns_for(vocabulary: Sequence[Label], classes: Sequence[Label]) -> np.ndarray:
    """Return the column of each label among an adapter's `classes`, or else one past the last."""
    column_of = {label: column for column, label in enumerate(classes)}
    return np.array([column_of.get(label, len(classes)) for label in vocabulary])


@dataclass(frozen=True)
class Fuser:
    """The gate and the weighted sum. Its arrays are of the same kind as the rows."""

    embeddings: Array  # unit rows, one for each label of the vocabulary
    columns: Array  # of `columns_for`
    counts: Array  # the total weight of each of the adapter's columns
    adapter_weight: float | str
    logit_scale: float
    targets: str
    gate: str
    rule: str = ""  # names all of the above, for the calibration
    products: Callable[[Array, Array], Array] = np.inner  # ``a @ b.T``

    def _logits(self, x: Array) -> Array:
        return self.products(self.logit_scale * unit_rows(as_float64(x)), self.embeddings)

    def _spread(self, by_column: Array) -> Array:
        """Give each of the adapter's columns its place in the vocabulary, with zeros between."""
        xp = namespace(by_column)
        return xp.concat([by_column, xp.zeros_like(by_column[:, :1])], axis=1)[:, self.columns]

    def __call__(self, x: Array, scores: Array | None, counts: Array | None = None) -> Scored:
        """Return the fused scores of `x`, and which rows the gate left to zero-shot.

        `counts` replaces the adapter's own with one row of them for each of `x`.
        """
        xp = namespace(x)
        logits = self._logits(x[:, : self.embeddings.shape[1]])  # further parts are the adapter's
        zero_shot = judged = softmax(logits)
        if scores is None:
            return Scored(zero_shot, gated=xp.ones_like(zero_shot[:, 0]) > 0)
        counts = self._spread(self.counts[None] if counts is None else counts)
        is_learned = counts > 0
        by_rows = 1 / counts.clip(min=1)
        scores = self._spread(as_float64(scores)) * is_learned
        if self.gate == "both":
            support = scores.clip(0, 1) - _NEUTRAL + _FEW_ROWS * by_rows
            judged = softmax(logits + _EVIDENCE * support * is_learned)
        if self.targets == "embeddings":
            # Ridge is linear in its targets, so regressing on Y E gives the one-hot scores times E.
            predicted = self._logits(scores @ self.embeddings)
            scores = softmax(xp.where(is_learned, predicted, like(-1e30, predicted)))
        is_best = judged.argmax(1)[:, None] == xp.arange(judged.shape[1], device=judged.device)
        gated = (counts * is_best).sum(1) == 0
        weight = self.adapter_weight
        if weight == "auto":
            weight = 0.8 - 0.2 * by_rows * is_learned
        fused = zero_shot + weight * (scores - zero_shot)
        return Scored(xp.where(gated[:, None], judged, fused), gated=gated)
