"""Training a copy of an encoder's last blocks on labelled images.

The part is the mean and the maximum of the copy's tokens, standardised. A cosine head is first
fitted to that alone, and then head and copy are trained together. Each step sees a random half of
an image's patches, if there are over a hundred and each carries its own position.

The recipe was chosen with DINOv2-small, on a fifth of the training images of three data sets. These
did no better there, within the noise of so few images:

- Flips or crops. The early blocks must run again for each view, and a mirror image may have
  another label.
- Six blocks, with which an answer takes half as long again.
- Updates of rank 8, which were no quicker to train.
- All patches in each step, which took nearly twice as long.
- Five folds for the decision to keep the part, which take five times as long.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import AdamW

from skcl._compute import to_tensor
from skcl._core import to_numpy
from skcl._images import Picture, Reading
from skcl._training import (
    Front,
    ImageSource,
    Source,
    SpilledSource,
    Trainer,
    as_features,
    class_centres,
    drop_patches,
    in_passes,
    outputs_for,
    rows_a_pass,
    ticking,
)
from skcl.embedding._adaptation import Adaptation
from skcl.embedding._base import Embedder, encoder_of, with_adaptation
from skcl.embedding._branch import Branch, new_branch
from skcl.embedding._identity import Fingerprint

_EPOCHS = 8
_BATCH_SIZE = 16
_RATE_TIMES_WIDTH = 0.04  # so 1e-4 for ViT-S, and 5e-5 for ViT-B
_HEAD_RATE = 1e-3
_HEAD_ALONE_RATE = 1e-2
_HEAD_ALONE_STEPS = 100
_WARMING_UP = 0.15  # of the steps
_LOGIT_SCALE = 10.0
_PATCHES_DROPPED = 0.5
_MANY_TOKENS = 128  # of fewer, a single one may have all that tells the class


def _one_cycle(done: float) -> float:
    if done < _WARMING_UP:
        return done / _WARMING_UP
    return (1 + math.cos(math.pi * (done - _WARMING_UP) / (1 - _WARMING_UP))) / 2


def _optimiser(
    head_rate: float, rate: float, head: nn.Parameter, parameters: list[nn.Parameter]
) -> AdamW:
    return AdamW([{"params": [head], "lr": head_rate}, {"params": parameters, "lr": rate}])


def n_passes(n_trained: int, n_others: int) -> int:
    """Return the total of the ticks of `FineTuner.run`: one for an image in each pass."""
    return (_EPOCHS + 3) * n_trained + 2 * n_others


class FineTuner:
    """Adapts the pretrained encoder of an embedder. Its earlier blocks run once for each image."""

    def __init__(self, embedder: Embedder) -> None:
        """Raise a ValueError if the encoder cannot be adapted."""
        self._embedder = with_adaptation(embedder, None)
        self._encoder = encoder_of(self._embedder, embedder.device)
        self._pretrained = new_branch(self._encoder)
        self._pass_rows = rows_a_pass(self._encoder.device)

    def _tokens_of(
        self, pictures: Sequence[Picture], tick: Callable[[int], object]
    ) -> Iterator[Tensor]:
        """Yield the input of the last blocks, (n, n_tokens, width), for a few images at a time."""
        encoder = self._encoder
        reading = Reading.of(self._embedder)
        images = ImageSource(pictures, encoder.preprocess, reading, encoder.device, torch.float32)
        front = Front(encoder.network, len(self._pretrained.blocks))
        return ticking(outputs_for(front.hidden, in_passes(images, self._pass_rows)), tick)

    def _fine_tuned(self, tokens: Source, targets: Tensor, tick: Callable[[int], object]) -> Branch:
        branch = copy.deepcopy(self._pretrained)

        # 1. Standardise the output, in which a few channels would outweigh all others.
        outputs = outputs_for(branch, in_passes(tokens, self._pass_rows))
        pooled = torch.cat(list(ticking(outputs, tick)))
        spreads = pooled.std(dim=0)
        branch.mean.copy_(pooled.mean(dim=0))
        branch.spread.copy_((spreads + spreads.median() / 2).clamp_min(1e-6))
        features = as_features((pooled - branch.mean) / branch.spread)

        # 2. Train the head alone, so that its errors do not bend the features.
        random = np.random.RandomState(0)
        trainer = Trainer(
            targets=targets,
            batch_size=len(targets),
            logit_scale=_LOGIT_SCALE,
            optimiser_for=partial(_optimiser, _HEAD_ALONE_RATE, 0),
            random=random,
            tick=tick,
            if_diverged="Fine-tuning the encoder diverged, so the model is unchanged.",
        )
        if targets.ndim == 1:
            centres = class_centres(features, targets)
        else:
            centres = targets.nan_to_num().T @ features
        head = trainer.train_head(features, nn.functional.normalize(centres), _HEAD_ALONE_STEPS)

        # 3. Train the blocks with it. Half of an image's patches teach as much in half the time.
        trainer = replace(
            trainer,
            batch_size=_BATCH_SIZE,
            optimiser_for=partial(_optimiser, _HEAD_RATE, _RATE_TIMES_WIDTH / branch.width),
            rate_factor=_one_cycle,
        )
        example = next(tokens.read([np.arange(1)]))
        can_drop = example.shape[1] >= _MANY_TOKENS and branch.takes_any_tokens(example)

        def vary(batch: Tensor) -> Tensor:
            return drop_patches(batch, _PATCHES_DROPPED, random) if can_drop else batch

        trainer.fine_tune(branch.requires_grad_(), tokens, head, _EPOCHS, self._pass_rows, vary)
        return branch

    @torch.inference_mode(False)
    @torch.enable_grad()
    def run(
        self,
        trained: Sequence[Picture],
        targets: np.ndarray,
        others: Sequence[Picture],
        tick: Callable[[int], object],
    ) -> tuple[Adaptation, np.ndarray]:
        """Train on some images, whose `targets` count from 0, or are the cells of their tags.

        Also returns the adapted part's features of the `trained` images and then of the `others`.
        """
        kind = torch.int64 if targets.ndim == 1 else torch.float64
        tokens = SpilledSource(self._tokens_of(trained, tick))
        adaptation = Adaptation.of(
            self._fine_tuned(tokens, to_tensor(targets, self._encoder.device, kind), tick),
            self._pretrained,
            frozenset(picture.digest for picture in trained),
            Fingerprint.of(self._encoder, self._embedder),
        )
        branch = adaptation.branch_on(self._encoder)  # with the weights rounded as they are kept
        passes = chain(in_passes(tokens, self._pass_rows), self._tokens_of(others, tick))
        features = list(map(to_numpy, outputs_for(branch, ticking(passes, tick))))
        return adaptation, np.concatenate(features)
