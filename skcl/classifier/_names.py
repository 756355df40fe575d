"""Keeping fusion's vocabulary in step with the labels and their prompts."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from skcl._core import Label, check_labels, learned_labels, some_of
from skcl.classifier._labels import as_labels
from skcl.datasets import read_classes
from skcl.embedding import Prompts, TextEmbedder, check_templates, embeds_classes
from skcl.pipeline import IncrementalPipeline, capabilities_of, embedder_of, remember_encoders


def text_embedder(model: IncrementalPipeline) -> TextEmbedder | None:
    """Return the embedder, if the model can turn class names into class embeddings."""
    embedder = embedder_of(model)
    return embedder if embeds_classes(embedder) and capabilities_of(model).fused else None


def _require_names(model: IncrementalPipeline, option: str) -> None:
    if text_embedder(model) is None:
        raise ValueError(
            f"{option} needs a RAIL model on an encoder that embeds text, such as clip, siglip2 or "
            "vlm:NAME."
        )


def prompts_with(model: IncrementalPipeline, templates: Any) -> Prompts:
    """Return the model's prompts with other templates: for all, or in a mapping by domain."""
    prompts = model.state_.prompts
    if templates is None:
        return prompts
    given = dict(templates) if isinstance(templates, Mapping) else {"": templates}
    _require_names(model, "--template" if list(given) == [""] else "--templates")
    by_domain = {domain: check_templates(some) for domain, some in given.items()}
    prompts = replace(prompts, templates=by_domain.pop("", prompts.templates))
    return prompts.updated(by_domain=by_domain)


def warn_of_missing_templates(prompts: Prompts, domains: Iterable[str]) -> None:
    if prompts.by_domain and (missing := sorted(set(domains).difference(prompts.by_domain))):
        message = f"There is no template for {some_of(missing)}; using {prompts.templates[0]!r}."
        warnings.warn(message, stacklevel=2)


def described_classes(model: IncrementalPipeline, classes: Any) -> dict[Label, tuple[str, ...]]:
    """Return each label of a list, a mapping or a file, with its descriptions if it has any."""
    if classes is None:
        return {}
    _require_names(model, "--classes")
    if isinstance(classes, str | os.PathLike):
        classes = read_classes(Path(classes).expanduser())
    given = classes if isinstance(classes, Mapping) else dict.fromkeys(classes, ())
    y = check_labels(list(given), "classes")
    labels = as_labels(model, y.tolist()) if y.dtype.kind == "U" else y.tolist()
    texts = ((some,) if isinstance(some, str) else tuple(some) for some in given.values())
    return dict(zip(labels, texts, strict=True))


def add_names(
    model: IncrementalPipeline,
    labels: Iterable[Label],
    prompts: Prompts | None = None,
    asked: Iterable[Label] = (),
) -> bool:
    """Embed the `labels` of images and the `asked` ones if they are new, and say if any was.

    With `prompts`, remember those, and also embed any label that they word anew.
    """
    if (embedder := text_embedder(model)) is None:
        return False
    before, known, asked = model.state_.prompts, model[-1].class_embeddings, list(asked)
    prompts = before if prompts is None else prompts
    new = wanted = [label for label in dict.fromkeys([*asked, *labels]) if label not in known]
    if prompts != before:
        wanted = new + [label for label in known if prompts.of(label) != before.of(label)]
    if wanted:
        remember_encoders(model)
        model[-1].add_classes(prompts.embed(embedder, wanted))
    unasked = model.state_.unasked.union(new).difference(asked)
    model.state_ = replace(model.state_, prompts=prompts, unasked=unasked)
    return bool(wanted) or prompts != before


def drop_unused_names(model: IncrementalPipeline, labels: Iterable[Label]) -> None:
    """Take those `labels` out of the vocabulary that only images brought, and that have none."""
    if not (unasked := model.state_.unasked.intersection(labels)):
        return
    vocabulary, learned = model[-1].class_embeddings, learned_labels(model[-1]).tolist()
    gone = unasked.difference(learned)
    model.remove_classes([label for label in gone if label in vocabulary])
    model.state_ = replace(model.state_, unasked=model.state_.unasked - gone)


def reword(model: IncrementalPipeline, labels: Iterable[Label]) -> None:
    """Embed renamed `labels` by their new names, unless descriptions stand for them."""
    prompts, embedder = model.state_.prompts, text_embedder(model)
    if embedder and (plain := [label for label in labels if label not in prompts.descriptions]):
        remember_encoders(model)
        model.add_classes(prompts.embed(embedder, plain))
