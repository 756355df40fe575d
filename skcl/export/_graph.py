"""A model's predictions as a chain of functions that torch can export, for any number of rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn import decomposition, preprocessing
from sklearn.base import BaseEstimator
from torch import Tensor, nn

from skcl._compute import view_of
from skcl._store import Stage
from skcl.runtime import PatchJudge, Rules

_AFFINE = (
    decomposition.PCA,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)


def _through(stages: Sequence[Stage], x: Tensor) -> Any:
    for stage in stages:
        x = stage(x)
    return x


class ByPatches(NamedTuple):
    """How a graph judges the images that it takes for the class in one column."""

    judge: PatchJudge
    column: int
    n_features: int  # after which the patches come


class Graph(nn.Module):
    """From the input to the classifier's features, and from those to each output that it has."""

    def __init__(
        self,
        to_features: Sequence[Stage],
        to_answers: Sequence[Stage],
        rules: Rules,
        outputs: Sequence[str],
        familiarity: Stage | None,
        by_patches: ByPatches | None,
    ) -> None:
        super().__init__()
        self.to_features, self.to_answers = (
            [view_of(stage) if isinstance(stage, nn.Module) else stage for stage in stages]
            for stages in (to_features, to_answers)
        )
        self.rules = rules
        self.outputs = outputs
        self.familiarity = familiarity
        self.by_patches = by_patches
        stages = *self.to_features, *self.to_answers
        self.networks = nn.ModuleList(stage for stage in stages if isinstance(stage, nn.Module))
        self.training = False

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        features = _through(self.to_features, x)
        if self.by_patches is not None:
            judge, good_column, n_features = self.by_patches
            features, patches = features[:, :n_features], features[:, n_features:]
        scored = _through(self.to_answers, features)
        compared = features if scored.features is None else scored.features
        probabilities, answer, sure = self.rules.verdicts(scored, compared)
        outputs = {"probabilities": probabilities.float(), "answer": answer, "sure": sure}
        if self.familiarity is not None:
            familiarity = self.familiarity(features)
            if self.by_patches is not None:
                is_good = probabilities.argmax(dim=1) == good_column
                familiarity = torch.where(is_good, judge.stage(features, patches), familiarity)
            outputs["familiarity"] = familiarity.float()
        return tuple(outputs[name] for name in self.outputs)


def as_float64(x: Tensor) -> Tensor:
    """A dual's coefficients are large and nearly cancel, so all after the encoder may need this."""
    return x.flatten(1).double()


def pixel_stage(black: np.ndarray, white: np.ndarray) -> Stage:
    """From uint8 with the channels last to what the encoder takes."""
    offset = torch.tensor(black)
    scale = torch.tensor((white - black) / 255)
    return lambda pixels: (pixels.float() * scale + offset).permute(0, 3, 1, 2)


def _normalised(x: Tensor, order: float, least: float) -> Tensor:
    length = torch.linalg.vector_norm(x, order, dim=1, keepdim=True)
    return x / length.masked_fill(length < least, 1)


def transformer_stage(step: BaseEstimator, dtype: np.dtype) -> Stage:
    """Restate a fitted step of scikit-learn's that gets rows of `dtype`, or refuse it by name."""
    if isinstance(step, preprocessing.Normalizer):
        order = {"l1": 1, "l2": 2, "max": torch.inf}[step.norm]
        # scikit-learn leaves alone a row that is as short as rounding.
        return partial(_normalised, order=order, least=10 * float(np.finfo(dtype).eps))
    if not isinstance(step, _AFFINE) or getattr(step, "clip", False):
        raise ValueError(
            f"Cannot export {step!r}: only scalers that do not clip, PCA and Normalizer."
        )
    width = step.n_features_in_
    offset, *images = np.asarray(step.transform(np.eye(width + 1, width, -1)))
    matrix = torch.tensor(np.array(images) - offset)
    shift = torch.tensor(offset)
    return lambda x: x @ matrix + shift
