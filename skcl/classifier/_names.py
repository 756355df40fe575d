"""Keeping fusion's vocabulary in step with the labels and their prompts."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from skcl._core import Label, check_labels, some_of
from skcl.classifier._labels import as_labels
from skcl.classifier._state import ModelState
from skcl.datasets import read_classes
from skcl.embedding import Prompts, TextEmbedder, check_templates, embeds_classes
from skcl.rail import order_of


def _reads_names(state: ModelState) -> bool:
    """Say whether the model can turn class names into class embeddings."""
    return state.has_vocabulary and embeds_classes(state.encoder)


def _require_names(state: ModelState, option: str) -> None:
    if order_of(state.head) or state.has_tags:
        kind = "tags" if state.has_tags else "grades"
        raise ValueError(f"A model of {kind} predicts nothing from names, so it takes no {option}.")
    if not _reads_names(state):
        raise ValueError(
            f"{option} needs a RAIL model on an encoder that embeds text, such as clip, siglip2 or "
            "vlm:NAME."
        )


def described_classes(state: ModelState, classes: Any) -> dict[Label, tuple[str, ...]]:
    """Return each label of a list, a mapping or a file, with its descriptions if it has any."""
    if classes is None:
        return {}
    _require_names(state, "--classes")
    if isinstance(classes, str | os.PathLike):
        classes = read_classes(Path(classes).expanduser())
    given = classes if isinstance(classes, Mapping) else dict.fromkeys(classes, ())
    labels = as_labels(state.classes, check_labels(list(given), "classes").tolist())
    descriptions = (
        (texts,) if isinstance(texts, str) else tuple(texts) for texts in given.values()
    )
    return dict(zip(labels, descriptions, strict=True))


def prompts_with(
    state: ModelState, templates: Any, classes: Mapping[Label, tuple[str, ...]]
) -> Prompts:
    """Add the descriptions of `classes`, and templates: for all, or in a mapping by domain."""
    descriptions = {label: texts for label, texts in classes.items() if texts}
    prompts = state.prompts.updated(descriptions=descriptions)
    if templates is None:
        return prompts
    given = dict(templates) if isinstance(templates, Mapping) else {"": templates}
    _require_names(state, "--template" if list(given) == [""] else "--templates")
    by_domain = {domain: check_templates(texts) for domain, texts in given.items()}
    prompts = replace(prompts, templates=by_domain.pop("", prompts.templates))
    return prompts.updated(by_domain=by_domain)


def warn_of_missing_templates(prompts: Prompts, domains: Iterable[str]) -> None:
    missing = sorted(set(domains).difference(prompts.by_domain))
    if prompts.by_domain and missing:
        message = f"There is no template for {some_of(missing)}; using {prompts.templates[0]!r}."
        warnings.warn(message, stacklevel=2)


def with_names_embedded(state: ModelState, labels: list[Label]) -> ModelState:
    """Give `labels` the class embeddings of their prompts, in place of any that they had."""
    if not labels or not _reads_names(state):
        return state
    state, embedder = state.tied_to_encoder(), cast(TextEmbedder, state.encoder)
    state.require_same_encoder()
    return state.with_head(state.head_copy().add_classes(state.prompts.embed(embedder, labels)))


def with_names(
    state: ModelState,
    labels: Iterable[Label],
    asked: Iterable[Label] = (),
    prompts: Prompts | None = None,
) -> ModelState:
    """Embed the `labels` of images and the `asked` ones, if they are new to the vocabulary.

    With `prompts`, remember those, and also embed any label that they word anew.
    """
    if not _reads_names(state):
        return state
    vocabulary, asked = state.head.class_embeddings, list(asked)
    new = [label for label in dict.fromkeys([*asked, *labels]) if label not in vocabulary]
    reworded = []
    if prompts is not None and prompts != state.prompts:
        reworded = [label for label in vocabulary if prompts.of(label) != state.prompts.of(label)]
        state = replace(state, prompts=prompts)
    state = replace(state, unasked=state.unasked.union(new).difference(asked))
    return with_names_embedded(state, new + reworded)


def without_unused_names(state: ModelState, labels: Iterable[Label]) -> ModelState:
    """Take those `labels` out of the vocabulary that only images brought, and that have none."""
    unused = state.unasked.intersection(labels).difference(state.learned_classes)
    if not unused:
        return state
    head = state.head_copy().remove_classes(list(unused.intersection(state.classes)))
    return replace(state, head=head, unasked=state.unasked - unused)
