"""Zero-shot scores, and their fusion with an adapter's."""

from dataclasses import dataclass

import torch
from torch import Tensor

from skcl._compute import Answers
from skcl._linalg import products, unit_rows

# Of gate="both": the logits that a unit of the adapter's score is worth, and the score at which it
# says nothing, which is lower for a class of few rows. Chosen on splits of training rows.
_EVIDENCE, _NEUTRAL, _FEW_ROWS = 4.0, 0.45, 0.2


@dataclass(frozen=True)
class Fuser:
    """The gate and the weighted sum, on one device."""

    embeddings: Tensor  # unit rows, one for each label of the vocabulary
    learned: Tensor  # the vocabulary's index of each learned label
    columns: Tensor  # the adapter's column of each learned label
    counts: Tensor  # the total weight of each of the adapter's columns
    adapter_weight: float | str
    logit_scale: float
    targets: str
    gate: str
    rule: str  # names all of the above, for the calibration

    def _logits(self, x: Tensor) -> Tensor:
        final = x[:, : self.embeddings.shape[1]]  # any further parts are for the adapter
        return products(self.logit_scale * unit_rows(final.double()), self.embeddings)

    def __call__(self, x: Tensor, scores: Tensor | None, counts: Tensor | None = None) -> Answers:
        """Return the fused scores of `x`, and which rows the gate left to zero-shot.

        `counts` replaces the adapter's own with one row of them for each of `x`.
        """
        logits = self._logits(x)
        zero_shot = judged = torch.softmax(logits, 1)
        if scores is None:
            return Answers(zero_shot, gated=torch.ones_like(zero_shot[:, 0], dtype=torch.bool))
        counts = (self.counts[None] if counts is None else counts)[:, self.columns]
        scores = scores[:, self.columns].double() * (counts > 0)
        if self.gate == "both":
            support = scores.clamp(0, 1) - _NEUTRAL + _FEW_ROWS / counts.clamp_min(1)
            judged = torch.softmax(logits + self._spread(_EVIDENCE * support * (counts > 0)), 1)
        if self.targets == "embeddings":
            # Ridge is linear in its targets, so regressing on Y E gives the one-hot scores times E.
            known = self.embeddings[self.learned]
            logits = self.logit_scale * unit_rows(scores @ known) @ known.T
            scores = torch.softmax(logits.masked_fill(counts == 0, -1e30), 1)
        counts, scores = self._spread(counts), self._spread(scores)
        gated = counts.expand_as(scores).gather(1, judged.argmax(dim=1, keepdim=True)) == 0
        weight = self._weights(counts)
        fused = (1 - weight) * zero_shot + weight * scores
        return Answers(torch.where(gated, judged, fused), gated=gated[:, 0])

    def _spread(self, values: Tensor) -> Tensor:
        """Give each learned label's column its place in the vocabulary, with zeros between."""
        zeros = values.new_zeros((values.shape[0], len(self.embeddings)))
        return zeros.index_copy(1, self.learned, values)

    def _weights(self, counts: Tensor) -> Tensor | float:
        if isinstance(self.adapter_weight, float):
            return self.adapter_weight
        return torch.where(counts > 0, 0.8 - 0.2 / counts.clamp_min(1), 0.8)
