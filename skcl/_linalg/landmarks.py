"""Landmarks: the points Z whose kernel values ``K(x, Z)`` are the features of a row."""

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

import torch
from torch import Tensor

from skcl._compute import Frozen
from skcl._core import unit_rows
from skcl._linalg.holdout import sketch
from skcl._linalg.kernels import Kernel

NO_TARGET = -1
_SAME_MARK = 1e-10  # far above rounding, and far below the gaps among a million marks


def marks_of(x: Tensor) -> Tensor:
    """Return a number for each row, by which to know it again whatever its id or label.

    Saved models have these numbers, so the rule must not change.
    """
    length = torch.linalg.vector_norm(x.double(), dim=1)
    return sketch(unit_rows(x))[:, 0] + length.masked_fill(length == 0, 1).log()


def _among(marks: Tensor, others: Tensor) -> Tensor:
    others = others.sort().values
    below, above = (torch.searchsorted(others, marks + side * _SAME_MARK) for side in (-1, 1))
    return above > below


def are_drawn(marks: Tensor, share: float) -> Tensor:
    """Choose about `share` of the rows by their marks. A larger share includes a smaller one."""
    return (64 * marks).remainder(1) < share


@dataclass(frozen=True, eq=False)
class Landmarks(Frozen):
    """Each is the mean of some rows of one class, its *members*."""

    kernel: Kernel
    centres: Tensor  # (n_landmarks, n_features)
    targets: Tensor  # (n_landmarks,), the class that each was chosen for, or NO_TARGET
    masses: Tensor  # (n_landmarks,), the weight of that class which each stood for then
    marks: Tensor  # (n_members,)
    owners: Tensor  # (n_members,), the landmark of each
    n_rows: int  # that the model had when it last chose all of them

    def __len__(self) -> int:
        return len(self.centres)

    def __call__(self, x: Tensor) -> Tensor:
        return self.kernel(x, self.centres)

    def __getitem__(self, kept: Tensor) -> Self:
        """Return those of which `kept`, (n_landmarks,), is true, and nothing of the others."""
        members = kept[self.owners]
        return replace(
            self,
            centres=self.centres[kept],
            targets=self.targets[kept],
            masses=self.masses[kept],
            marks=self.marks[members],
            owners=(kept.cumsum(0) - 1)[self.owners[members]],
        )

    def joined(self, *others: "Landmarks") -> Self:
        parts: list[Landmarks] = [self, *others]
        firsts = accumulate(map(len, parts), initial=0)
        return replace(
            self,
            centres=torch.cat([part.centres for part in parts]),
            targets=torch.cat([part.targets for part in parts]),
            masses=torch.cat([part.masses for part in parts]),
            marks=torch.cat([part.marks for part in parts]),
            owners=torch.cat([part.owners + next(firsts) for part in parts]),
        )

    def retargeted(self, mapping: Tensor, n_targets: int) -> Self:
        """As `Solver.retargeted`. A landmark outlasts a class whose rows were all relabelled."""
        moved = mapping[self.targets]
        orphans = (self.targets == NO_TARGET) | (moved == n_targets)
        return replace(self, targets=moved.masked_fill(orphans, NO_TARGET))

    def blends(self, marks: Tensor) -> Tensor:
        """Say for each of `marks` whether its row went into a landmark together with others.

        Such a landmark leans towards the row and so betrays its label. Left out of the sums alone,
        three rows in four were right where new ones were right half of the time.
        """
        shared = self.owners.bincount(minlength=len(self))[self.owners] > 1
        return _among(marks, self.marks[shared])

    def made_from(self, marks: Tensor) -> Tensor:
        """Say for each landmark whether a row with one of `marks` is among its members."""
        return self.owners[_among(self.marks, marks)].bincount(minlength=len(self)) > 0
