"""A model's predictions as a chain of functions that torch can export, for any number of rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import torch
from sklearn import decomposition, preprocessing
from sklearn.base import BaseEstimator
from torch import Tensor, nn

from skcl._core import to_tensor
from skcl._linalg import DualSolution, Kernel, Solution, unit_rows
from skcl.duct import DUCTClassifier, best_over_heads
from skcl.rail import AdapterState, RAILAdapter, RAILFusion, fused_calibration, scoring_parts

Stage: TypeAlias = Callable[[Tensor], Tensor]

_AFFINE = (
    decomposition.PCA,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)


class Chain(nn.Module):
    """Applies each stage in turn, and returns float32."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        super().__init__()
        self.stages = stages
        self.networks = nn.ModuleList(stage for stage in stages if isinstance(stage, nn.Module))
        self.training = False

    def forward(self, x: Tensor) -> Tensor:
        for stage in self.stages:
            x = stage(x)
        return x.float()


def as_float64(x: Tensor) -> Tensor:
    """A dual's coefficients are large and nearly cancel, so all after the encoder needs this."""
    return x.flatten(1).double()


def pixel_stage(black: np.ndarray, white: np.ndarray) -> Stage:
    """From uint8 with the channels last to what the encoder takes."""
    offset, scale = torch.tensor(black), torch.tensor((white - black) / 255)
    return lambda pixels: (pixels.float() * scale + offset).permute(0, 3, 1, 2)


def transformer_stage(step: BaseEstimator) -> Stage:
    """Restate a fitted step of scikit-learn's, or refuse it by name."""
    if isinstance(step, preprocessing.Normalizer):
        order = {"l1": 1, "l2": 2, "max": torch.inf}[step.norm]
        return partial(nn.functional.normalize, p=order, eps=1e-30)
    if not isinstance(step, _AFFINE) or getattr(step, "clip", False):
        raise ValueError(
            f"Cannot export {step!r}: only scalers that do not clip, PCA and Normalizer."
        )
    width = step.n_features_in_
    offset, *images = np.asarray(step.transform(np.eye(width + 1, width, -1)))
    matrix, shift = torch.tensor(np.array(images) - offset), torch.tensor(offset)
    return lambda x: x @ matrix + shift


def _kernel_stage(kernel: Kernel, rows: Tensor) -> Stage:
    if callable(kernel.kind):
        raise ValueError("Cannot export a kernel that is a function. Use rbf, linear or poly.")
    columns, lengths = rows.T.contiguous(), rows.square().sum(dim=1)
    # As tensors, because the exporter would round plain numbers to float32.
    gamma, coef0 = rows.new_tensor(kernel.gamma), rows.new_tensor(kernel.coef0)

    def values(x: Tensor) -> Tensor:
        if kernel.kind == "linear":
            return x @ columns
        if kernel.kind == "poly":
            return (gamma * (x @ columns) + coef0) ** kernel.degree
        return torch.exp(gamma * (2 * (x @ columns) - lengths - x.square().sum(1, keepdim=True)))

    return values


def _expansion_stage(solution: Solution) -> Stage:
    if isinstance(solution, DualSolution):
        return _kernel_stage(solution.kernel, torch.cat(solution.rows).double())
    if solution.layer is None:
        return lambda x: x
    layer = solution.layer.T.double().contiguous()
    return lambda x: (x @ layer).relu()


def _score_stage(state: AdapterState) -> Stage:
    solution = state.solver.solution
    expanded, normalize = _expansion_stage(solution), state.settings.normalize
    coefficients = state.finished(solution.coefficients.T.double()).contiguous()
    return lambda x: expanded(unit_rows(x) if normalize else x) @ coefficients


def rail_stages(classifier: RAILAdapter | RAILFusion) -> list[Stage]:
    """From features to the probabilities of a RAIL model on the CPU."""
    fuser, state = scoring_parts(classifier)
    if fuser is None:
        assert state is not None
        return [_score_stage(state), state.calibration().probabilities]
    if state is None:
        return [lambda x: fuser(x, None)[0]]
    scores, calibration = _score_stage(state), fused_calibration(fuser, state)

    def probabilities(x: Tensor) -> Tensor:
        fused, gated = fuser(x, scores(x))
        return torch.where(gated[:, None], fused, calibration.probabilities(fused))

    return [probabilities]


def duct_stages(classifier: DUCTClassifier) -> list[Stage]:
    """From the backbone's input to the probabilities of a DUCT model on the CPU."""
    state, params = classifier.state_, classifier.get_params(deep=False)
    order = to_tensor(state.labels.order, torch.device("cpu"), torch.int64)

    def scores(features: Tensor) -> Tensor:
        return best_over_heads(features, state.learned.heads, len(order))[:, order]

    network = state.networks(params)[1]
    return [network, as_float64, scores, state.calibration(params).probabilities]
