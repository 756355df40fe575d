"""Gradient descent on a cosine head, with or without the network before it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.optim import Optimizer

from skcl._compute import half_type, running_network
from skcl._core import spans
from skcl._training._cosine import as_features, cosines
from skcl._training._inputs import Source

_ATTEMPTS = 32  # at one step; each halves the scale of the loss
_WORTH_HALVING = 1_000_000  # weights; on a CPU, a smaller network only loses digits


def _mixed_precision(parameters: list[nn.Parameter]) -> torch.dtype | None:
    """Return the type of 16 bits in which to train a float32 network, where that is quicker."""
    if not parameters or parameters[0].dtype != torch.float32:
        return None
    small = sum(parameter.numel() for parameter in parameters) < _WORTH_HALVING
    return None if small and parameters[0].is_cpu else half_type(parameters[0].device)


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """Trains on one set of rows. `targets` gives the row of the head for each of them.

    For tags, `targets` are the rows' cells instead: 1, 0 or NaN for each row of the head.
    """

    targets: Tensor
    batch_size: int
    logit_scale: float
    optimiser_for: Callable[[nn.Parameter, list[nn.Parameter]], Optimizer]  # a head and the rest
    random: np.random.RandomState
    tick: Callable[[int], object]
    if_diverged: str  # the message
    # What multiplies the learning rates in `fine_tune`, by the share of its steps that are done.
    rate_factor: Callable[[float], float] = lambda done: 1.0

    def _finite(self, head: Tensor) -> Tensor:
        if not head.isfinite().all():
            raise ValueError(self.if_diverged)
        return head.detach()

    def _epochs(self, count: int) -> Iterator[list[np.ndarray]]:
        """Yield each epoch's batches, as row numbers."""
        size = len(self.targets)
        # Batches of nearly equal size: a last one of a row or two would take a noisy full step.
        n_batches = math.ceil(size / self.batch_size)
        edges = np.linspace(0, size, n_batches + 1).round().astype(int)
        for _ in range(count):
            yield np.split(self.random.permutation(size), edges[1:-1])

    def _loss(self, features: Tensor, head: Tensor, rows: np.ndarray) -> Tensor:
        logits = self.logit_scale * cosines(features, head)
        targets = self.targets[rows]
        if targets.ndim == 1:
            return cross_entropy(logits, targets, reduction="sum")
        # A cosine has no bias, so each tag starts from the odds of its share of the rows.
        logits = logits + self.targets.nanmean(dim=0).logit(eps=1e-3)
        known = ~targets.isnan()
        return binary_cross_entropy_with_logits(logits[known], targets[known], reduction="sum")

    def fine_tune(
        self,
        network: nn.Module,
        source: Source,
        start: Tensor,
        epochs: int,
        pass_rows: int,
        vary: Callable[[Tensor], Tensor],
    ) -> Tensor:
        """Train `network` in place with a head that begins at `start`, and return the head.

        A batch is run `pass_rows` at a time, with the gradients summed. Each pass goes through
        `vary`, the augmentation.
        """
        head = nn.Parameter(start.clone())
        parameters = [p for p in network.parameters() if p.requires_grad]
        optimiser = self.optimiser_for(head, parameters)
        half = _mixed_precision(parameters)
        rates = [group["lr"] for group in optimiser.param_groups]
        n_done = 0
        n_in_all = epochs * len(self.targets)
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

        for batches in self._epochs(epochs):
            passes_of_each = [
                [batch[span] for span in spans(len(batch), pass_rows)] for batch in batches
            ]
            all_inputs = source.read(chain.from_iterable(passes_of_each))
            for batch, passes in zip(batches, passes_of_each, strict=True):
                inputs = [vary(next(all_inputs)) for _ in passes]
                factor = self.rate_factor((n_done + len(batch) / 2) / n_in_all)
                for group, rate in zip(optimiser.param_groups, rates, strict=True):
                    group["lr"] = rate * factor
                n_done += len(batch)
                # A small set has few steps, so one that is skipped is taken again.
                if not any(step(inputs, passes, len(batch)) for _ in range(_ATTEMPTS)):
                    raise ValueError(self.if_diverged)
                self.tick(len(batch))
        return self._finite(head)

    def train_head(self, features: Tensor, start: Tensor, epochs: int) -> Tensor:
        """Train a head that begins at `start` on fixed features, and return it."""
        head = nn.Parameter(start.clone())
        optimiser = self.optimiser_for(head, [])
        for rows in chain.from_iterable(self._epochs(epochs)):
            (self._loss(features[rows], head, rows) / len(rows)).backward()
            optimiser.step()
            optimiser.zero_grad()
        return self._finite(head)
