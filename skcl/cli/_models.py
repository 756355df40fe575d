"""Building a model from options, and opening a saved one."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import skcl
from skcl.cli._options import DEFAULT_ENCODER
from skcl.cli._output import counted, say, some_of

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from skcl._core import ByLabel, Data, Label
    from skcl.datasets import ImageSet
    from skcl.embedding import Embedder, Prompts
    from skcl.pipeline import IncrementalPipeline


def read_source(source: str, args: Namespace, labelled: bool = True) -> ImageSet:
    images = skcl.datasets.load_images(
        source,
        layout=getattr(args, "layout", "auto"),
        labelled=labelled,
        skip_unreadable=args.skip_unreadable,
        encoding=args.encoding,
        label_column=getattr(args, "label_column", None),
        root=args.image_root,
    )
    if labelled:
        classes = counted(len(set(images.labels.tolist())), "class", "es")
        say(f"read {source} as {images.kind}: {counted(len(images), 'image')} in {classes}")
    for problem in images.skipped:
        say(f"skipped: {problem}")
    return images


def new_classifier(args: Namespace, seed: int) -> BaseEstimator:
    if args.method == "duct":
        epochs = {} if args.epochs is None else {"epochs": args.epochs}
        return skcl.DUCTClassifier(random_state=seed, device=args.device, **epochs)
    if args.epochs is not None or args.trainable_blocks is not None:
        raise ValueError("--epochs and --trainable-blocks are for --method duct.")
    return new_adapter(args.method or "dual", args.device)


def new_adapter(method: str, device: str) -> BaseEstimator:
    kinds = {"auto": skcl.RAILDualCV, "dual": skcl.RAILDual, "primal": skcl.RAILPrimal}
    return kinds[method](device=device)


def fused(adapter: BaseEstimator, vocabulary: ByLabel[Data]) -> BaseEstimator:
    """Put an adapter behind zero-shot: the paper's way, or that of ``--method auto``."""
    if isinstance(adapter, skcl.RAILDualCV):
        return skcl.RAILFusion(adapter, vocabulary, adapter_weight="auto", gate="both")
    return skcl.RAILFusion(adapter, vocabulary)


def new_model(args: Namespace, seed: int = 0) -> IncrementalPipeline:
    """Return an unfitted pipeline. Under fusion its vocabulary is still empty."""
    classifier, make_pipeline = new_classifier(args, seed), skcl.pipeline.make_pipeline
    name = DEFAULT_ENCODER if args.encoder is None else args.encoder
    embedder = skcl.embedding.make_embedder(name, device=args.device)
    if args.trainable_blocks is not None:
        blocks = None if args.trainable_blocks == "all" else args.trainable_blocks
        return make_pipeline(classifier.set_params(backbone=embedder, trainable_blocks=blocks))
    if skcl.embedding.embeds_classes(embedder) and args.method != "duct":
        classifier = fused(classifier, {})
    return make_pipeline(embedder, classifier)


def hint_at_text_tower(model: IncrementalPipeline) -> None:
    """Point out a text tower that a new model leaves unused."""
    embedder = skcl.pipeline.embedder_of(model)
    if isinstance(model[-1], skcl.DUCTClassifier | skcl.RAILFusion) or embedder is None:
        return
    if skcl.embedding.encoder_of(embedder).two_towers:
        name = skcl.embedding.name_of(embedder)
        say(f"{name} also embeds text; --encoder vlm:{name} would use the class names too")


def uses_names(model: IncrementalPipeline) -> bool:
    """Say whether the model can turn class names into class embeddings."""
    embeds = skcl.embedding.embeds_classes(skcl.pipeline.embedder_of(model))
    return embeds and isinstance(model[-1], skcl.RAILFusion)


def require_names(model: IncrementalPipeline, option: str) -> None:
    if not uses_names(model):
        raise ValueError(
            f"{option} needs a RAIL model on an encoder that embeds text, such as --encoder "
            "siglip2 or --encoder vlm:NAME."
        )


def prompts_for(model: IncrementalPipeline, args: Namespace) -> Prompts:
    """Return the model's prompts, with the templates that the options give."""
    prompts = model.state_.prompts
    if args.method == "auto" and not len(getattr(model, "classes_", ())):
        prompts = replace(prompts, ensemble=True)
    if args.templates is not None:
        require_names(model, "--templates")
        by_domain = skcl.datasets.read_templates(Path(args.templates).expanduser(), args.encoding)
        prompts = replace(prompts, templates=by_domain.pop("", prompts.templates))
        prompts = prompts.updated(by_domain=by_domain)
    if args.template is not None:
        require_names(model, "--template")
        prompts = replace(prompts, templates=skcl.embedding.check_templates(args.template))
    return prompts


