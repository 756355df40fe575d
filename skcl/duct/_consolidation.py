"""One domain's update: the steps of DUCT in order, or the fine-tuning baseline."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from skcl._compute import Frozen, outcomes, to_tensor
from skcl._training import (
    Back,
    Cut,
    Source,
    SpilledSource,
    Trainer,
    as_features,
    class_centres,
    crop_and_flip,
    ticking,
)
from skcl.duct._backbone import Backbone, Inputs
from skcl.duct._heads import Head, best_over_heads
from skcl.duct._merging import merged, similarity, task_vector
from skcl.duct._recipe import Plan, Recipe
from skcl.duct._transport import transported

_OUTCOMES_PER_DOMAIN = 256
_OUTCOMES_KEPT = 4096


@dataclass(frozen=True, eq=False)
class Learned(Frozen):
    """All that is kept. Only the heads grow with the number of domains."""

    outcomes: Tensor  # for calibration
    offset: dict[str, Tensor] = field(default_factory=dict)  # phi - phi_0
    heads: tuple[Head, ...] = ()
    similarities: tuple[float, ...] = ()


class Update:
    """The rows of one domain, ready to be learned."""

    def __init__(
        self,
        backbone: Backbone,
        X: Inputs,
        labels: np.ndarray,
        recipe: Recipe,
        random: np.random.RandomState,
        tick: Callable[[int], object],
    ) -> None:
        self.backbone = backbone
        self.recipe = recipe
        self.random = random
        self.tick = tick
        self.labels = to_tensor(labels, backbone.device, torch.int64)
        self.source: Source = backbone.source(X)
        self.cut: Cut | None = None
        frozen = None if recipe.augment else backbone.frozen_outputs(X)
        if frozen is not None:
            self.cut, hidden = frozen
            self.source = SpilledSource(ticking(hidden, tick))
        if recipe.patch_dropout and self.cut is None:
            raise ValueError(
                "patch_dropout needs trainable_blocks, no augmentation, and a backbone whose "
                "frozen blocks can run by themselves."
            )

    def _vary(self, inputs: Tensor) -> Tensor:
        if self.cut is not None and self.recipe.patch_dropout:
            return self.cut.drop_patches(inputs, self.recipe.patch_dropout, self.random)
        return crop_and_flip(inputs, self.random) if self.recipe.augment else inputs

    def _rest_of(self, network: nn.Module) -> nn.Module:
        """Return the part of `network` that takes the rows of the source."""
        return network if self.cut is None else Back(network, self.cut)

    def _features(self, network: nn.Module, rows: np.ndarray | None = None) -> Tensor:
        outputs = self.backbone.outputs(self._rest_of(network), self.source, rows)
        features = torch.cat([as_features(output) for output in ticking(outputs, self.tick)])
        if not features.isfinite().all():
            raise ValueError("The backbone's features are not finite. Lower learning_rate.")
        return features

    def _trainer(self, targets: Tensor) -> Trainer:
        return Trainer(
            targets=targets,
            batch_size=self.recipe.batch_size,
            logit_scale=self.recipe.logit_scale,
            optimiser_for=self.recipe.optimiser_for,
            random=self.random,
            tick=self.tick,
            if_diverged="Training diverged. Lower learning_rate or head_learning_rate.",
        )

    def _fine_tune(self, trainer: Trainer, network: nn.Module, head: Tensor) -> Tensor:
        rest = self._rest_of(network)
        epochs = self.recipe.epochs
        pass_rows = self.backbone.pass_rows
        return trainer.fine_tune(rest, self.source, head, epochs, pass_rows, self._vary)

    def _task_vector(self, network: nn.Module) -> dict[str, Tensor]:
        weights_of = self.backbone.weights_of
        return task_vector(weights_of(network), weights_of(self.backbone.network))

    def learn(self, before: Learned, current: nn.Module, plan: Plan, n_labels: int) -> Learned:
        """Return the state after this domain. `current` is the backbone of `before`."""
        known = self._outcomes_before(before, current, n_labels)
        known = torch.cat([before.outcomes, known])[-_OUTCOMES_KEPT:]
        before = replace(before, outcomes=known, offset=self.backbone.aligned(before.offset))
        if plan.method == "finetune":
            return self._continue_training(before)
        return self._consolidate(before, plan)

    def _outcomes_before(self, before: Learned, current: nn.Module, n_labels: int) -> Tensor:
        """Score a sample of the domain while it is still unseen, for calibration."""
        if not before.heads:
            return before.outcomes[:0]
        size = len(self.source)
        rows = np.linspace(0, size - 1, min(size, _OUTCOMES_PER_DOMAIN)).astype(int)
        scores = best_over_heads(self._features(current, rows), before.heads, n_labels)
        labels = self.labels[to_tensor(rows, scores.device, torch.int64)]
        seen = torch.isin(labels, torch.cat([head.classes for head in before.heads]))
        known = outcomes(scores, labels, torch.ones_like(scores[:, 0]))
        known = known[seen] if len(known) else known
        # A domain that is mostly misread says nothing about the domains that have been learned.
        return known if len(known) and known[:, 1].mean() >= 0.5 else known[:0]

    def _consolidate(self, before: Learned, plan: Plan) -> Learned:
        classes, targets = self.labels.unique(return_inverse=True)
        trainer = self._trainer(targets)
        features = self._features(self.backbone.network)
        centres = class_centres(features, targets)
        weights = normalize(centres, dim=1)
        offset = before.offset
        task_weight = 1.0

        if plan.use_merging:
            tuned = self.backbone.shifted({})
            weights = self._fine_tune(trainer, tuned, weights)
            if plan.use_similarity:
                task_weight = similarity(centres, class_centres(self._features(tuned), targets))
            offset = merged(offset, self._task_vector(tuned), plan.alpha_phi * task_weight)
            features = self._features(self.backbone.shifted(offset))
        if plan.use_retraining:
            weights = trainer.train_head(features, weights, self.recipe.retrain_epochs)
        else:
            weights = normalize(class_centres(features, targets), dim=1)

        new = Head(classes, weights, centres)
        old = before.heads
        if plan.use_transport:
            old = tuple(transported(head, new, plan.alpha_w) for head in old)
        return Learned(before.outcomes, offset, (*old, new), (*before.similarities, task_weight))

    def _continue_training(self, before: Learned) -> Learned:
        network = self.backbone.shifted(before.offset)
        classes, targets = self.labels.unique(return_inverse=True)
        start = normalize(class_centres(self._features(network), targets), dim=1)
        if before.heads:
            (head,) = before.heads
            new = ~torch.isin(classes, head.classes)
            classes = torch.cat([head.classes, classes[new]])
            start = torch.cat([head.weights, start[new]])
        targets = (self.labels[:, None] == classes).int().argmax(dim=1)
        weights = self._fine_tune(self._trainer(targets), network, start)
        heads = (Head(classes, weights, torch.zeros_like(weights)),)
        offset = self._task_vector(network)
        return Learned(before.outcomes, offset, heads, (*before.similarities, 1.0))
