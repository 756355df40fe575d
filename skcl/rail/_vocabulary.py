"""A mapping of label to class embedding: checking it, and not reading it again for every row."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from skcl._compute import Memo
from skcl._core import (
    ByLabel,
    Data,
    Labels,
    check_labels,
    learned_labels,
    some_of,
    to_numpy,
    unit_rows,
)
from skcl.runtime import Fuser, require_width

NO_EMBEDDING = "There is no class embedding for {}. Add it with add_classes first."
_COMPARED_NUMBERS = 1 << 20  # beyond this, comparing them would cost more than predicting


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


def _content(vectors: list[Data]) -> bytes:
    try:
        return b"".join(vectors)  # type: ignore[arg-type]
    except (TypeError, BufferError):  # lists, tensors, or arrays with gaps
        return b"".join(np.asarray(to_numpy(vector)).tobytes() for vector in vectors)


class Vocabulary:
    """A checked mapping, with enough of it to tell whether it has changed."""

    def __init__(self, class_embeddings: ByLabel[Data]) -> None:
        self.labels, matrix = read_vocabulary(class_embeddings)
        self.checksum = zlib.crc32(matrix.data)
        with torch.inference_mode(False):
            self.embeddings = unit_rows(torch.from_numpy(matrix))  # on the CPU
        self.last_fuser = Memo[Fuser]()
        self._keys = list(class_embeddings)
        self._vectors = list(class_embeddings.values())
        self._content = _content(self._vectors) if matrix.size <= _COMPARED_NUMBERS else None

    def has_labels_of(self, class_embeddings: ByLabel[Data]) -> bool:
        return isinstance(class_embeddings, Mapping) and list(class_embeddings) == self._keys

    def is_of(self, class_embeddings: ByLabel[Data]) -> bool:
        """Say whether the mapping still has these labels and vectors."""
        if not self.has_labels_of(class_embeddings):
            return False
        vectors = list(class_embeddings.values())
        try:
            same = vectors == self._vectors  # by identity first, which is quick
        except (ValueError, RuntimeError):  # another array or tensor has no single truth value
            return False
        return same and (self._content is None or _content(vectors) == self._content)

    def require_width(self, parts: Sequence[int] | None, n_features: int) -> None:
        """Refuse rows whose first part cannot be compared with the embeddings."""
        require_width(parts, n_features)
        width = n_features if parts is None else parts[0]
        if width != self.embeddings.shape[1]:
            raise ValueError(
                f"X has {width} features, but the class embeddings have "
                f"{self.embeddings.shape[1]}. Both must come from the same encoder."
            )

    def require_fit(self, adapter: Any) -> None:
        """Refuse a trained adapter that has other labels, or rows of another width."""
        self.labels.encode(learned_labels(adapter), NO_EMBEDDING)
        self.require_width(adapter.parts, adapter.n_features_in_)
