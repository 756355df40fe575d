"""Heat maps: where in an image a model finds what speaks for a label.

A classifier's map shows each place's share of all the influence on the label's score. It is scaled
by the label's probability, and by the share of the learned images that lack the label. So a label
that is unlikely looks cold, and so does one that is usual, as "good" is. For the class of which
a model keeps patches, the map shows instead how strange each patch is.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import compress
from typing import Any, cast

import numpy as np
import torch
from scipy.ndimage import gaussian_filter, map_coordinates
from torch import Tensor

from skcl._compute import resolve_device, running_exactly
from skcl._core import Label, Record, map_ahead, progress_bar, some_of, spans, to_numpy
from skcl._holdout import verdicts_of
from skcl._images import Picture, Reading, full_size_of
from skcl._similarity import FEWEST_IMAGES
from skcl.classifier._in_memory import InMemory
from skcl.classifier._state import ModelState
from skcl.embedding import Box, Tracer, Window, WithPatches, encoder_of, giving_patches, seen_box
from skcl.rail import adapter_of
from skcl.runtime import Embedded

SIDE = 48  # cells along each side of a map
_IMAGES_AT_ONCE = 8
_SMOOTHING = 0.06  # of the side of what the encoder sees
_HOT = 3.0  # times the mean influence, for a label that is certain and rare

_Boxes = Sequence[Callable[[Window], Box]]  # what each of the encoder's networks sees of each image
_Result = tuple[Embedded, list[np.ndarray], list[list[Label]]]  # with each map, and what it is for


@dataclass(frozen=True)
class Heated:
    """Some images, with their heat."""

    pictures: list[Picture]
    images: Embedded
    maps: np.ndarray  # (n_images, SIDE, SIDE)
    hottest: list[Record]


def _over_whole_image(grid: np.ndarray, box: Box) -> np.ndarray:
    """Lay a grid that covers `box` over its image. A cell outside it has NaN."""
    left, top, right, bottom = box
    centres = (np.arange(SIDE) + 0.5) / SIDE
    down, across = (centres - top) / (bottom - top), (centres - left) / (right - left)
    places = np.meshgrid(down * len(grid) - 0.5, across * grid.shape[1] - 0.5, indexing="ij")
    values = map_coordinates(grid, places, order=1, mode="nearest")
    # Of a very long image the encoder may see less than one cell, which then stands for that.
    is_seen = (np.abs(one - 0.5) <= max(0.5, np.abs(one - 0.5).min()) for one in (down, across))
    return np.where(np.outer(*is_seen), values, np.nan)


def _shares_of_influence(maps: Sequence[np.ndarray]) -> np.ndarray:
    """Add up an image's maps, and return what speaks for the label, in means of all influence."""
    total = np.where(np.isnan(maps).all(axis=0), np.nan, np.nansum(maps, axis=0))
    return total.clip(min=0) / max(np.nanmean(np.abs(total)), 1e-30)


def _hottest_spot(heat: np.ndarray, size: tuple[int, int], labels: list[Label]) -> Record:
    row, column = np.unravel_index(np.nanargmax(heat), heat.shape)
    x, y = int((column + 0.5) / SIDE * size[0]), int((row + 0.5) / SIDE * size[1])
    return {"x": x, "y": y, "heat": float(heat[row, column]), "labels": labels}


def _column_of(state: ModelState, label: Label) -> int:
    names = list(map(str, state.classes))
    if str(label) not in names:
        raise ValueError(f"The model has no label {label!r}. It has {some_of(state.classes, 10)}.")
    return names.index(str(label))


class _Strangeness:
    """Shows the patches that are unlike those of the good images."""

    def __init__(self, state: ModelState) -> None:
        assert state.encoder is not None
        self._state = state
        self.encoder = encoder_of(giving_patches(state.encoder))

    def heat(self, pictures: list[Picture], pixels: Tensor, boxes: _Boxes) -> _Result:
        network = cast(WithPatches, self.encoder.network)
        judge = InMemory(self._state).patch_judge()
        assert judge is not None
        with running_exactly(self.encoder.device):
            output, patches = network.with_every_patch(pixels.to(self.encoder.device))
        pairs = zip(judge.heat(to_numpy(patches)), boxes, strict=True)
        maps = [_over_whole_image(grid, box_of(network.window)) for grid, box_of in pairs]
        images = Embedded.split(pictures, to_numpy(output), self._state.head.n_features_in_)
        return images, maps, [[] for _ in maps]


