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
from skcl._store import Stage
from skcl.classifier._in_memory import InMemory
from skcl.classifier._state import ModelState
from skcl.embedding import (
    Box,
    Embedder,
    Tracer,
    Window,
    WithPatches,
    encoder_of,
    giving_patches,
    seen_box,
)
from skcl.rail import adapter_of
from skcl.runtime import Embedded, PatchJudge

SIDE = 48  # cells along each side of a map
_IMAGES_AT_ONCE = 8
_SMOOTHING = 0.06  # of the side of what the encoder sees
_HOT = 3.0  # times the mean influence, for a label that is certain and rare

_Boxes = Sequence[Callable[[Window], Box]]  # what each of the encoder's networks sees of each image
_Result = tuple[Embedded, list[np.ndarray], list[list[Label]]]  # with each map, and what it is for
_Method = Callable[[list[Picture], Tensor, _Boxes], _Result]  # from pictures and their pixels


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


def _by_strangeness(state: ModelState, embedder: Embedder, judge: PatchJudge) -> _Method:
    """Show the patches that are unlike those of the good images."""
    encoder = encoder_of(giving_patches(embedder))
    network = cast(WithPatches, encoder.network)

    def heat(pictures: list[Picture], pixels: Tensor, boxes: _Boxes) -> _Result:
        with running_exactly(encoder.device):
            output, patches = network.with_every_patch(pixels.to(encoder.device))
        pairs = zip(judge.heat(to_numpy(patches)), boxes, strict=True)
        maps = [_over_whole_image(grid, box_of(network.window)) for grid, box_of in pairs]
        images = Embedded.split(pictures, to_numpy(output), state.head.n_features_in_)
        return images, maps, [[] for _ in maps]

    return heat


def _chosen(state: ModelState, column: int | None, features: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of each image's labels to show, and how hot its map may be."""
    probabilities, answers, _ = verdicts_of(state.head, features)
    columns = np.arange(len(state.classes))
    if column is not None:
        chosen = np.broadcast_to(columns == column, probabilities.shape)
    elif state.has_tags:  # without any tag, the likeliest
        likeliest = columns == probabilities.argmax(axis=1)[:, None]
        chosen = np.where(answers.any(axis=1, keepdims=True), answers > 0, likeliest)
    else:
        chosen = columns == answers[:, None]
    counts = state.head.class_count_
    total = sum(state.rows.column("weight")) + 2 if state.has_tags else counts.sum() + len(columns)
    lacking = 1 - (counts + 1) / total
    return chosen, (chosen * probabilities * lacking).max(axis=1)


def _scores(state: ModelState, stages: list[Stage], features: Tensor, chosen: np.ndarray) -> Tensor:
    """Return the sum of the chosen tags' scores, or the chosen class's lead over the others."""
    answers: Any = features.double().to(resolve_device(adapter_of(state.head).device))
    for stage in stages:
        answers = stage(answers)
    mask = torch.tensor(chosen, device=answers.scores.device)
    if state.has_tags:
        return (answers.scores * mask).sum(dim=1)
    logits = answers.logits()
    return logits[mask] - logits.masked_fill(mask, -torch.inf).logsumexp(dim=1)


def _by_influence(state: ModelState, embedder: Embedder, column: int | None) -> _Method:
    """Show what speaks for the label in a `column`, or else for each answer."""
    encoder = encoder_of(embedder)
    with torch.inference_mode(False):
        stages = state.head.export_stages()
    if state.fine_tunes:
        tracer = Tracer(encoder, stages.pop(0))
    else:
        tracer = encoder.once("tracer", partial(Tracer, encoder, encoder.network))

    def heat(pictures: list[Picture], pixels: Tensor, boxes: _Boxes) -> _Result:
        with tracer.tracing(pixels) as trace:
            inputs = pictures if state.fine_tunes else to_numpy(trace.features.detach())
            with torch.no_grad():
                chosen, strengths = _chosen(state, column, inputs)
            influences = trace.influences(_scores(state, stages, trace.features, chosen))
        maps = []
        for at, box_of in enumerate(boxes):
            parts = []
            for grids, window in influences:
                # Mirrored at the edges, a token there would count twice.
                spread = _SMOOTHING * np.array(grids.shape[1:])
                smooth = gaussian_filter(grids[at], spread, mode="constant")
                parts.append(_over_whole_image(smooth * smooth.size, box_of(window)))
            maps.append(_shares_of_influence(parts) * strengths[at] / _HOT)
        labels = [list(compress(state.classes, mask)) for mask in chosen]
        return Embedded([picture.path for picture in pictures], inputs), maps, labels

    return heat


def _by_either(state: ModelState, embedder: Embedder, judge: PatchJudge) -> _Method:
    """Show what is strange in an image that is taken for good, and else what gave the answer."""
    strangeness = _by_strangeness(state, embedder, judge)
    influence = _by_influence(state, embedder, None)

    def heat(pictures: list[Picture], pixels: Tensor, boxes: _Boxes) -> _Result:
        images, maps, labels = strangeness(pictures, pixels, boxes)
        answers = state.head.predict(images.features)
        others = np.flatnonzero(answers != state.patches.label).tolist()
        if others:
            _, their_maps, their_labels = influence(
                [pictures[at] for at in others], pixels[others], [boxes[at] for at in others]
            )
            for at, their_map, shown in zip(others, their_maps, their_labels, strict=True):
                maps[at], labels[at] = their_map, shown
        return images, maps, labels

    return heat


def _method_for(state: ModelState, embedder: Embedder, label: Label | None) -> _Method:
    column = None if label is None else _column_of(state, label)
    state.require_same_encoder()
    has_one_class = len(state.classes) == 1 and not state.has_tags
    judge = InMemory(state).patch_judge()
    if judge is not None:
        if has_one_class or (column is not None and state.classes[column] == state.patches.label):
            return _by_strangeness(state, embedder, judge)
        if column is None:
            return _by_either(state, embedder, judge)
    if has_one_class:
        raise ValueError(
            f"A model of one class shows where by the patches of {FEWEST_IMAGES} different images "
            "or more. Learn more, or if it has those, run skcl refit --method auto."
        )
    return _by_influence(state, embedder, column)


def heated(state: ModelState, pictures: list[Picture], label: Label | None) -> Iterator[Heated]:
    """Yield the pictures in batches, each with its map for `label`, or else for its answer."""
    embedder = state.encoder
    if embedder is None or state.transformers:
        raise ValueError(
            "Heat maps need a model of an encoder and a classifier, with no other step."
        )
    heat = _method_for(state, embedder, label)
    encoder, reading = encoder_of(embedder), Reading.of(embedder)
    box_for = cache(lambda aspect, window: seen_box(encoder, window, aspect))

    def prepare(picture: Picture) -> tuple[Tensor, tuple[int, int]]:
        image = picture.pixels(reading)
        return encoder.preprocess(image), full_size_of(image)

    batches = [pictures[span] for span in spans(len(pictures), _IMAGES_AT_ONCE)]
    with progress_bar(embedder.progress, "Making heat maps", len(pictures), "image") as bar:
        for batch, prepared in zip(batches, map_ahead(prepare, batches), strict=True):
            pixels, sizes = zip(*prepared, strict=True)
            boxes = [partial(box_for, float(f"{width / height:.3g}")) for width, height in sizes]
            images, maps, labels = heat(batch, torch.stack(pixels), boxes)
            hottest = list(map(_hottest_spot, maps, sizes, labels))
            yield Heated(batch, images, np.array(maps, np.float32), hottest)
            bar.update(len(batch))
