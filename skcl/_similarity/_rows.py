"""The rows that a head has learned, with their features."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from skcl._compute import full_precision, resolve_device, to_tensor
from skcl._core import (
    SAME_COSINE,
    check_integer,
    check_labels,
    spans,
    to_numpy,
    unit_rows,
)
from skcl._holdout import has_tags
from skcl._images import Reading
from skcl._store import Features, Head, Store
from skcl.rail import RAILDual, adapter_of, dual_on_rows_of, final_columns, left_out_fit, scaling_of
from skcl.runtime import JUDGE_ALPHA, JUDGE_GAMMA, KnownRows, LeftOutFit, group_numbers

PAIRS_AT_ONCE = 1 << 23
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class NearestExamples:
    """The learned rows that are most like each of some others, the nearest first.

    Attributes
    ----------
    ids, labels : ndarray of shape (n_samples, k)
        Of the learned rows.
    similarity : ndarray of shape (n_samples, k)
        The cosine between the features.
    paths : ndarray of shape (n_samples, k)
        Where their images were last seen, or None.
    """

    ids: np.ndarray
    labels: np.ndarray
    similarity: np.ndarray
    paths: np.ndarray
    reading: Reading = field(default_factory=Reading)  # for a display of the images

    def __repr__(self) -> str:
        n_samples, k = self.ids.shape
        return f"<NearestExamples: the {k} nearest learned rows for each of {n_samples}>"


def has_rows(head: object) -> bool:
    """Say whether `head` has learned some rows, and has the features of them all."""
    return isinstance(head, Head) and head.keeps_rows() and len(head.learned_rows()) > 0


@dataclass(frozen=True, eq=False)
class LearnedRows:
    head: Any
    rows: Store
    device: torch.device

    @classmethod
    def of(cls, head: object, purpose: str) -> Self:
        """Refuse a head that lacks the rows which `purpose` needs."""
        if not isinstance(head, Head):
            raise ValueError(
                f"{purpose} needs the rows that the model learned, and a {type(head).__name__} "
                "keeps none. RAILDual (--method dual or auto) does."
            )
        head.require_rows(purpose)
        return cls(head, head.learned_rows(), resolve_device(adapter_of(head).device))

    @cached_property
    def ids(self) -> np.ndarray:
        return np.array(self.rows.column("id"), dtype=object)

    @cached_property
    def labels(self) -> np.ndarray:
        labels = check_labels(self.rows.column("label"))
        return labels if has_tags(self.head) else labels.astype(self.head.classes_.dtype)

    @cached_property
    def paths(self) -> np.ndarray:
        """Where each row's image was last seen, or None."""
        paths = np.array(self.rows.column("path"), dtype=object)
        paths[self.rows.column("replaced")] = None
        return paths

    @cached_property
    def confirmed(self) -> set[str]:
        """The ids of the rows whose labels a person has checked."""
        return {row.id for row in self.rows.having("confirmed", [True])}

    @cached_property
    def X(self) -> Features:
        """The features, of shape (n_rows, n_features)."""
        return Features(self.rows.blocks, self.head.n_features_in_)

    def unit_rows(self, index: slice | np.ndarray) -> Tensor:
        """Return the final features of some rows, by whose cosines they are compared."""
        return unit_rows(to_tensor(self.X[index][:, final_columns(self.head)], self.device))

    def dual(self, alpha: float, gamma: float, balance: float = 0, *, rough: bool) -> RAILDual:
        """Fit a dual of other settings on the same rows, each counting once."""
        model = RAILDual(
            alpha=alpha, gamma=gamma, balance=balance, n_landmarks="auto", device=str(self.device)
        )
        return dual_on_rows_of(self.head, self.rows, model, rough)

    @cached_property
    def groups(self) -> Tensor:
        return to_tensor(group_numbers(self.rows), self.device, torch.int64)

    def as_known(self) -> KnownRows:
        scaling, n_features = scaling_of(self.head), self.head.n_features_in_
        return KnownRows.of(self.rows, n_features, scaling, has_tags(self.head), self.judges_fit)

    def judges_fit(self, rows: Store) -> LeftOutFit:
        """Fit the ridge that familiarity rests on to some of the rows."""
        return left_out_fit(replace(self, rows=rows).dual(JUDGE_ALPHA, JUDGE_GAMMA, rough=False))

    def nearest(self, x: Tensor, k: int, others_only: bool = False) -> tuple[Tensor, Tensor]:
        """Return the cosines and the numbers of the `k` rows that are most like each of `x`.

        Both are (len(x), k), the nearest first. With `others_only`, a copy has the cosine -1.
        """
        x = unit_rows(x[:, final_columns(self.head)].double())
        all_cosines, all_numbers = [], []
        for queries in spans(len(x), PAIRS_AT_ONCE // _ROWS_AT_ONCE):
            best = x[queries, :0]
            numbers = best.long()
            for span in spans(len(self.X), _ROWS_AT_ONCE):
                cosines = torch.mm(x[queries], self.unit_rows(span).T).clamp_(-1, 1)
                if others_only:
                    cosines.masked_fill_(cosines >= SAME_COSINE, -1)
                top = cosines.topk(min(k, cosines.shape[1]))
                best, places = torch.cat([best, top.values], dim=1).topk(min(k, span.stop))
                numbers = torch.cat([numbers, top.indices + span.start], dim=1).gather(1, places)
            all_cosines.append(best)
            all_numbers.append(numbers)
        return torch.cat(all_cosines), torch.cat(all_numbers)

    @full_precision()
    def best_cosines(self, features: np.ndarray) -> Tensor:
        """Return the cosine between each of `features` and its nearest row, on the CPU."""
        cosines, _ = self.nearest(to_tensor(features, self.device), 1)
        return cosines[:, 0].cpu()

    def examples_like(self, features: np.ndarray, k: int) -> NearestExamples:
        """Return the `k` rows that are most like each of `features`."""
        if check_integer("k", k) > len(self.ids):
            raise ValueError(f"k={k}, but the model holds only {len(self.ids)} rows.")
        with full_precision():
            cosines, index = map(to_numpy, self.nearest(to_tensor(features, self.device), k))
        return NearestExamples(self.ids[index], self.labels[index], cosines, self.paths[index])
