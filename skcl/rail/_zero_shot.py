"""A vocabulary of class embeddings, and the fusion of its scores with an adapter's."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from skcl._core import ByLabel, Data, Labels, check_labels, some_of, to_numpy
from skcl._linalg import unit_rows

NO_EMBEDDING = "There is no class embedding for {}. Add it with add_classes first."


def vocabulary_labels(class_embeddings: ByLabel[Data]) -> Labels:
    """Return the sorted labels of a mapping of label to vector."""
    if not isinstance(class_embeddings, Mapping):
        raise ValueError(
            "class_embeddings must map each label to a vector, as an embedder's embed_classes "
            f"returns; got {type(class_embeddings).__name__}."
        )
    return Labels(np.sort(check_labels(list(class_embeddings), "class_embeddings")))


def read_vocabulary(class_embeddings: ByLabel[Data]) -> tuple[Labels, np.ndarray]:
    """Check a mapping of label to vector. Returns the sorted labels, and their vectors as rows."""
    labels = vocabulary_labels(class_embeddings)
    if len(labels) == 0:
        raise ValueError("The vocabulary is empty. Call add_classes first.")
    vectors = [np.asarray(to_numpy(class_embeddings[v]), float) for v in labels.values.tolist()]
    shapes = {vector.shape for vector in vectors}
    if len(shapes) > 1 or vectors[0].ndim != 1:
        raise ValueError(f"Class embeddings must be vectors of one length; got {some_of(shapes)}.")
    matrix = np.stack(vectors)
    bad = labels.values[~(np.isfinite(matrix).all(axis=1) & matrix.any(axis=1))]
    if len(bad):
        raise ValueError(f"The class embedding of {some_of(bad.tolist())} is zero or not finite.")
    return labels, matrix


def decoded_labels(class_embeddings: ByLabel[Data], y: np.ndarray) -> np.ndarray:
    """Undo the numbering of a ``LabelEncoder`` that has seen the whole vocabulary."""
    labels = vocabulary_labels(class_embeddings).values
    encoded = y.dtype.kind in "iu" and np.array_equal(np.unique(y), np.arange(len(labels)))
    return labels[y] if encoded else y


def check_vocabulary(
    class_embeddings: ByLabel[Data], n_features: int | None, *labels: np.ndarray
) -> None:
    """Refuse a vocabulary that lacks any of `labels`, or that has another width."""
    vocabulary, vectors = read_vocabulary(class_embeddings)
    for some in labels:
        vocabulary.encode(some, NO_EMBEDDING)
    if n_features not in (None, vectors.shape[1]):
        raise ValueError(
            f"X has {n_features} features, but the class embeddings have {vectors.shape[1]}. "
            "Both must come from the same encoder."
        )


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
    rule: str  # names all of the above, for the calibration

    def __call__(
        self, x: Tensor, scores: Tensor | None, counts: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the fused scores of `x`, and which rows the gate left to zero-shot.

        `counts` replaces the adapter's own with one row of them for each of `x`.
        """
        zero_shot = torch.softmax(self.logit_scale * unit_rows(x.double()) @ self.embeddings.T, 1)
        if scores is None:
            return zero_shot, torch.ones_like(zero_shot[:, 0], dtype=torch.bool)
        counts = (self.counts[None] if counts is None else counts)[:, self.columns]
        scores = scores[:, self.columns].double() * (counts > 0)
        if self.targets == "embeddings":
            # Ridge is linear in its targets, so regressing on Y E gives the one-hot scores times E.
            known = self.embeddings[self.learned]
            logits = self.logit_scale * unit_rows(scores @ known) @ known.T
            scores = torch.softmax(logits.masked_fill(counts == 0, -1e30), 1)
        counts, scores = self._spread(counts), self._spread(scores)
        gated = counts.expand_as(scores).gather(1, zero_shot.argmax(dim=1, keepdim=True)) == 0
        weight = self._weights(counts)
        fused = (1 - weight) * zero_shot + weight * scores
        return torch.where(gated, zero_shot, fused), gated[:, 0]

    def _spread(self, values: Tensor) -> Tensor:
        """Give each learned label's column its place in the vocabulary, with zeros between."""
        zeros = values.new_zeros((values.shape[0], len(self.embeddings)))
        return zeros.index_copy(1, self.learned, values)

    def _weights(self, counts: Tensor) -> Tensor | float:
        if isinstance(self.adapter_weight, float):
            return self.adapter_weight
        return torch.where(counts > 0, 0.8 - 0.2 / counts.clamp_min(1), 0.8)