class _Influence:
    """Shows what speaks for the label in a `column`, or else for each answer."""

    def __init__(self, state: ModelState, column: int | None) -> None:
        assert state.encoder is not None
        self._state, self._column = state, column
        self.encoder = encoder = encoder_of(state.encoder)
        with torch.inference_mode(False):
            self._stages = state.head.export_stages()
        if state.fine_tunes:
            self._tracer = Tracer(encoder, self._stages.pop(0))
        else:
            self._tracer = encoder.once("tracer", partial(Tracer, encoder, encoder.network))

    def _chosen(self, features: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return a mask of each image's labels to show, and how hot its map may be."""
        state = self._state
        probabilities, answers, _ = verdicts_of(state.head, features)
        columns = np.arange(len(state.classes))
        if self._column is not None:
            chosen = np.broadcast_to(columns == self._column, probabilities.shape)
        elif state.has_tags:  # without any tag, the likeliest
            likeliest = columns == probabilities.argmax(axis=1)[:, None]
            chosen = np.where(answers.any(axis=1, keepdims=True), answers > 0, likeliest)
        else:
            chosen = columns == answers[:, None]
        counts = state.head.class_count_
        total = sum(state.rows.column("weight")) if state.has_tags else counts.sum()
        lacking = 1 - (counts + 1) / (total + (2 if state.has_tags else len(columns)))
        return chosen, (chosen * probabilities * lacking).max(axis=1)

    def _scores(self, features: Tensor, chosen: np.ndarray) -> Tensor:
        """Return the sum of the chosen tags' scores, or the chosen class's lead over the others."""
        answers: Any = features.double().to(resolve_device(adapter_of(self._state.head).device))
        for stage in self._stages:
            answers = stage(answers)
        mask = torch.tensor(chosen, device=answers.scores.device)
        if self._state.has_tags:
            return (answers.scores * mask).sum(dim=1)
        logits = answers.logits()
        return logits[mask] - logits.masked_fill(mask, -torch.inf).logsumexp(dim=1)

    def heat(self, pictures: list[Picture], pixels: Tensor, boxes: _Boxes) -> _Result:
        with self._tracer.tracing(pixels) as trace:
            inputs = pictures if self._state.fine_tunes else to_numpy(trace.features.detach())
            with torch.no_grad():
                chosen, strengths = self._chosen(inputs)
            influences = trace.influences(self._scores(trace.features, chosen))
        maps = []
        for at, box_of in enumerate(boxes):
            parts = []
            for grids, window in influences:
                # Mirrored at the edges, a token there would count twice.
                spread = _SMOOTHING * np.array(grids.shape[1:])
                smooth = gaussian_filter(grids[at], spread, mode="constant")
                parts.append(_over_whole_image(smooth * smooth.size, box_of(window)))
            maps.append(_shares_of_influence(parts) * strengths[at] / _HOT)
        labels = [list(compress(self._state.classes, mask)) for mask in chosen]
        return Embedded([picture.path for picture in pictures], inputs), maps, labels


class _Either:
    """Shows what is strange in an image that is taken for good, and else what gave the answer."""

    def __init__(self, state: ModelState) -> None:
        self._state = state
        self._strangeness, self._influence = _Strangeness(state), _Influence(state, None)
        self.encoder = self._influence.encoder

    def heat(self, pictures: list[Picture], pixels: Tensor, boxes: _Boxes) -> _Result:
        images, maps, labels = self._strangeness.heat(pictures, pixels, boxes)
        answers = self._state.head.predict(images.features)
        others = np.flatnonzero(answers != self._state.patches.label).tolist()
        if others:
            _, their_maps, their_labels = self._influence.heat(
                [pictures[at] for at in others], pixels[others], [boxes[at] for at in others]
            )
            for at, heat, shown in zip(others, their_maps, their_labels, strict=True):
                maps[at], labels[at] = heat, shown
        return images, maps, labels


def _method_for(state: ModelState, label: Label | None) -> _Strangeness | _Influence | _Either:
    if state.encoder is None or state.transformers:
        raise ValueError(
            "Heat maps need a model of an encoder and a classifier, with no other step."
        )
    column = None if label is None else _column_of(state, label)
    state.require_same_encoder()
    has_one_class = len(state.classes) == 1 and not state.has_tags
    if InMemory(state).patch_judge() is not None:
        if has_one_class or (column is not None and state.classes[column] == state.patches.label):
            return _Strangeness(state)
        if column is None:
            return _Either(state)
    if has_one_class:
        raise ValueError(
            f"A model of one class shows where by the patches of {FEWEST_IMAGES} different images "
            "or more. Learn more, or if it has those, run skcl refit --method auto."
        )
    return _Influence(state, column)


def heated(state: ModelState, pictures: list[Picture], label: Label | None) -> Iterator[Heated]:
    """Yield the pictures in batches, each with its map for `label`, or else for its answer."""
    method = _method_for(state, label)
    encoder, reading = method.encoder, Reading.of(state.encoder)
    box_for = cache(lambda aspect, window: seen_box(encoder, window, aspect))

    def prepare(picture: Picture) -> tuple[Tensor, tuple[int, int]]:
        image = picture.pixels(reading)
        return encoder.preprocess(image), full_size_of(image)

    batches = [pictures[span] for span in spans(len(pictures), _IMAGES_AT_ONCE)]
    progress = getattr(state.encoder, "progress", False)
    with progress_bar(progress, "Making heat maps", len(pictures), "image") as bar:
        for batch, prepared in zip(batches, map_ahead(prepare, batches), strict=True):
            pixels, sizes = zip(*prepared, strict=True)
            boxes = [partial(box_for, float(f"{width / height:.3g}")) for width, height in sizes]
            images, maps, labels = method.heat(batch, torch.stack(pixels), boxes)
            hottest = list(map(_hottest_spot, maps, sizes, labels))
            yield Heated(batch, images, np.array(maps, np.float32), hottest)
            bar.update(len(batch))
