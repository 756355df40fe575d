"""From options to sources, templates and the settings of an embedder."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import skcl
from skcl.cli._output import counted, say, some_of

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from skcl.classifier import ImageClassifier
    from skcl.datasets import ImageSet
    from skcl.embedding import Embedder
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
        group_by=getattr(args, "group_by", None),
        path_column=args.path_column,
        no_label=getattr(args, "no_label", None),
    )
    args.paths_read += images.paths.tolist()
    if labelled:
        names = sorted(set(images.labels.tolist()))
        found = f"{counted(len(images), 'image')} in {counted(len(names), 'class', 'es')}"
        say(f"read {source} as {images.kind}: {found}: {some_of(names, 10)}")
    for problem in images.skipped:
        say(f"skipped: {problem}")
    return images


@contextmanager
def leaving_no_forgotten_copies(args: Namespace) -> Iterator[None]:
    """After a command, delete the images that it unpacked and that its model has forgotten."""
    args.paths_read = []
    try:
        yield
    finally:
        if args.paths_read and skcl.datasets.unpacked_folders(args.paths_read) and _has_model(args):
            with suppress(skcl.persistence.ModelFileError):  # of which the command has told
                model = skcl.pipeline.as_pipeline(skcl.load(args.model))
                skcl.classifier.delete_copies_read_again(model, args.paths_read)


def _has_model(args: Namespace) -> bool:
    return "model" in args and Path(args.model).expanduser().is_file()


def _note_cache(model: BaseEstimator, args: Namespace) -> None:
    """Let forget clear the cache of this run, though the command may never save the model."""
    folder = str(skcl.embedding.absolute_folder(args.cache_dir))
    if folder in skcl.pipeline.caches_of(model) or not _has_model(args):
        return
    try:
        skcl.persistence.note_cache(args.model, folder)
    except OSError as error:
        say(f"forget will not clear {folder}. Noting it beside the model failed: {error.strerror}")


def read_templates(args: Namespace) -> dict[str, tuple[str, ...]] | None:
    """Return the templates of each domain that the options give, with "" for all others."""
    found = {}
    if args.templates is not None:
        found = skcl.datasets.read_templates(Path(args.templates).expanduser(), args.encoding)
    return found | ({} if args.template is None else {"": tuple(args.template)}) or None


def hint_at_text_tower(model: IncrementalPipeline) -> None:
    """Point out a text tower that a new model leaves unused."""
    able, embedder = skcl.pipeline.capabilities_of(model), skcl.pipeline.embedder_of(model)
    if able.fused or able.method == "duct" or embedder is None:
        return
    if skcl.embedding.encoder_of(embedder).two_towers:
        name = skcl.embedding.name_of(embedder)
        say(f"{name} also embeds text; --encoder vlm:{name} would use the class names too")


def open_model(path: str | Path, device: str = "auto") -> ImageClassifier:
    """Load any of skcl's classifiers as the one class that the commands work on."""
    return skcl.classifier.image_classifier(skcl.load(path, device))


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
    able = skcl.pipeline.capabilities_of(model)
    if given and embedder is able.backbone and not able.learner.trainable_blocks:
        flag = min(given).replace("_", "-")
        raise ValueError(f"--{flag} cannot help with --trainable-blocks all, as nothing is frozen.")
    if "cache_dir" in given:
        _note_cache(model, args)
    stored = {name: getattr(embedder, name) for name in given}
    yield embedder.set_params(**given)
    if embedder.cache_dir is not None:  # the source may still have images that were forgotten
        banned = skcl.pipeline.as_pipeline(model).state_.banned
        skcl.embedding.clear_from_cache(embedder.cache_dir, banned)
    embedder.set_params(**stored)
