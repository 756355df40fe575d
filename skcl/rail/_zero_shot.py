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
    adapter_weight: float
    logit_scale: float
    targets: str
    rule: str  # names all of the above, for the calibration

    def __call__(self, x: Tensor, scores: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the fused scores of `x`, and which rows the gate left to zero-shot."""
        zero_shot = torch.softmax(self.logit_scale * unit_rows(x.double()) @ self.embeddings.T, 1)
        gated = ~torch.isin(zero_shot.argmax(dim=1), self.learned)
        if scores is None:
            return zero_shot, gated
        scores = scores[:, self.columns].double()
        if self.targets == "embeddings":
            # Ridge is linear in its targets, so regressing on Y E gives the one-hot scores times E.
            known = self.embeddings[self.learned]
            scores = torch.softmax(self.logit_scale * unit_rows(scores @ known) @ known.T, 1)
        fused = (1 - self.adapter_weight) * zero_shot
        fused.index_add_(1, self.learned, scores, alpha=self.adapter_weight)
        return torch.where(gated[:, None], zero_shot, fused), gated
