"""`ImageClassifier.answer`: the runtime's answers, with the nearest images and heat maps."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skcl._core import Label, Record, check_flag, check_integer, check_number
from skcl._images import as_pictures
from skcl._similarity import LearnedRows
from skcl.classifier._heat import heated
from skcl.classifier._in_memory import InMemory
from skcl.classifier._sources import images_in
from skcl.classifier._state import ModelState
from skcl.runtime import Answers, Embedded


def _nearest(learned: LearnedRows, images: Embedded, k: int) -> list[list[Record]]:
    nearest = learned.examples_like(np.asarray(images.features), min(k, len(learned.ids)))
    columns = nearest.ids, nearest.paths, nearest.labels, nearest.similarity  # (n_images, k)
    return [
        [
            {"id": row_id, "path": path, "label": label, "similarity": similarity}
            for row_id, path, label, similarity in zip(*of_image, strict=True)
        ]
        for of_image in zip(*(column.tolist() for column in columns), strict=True)
    ]


def answer(
    state: ModelState,
    images: Any,
    top_k: int,
    explain: int | None,
    unknown: float | None,
    heat_maps: bool,
    heat_label: Label | None,
) -> Answers:
    """Answer for a source, a list of images, or `Embedded` ones."""
    if not check_flag("heat_maps", heat_maps) and heat_label is not None:
        raise ValueError("heat_label says what the heat maps show, so it needs heat_maps.")
    model, top_k = InMemory(state), check_integer("top_k", top_k)
    model.check_top_k(top_k)
    if explain is not None:
        explain = check_integer("explain", explain)
        learned = LearnedRows.of(state.head, "--explain")
    if unknown is not None:
        unknown = check_number("unknown", unknown, 0, 1)
        LearnedRows.of(state.head, "--unknown")  # or say why it has none
    with_patches = model.needs_patches(unknown)
    extras: dict[str, list[Any]] = {"nearest": [], "hottest": []}
    maps: list[np.ndarray] = []

    def explained(batch: Embedded) -> Embedded:
        if explain is not None:
            extras["nearest"] += _nearest(learned, batch, explain)
        return batch

    def heated_batches() -> Iterator[Embedded]:
        for some in heated(state, pictures, heat_label):
            extras["hottest"] += some.hottest
            maps.append(some.maps)
            lacks_patches = with_patches and some.images.patches is None
            yield model.embedded(some.pictures, True) if lacks_patches else some.images

    if isinstance(images, Embedded):
        answers = Answers(model.records(explained(images), top_k, unknown))
    else:
        pictures = as_pictures(images_in(images))
        batches = heated_batches() if heat_maps else model.in_batches(pictures, with_patches)
        answers = model.answers(map(explained, batches), len(pictures), top_k, unknown)
    for name, values in extras.items():
        for one, value in zip(answers, values, strict=False):
            one[name] = value
    answers.heat_maps = np.concatenate(maps) if maps else None
    return answers