def with_domains(images: ImageSet, source: str) -> ImageSet:
    """Take a source without domains as one that is named after it."""
    return images if any(images.domains) else images.assign(domain=Path(source).resolve().stem)


def warn_of_missing_templates(images: ImageSet, prompts: Prompts, args: Namespace) -> None:
    missing = sorted(set(images.domains.tolist()).difference(prompts.by_domain))
    if args.templates is not None and missing and prompts.by_domain:
        say(f"{args.templates} has none for {some_of(missing)}; using {prompts.templates[0]!r}")


def require_classifier(model: BaseEstimator) -> None:
    learner = skcl.pipeline.learner_of(model)
    if not isinstance(learner, skcl.rail.RAILAdapter | skcl.DUCTClassifier):
        raise ValueError(f"The file holds a {type(learner).__name__}, which is not a classifier.")


def _point_at(embedder: Embedder, model: BaseEstimator, name: str, trusted: bool) -> None:
    """Give `embedder` the weights `name`, if they are the model's own in another place."""
    embedding, known = skcl.embedding, skcl.pipeline.fingerprint_of(model)
    named = embedding.make_embedder(name)
    if type(named) is not type(embedder):
        raise ValueError(embedding.OTHER_ENCODER.format(name))
    source = embedding.source_of(named)
    if source["model"] == embedding.source_of(embedder)["model"]:  # keep its revision
        source = {key: value for key, value in source.items() if value and key != "revision"}
    embedder.set_params(**source)
    if known is not None and not trusted:
        known.check(embedding.encoder_of(embedder), name)


def given_for_this_run(args: Namespace) -> dict[str, str]:
    """Return the options that change how images are embedded, and not the model."""
    names = "cache_dir", "backend", "precision"
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


@contextmanager
def reading_images(model: BaseEstimator, args: Namespace) -> Iterator[Embedder]:
    """Yield a model's embedder under ``--encoder`` and the options for this run."""
    embedder = skcl.pipeline.embedder_of(model)
    if embedder is None:
        raise ValueError(
            "The model takes features, not images. Save a pipeline that starts with an embedder."
        )
    if args.encoder is not None:
        _point_at(embedder, model, args.encoder, getattr(args, "trust_encoder", False))
    given = given_for_this_run(args)
    learner = skcl.pipeline.learner_of(model)
    if given and embedder is getattr(learner, "backbone", None) and not learner.trainable_blocks:
        flag = min(given).replace("_", "-")
        raise ValueError(f"--{flag} cannot help with --trainable-blocks all, as nothing is frozen.")
    stored = {name: getattr(embedder, name) for name in given}
    yield embedder.set_params(**given)
    embedder.set_params(**stored)


def as_labels(model: BaseEstimator, names: list[str]) -> list[Label]:
    """Return the model's labels for names typed or read as text. New ones take their type."""
    classes = getattr(skcl.pipeline.classifier_of(model), "classes_", None)
    labels, plain_name = [] if classes is None else classes.tolist(), skcl.datasets.plain_name
    known = {plain_name(str(label)): label for label in labels}
    if labels and not isinstance(labels[0], str):
        new = [name for name in dict.fromkeys(names) if name not in known]
        if text := [name for name in new if not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name)]:
            raise ValueError(
                f"The model's labels are numbers, and {some_of(text)} is not a plain integer. "
                "Use numbers, or give the model names with rename_classes."
            )
        known |= {name: int(name) for name in new}
    return [known.get(plain_name(name), plain_name(name)) for name in names]


def labels_for(model: BaseEstimator, images: ImageSet) -> list[Label]:
    """As `as_labels`. Release 0.1.0 named a list file's numbers after their folders if it could."""
    names = images.labels.tolist()
    if images.kind == skcl.datasets.LIST_FILES:
        known = set(map(str, getattr(skcl.pipeline.classifier_of(model), "classes_", ())))
        folders = (skcl.datasets.plain_name(Path(path).parent.name) for path in images.paths)
        pairs = zip(names, folders, strict=True)
        names = [
            folder if folder in known and name not in known else name for name, folder in pairs
        ]
    return as_labels(model, names)
