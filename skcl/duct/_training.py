"""Stochastic gradient descent on a cosine head, with or without its backbone (steps 1 and 4)."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from skcl._core import half_type, running_network, spans
from skcl.duct._backbone import as_features
from skcl.duct._heads import cosines
from skcl.duct._inputs import Source
from skcl.duct._recipe import Recipe

_MOMENTUM = 0.9
_ATTEMPTS = 32  # at one step; each halves the scale of the loss
_WORTH_HALVING = 1_000_000  # weights; on a CPU, a smaller network only loses digits
_DIVERGED = "Training diverged. Lower learning_rate or head_learning_rate."


def _mixed_precision(parameters: list[nn.Parameter]) -> torch.dtype | None:
    """Return the type of 16 bits in which to train a float32 network, where that is quicker."""
    if not parameters or parameters[0].dtype != torch.float32:
        return None
    small = sum(parameter.numel() for parameter in parameters) < _WORTH_HALVING
    return None if small and parameters[0].is_cpu else half_type(parameters[0].device)


def _finite(head: Tensor) -> Tensor:
    if not head.isfinite().all():
        raise ValueError(_DIVERGED)
    return head.detach()


@dataclass(frozen=True)
class Trainer:
    """Trains on one domain. `targets` gives the row of the head for each row of data."""

    recipe: Recipe
    targets: Tensor
    random: np.random.RandomState
    tick: Callable[[int], object]

    def _optimiser(self, head: nn.Parameter, parameters: Iterable[nn.Parameter]) -> torch.optim.SGD:
        groups = [
            {"params": [head], "lr": self.recipe.head_learning_rate},
            {"params": list(parameters), "lr": self.recipe.learning_rate},
        ]
        return torch.optim.SGD(groups, momentum=_MOMENTUM, weight_decay=self.recipe.weight_decay)

    def _epochs(self, count: int) -> Iterator[list[np.ndarray]]:
        """Yield each epoch's batches, as row numbers."""
        size = len(self.targets)
        # Batches of nearly equal size: a last one of a row or two would take a noisy full step.
        n_batches = math.ceil(size / self.recipe.batch_size)
        edges = np.linspace(0, size, n_batches + 1).round().astype(int)
        for _ in range(count):
            yield np.split(self.random.permutation(size), edges[1:-1])

    def _loss(self, features: Tensor, head: Tensor, rows: np.ndarray) -> Tensor:
        logits = self.recipe.logit_scale * cosines(features, head)
        return cross_entropy(logits, self.targets[rows], reduction="sum")

    def fine_tune(
        self,
        network: nn.Module,
        source: Source,
        start: Tensor,
        pass_rows: int,
        vary: Callable[[Tensor], Tensor],
    ) -> Tensor:
        """Train `network` in place with a head that begins at `start`, and return the head.

        A batch is run `pass_rows` at a time, with the gradients summed. Each pass goes through
        `vary`, the augmentation.
        """
        head = nn.Parameter(start.clone())
        parameters = [p for p in network.parameters() if p.requires_grad]
        optimiser, half = self._optimiser(head, parameters), _mixed_precision(parameters)
        scaler = torch.amp.GradScaler(enabled=half == torch.float16)

        def step(inputs: list[Tensor], passes: list[np.ndarray], n_rows: int) -> bool:
            """Take one step, unless float16 overflows. The scaler then lowers its scale."""
            for x, rows in zip(inputs, passes, strict=True):
                # A cache of cast weights would outlive the step, inside a caller's own autocast.
                cast = torch.autocast(head.device.type, half, half is not None, cache_enabled=False)
                with running_network(), cast:
                    features = as_features(network(x))
                scaler.scale(self._loss(features, head, rows) / n_rows).backward()
            scale = scaler.get_scale()
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
            return scaler.get_scale() >= scale

        for batches in self._epochs(self.recipe.epochs):
            passes_of_each = [
                [batch[span] for span in spans(len(batch), pass_rows)] for batch in batches
            ]
            all_inputs = source.read(chain.from_iterable(passes_of_each))
            for batch, passes in zip(batches, passes_of_each, strict=True):
                inputs = [vary(next(all_inputs)) for _ in passes]
                # A small domain has few steps, so one that is skipped is taken again.
                if not any(step(inputs, passes, len(batch)) for _ in range(_ATTEMPTS)):
                    raise ValueError(_DIVERGED)
                self.tick(len(batch))
        return _finite(head)

    def retrain_head(self, features: Tensor, start: Tensor) -> Tensor:
        """Train a head that begins at `start` on fixed features, and return it."""
        head = nn.Parameter(start.clone())
        optimiser = self._optimiser(head, [])
        for rows in chain.from_iterable(self._epochs(self.recipe.retrain_epochs)):
            (self._loss(features[rows], head, rows) / len(rows)).backward()
            optimiser.step()
            optimiser.zero_grad()
        return _finite(head)
