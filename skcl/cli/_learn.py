"""``skcl learn``."""

from __future__ import annotations

import os
import shutil
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import skcl
from skcl.cli._models import (
    as_labels,
    hint_at_text_tower,
    labels_for,
    new_model,
    prompts_for,
    read_source,
    reading_images,
    require_classifier,
    require_names,
    warn_of_missing_templates,
    with_domains,
)
from skcl.cli._options import DEFAULT_ENCODER, add_model, add_training, name
from skcl.cli._output import counted, say, some_of

if TYPE_CHECKING:
    from skcl.datasets import ImageSet
    from skcl.embedding import Embedder
    from skcl.pipeline import Changes, IncrementalPipeline

SUMMARY = "create or update a model; images it has already learned are passed over"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_argument
    add("sources", nargs="*", metavar="SOURCE", help="a folder of class folders, or a manifest")
    add("--label", type=name, metavar="NAME", help="take each SOURCE as images of this one class")
    add("--classes", metavar="FILE", help="class names to predict zero-shot, with any descriptions")
    add_training(command)
    add("--relearn", action="store_true", help="undo earlier corrections of these images")
    add("--dry-run", action="store_true", help="show the classes and their counts, and stop")
    add("--compact", action="store_true", help="from now on, save only what cannot be rebuilt")
    add(
        "--trust-encoder",
        action="store_true",
        help="accept the encoder, if an old model file does not know it after an upgrade",
    )


def _refuse_other_options(model: IncrementalPipeline, args: Namespace) -> None:
    require_classifier(model)
    stored: dict[str, object] = {"method": skcl.pipeline.method_of(model)}
    if isinstance(learner := skcl.pipeline.learner_of(model), skcl.DUCTClassifier):
        stored["epochs"] = learner.epochs
        if learner.backbone is not None:
            stored["trainable_blocks"] = learner.trainable_blocks or "all"
    for key in ("method", "epochs", "trainable_blocks"):
        if getattr(args, key) not in (None, stored.get(key)):
            flag = f"--{key.replace('_', '-')}"
            how = f"with {flag} {stored[key]}" if key in stored else f"without {flag}"
            raise ValueError(
                f"{args.model} was made {how}. Leave the option out, or use a new file."
            )


def _training_images(source: str, args: Namespace) -> ImageSet:
    images = read_source(source, args, labelled=args.label is None)
    if args.label is not None:
        images = replace(images, labels=np.full(len(images), args.label))
    held_out = np.isin(images.splits, ("val", "test"))
    if held_out.all():
        raise ValueError(f"Every image in {source} is marked val or test; none is for training.")
    if held_out.any():
        say(f"{held_out.sum()} images marked val or test are not learned")
    return with_domains(images[~held_out], source)


def _read_classes(args: Namespace) -> dict[str, tuple[str, ...]]:
    return skcl.datasets.read_classes(Path(args.classes).expanduser(), args.encoding)


def _show(images: ImageSet | None, args: Namespace) -> None:
    counts = Counter([] if images is None else sorted(images.labels.tolist()))
    if args.classes is not None:
        counts.update(dict.fromkeys(_read_classes(args), 0))
    for label, count in counts.items():
        print(f"{count:10}  {label}")
    total, classes = counted(counts.total(), "image"), counted(len(counts), "class", "es")
    print(f"{total} in {classes}. This was a dry run: nothing is learned.")


@contextmanager
def _keeping_embeddings(embedder: Embedder, model: Path, small: bool) -> Iterator[None]:
    """Without a cache, keep the embeddings beside the model until it has been saved."""
    if embedder.cache_dir is not None or not small:
        yield
        return
    embedder.cache_dir = _scratch_cache(model)
    try:
        yield
    except BaseException:
        if _scratch_cache(model).exists():
            say(f"the embeddings made so far are kept in {_scratch_cache(model)} for the next run")
        raise
    finally:
        embedder.cache_dir = None


def _scratch_cache(model: Path) -> Path:
    return model.with_name(f".{model.name}.cache")


def _update(model: IncrementalPipeline, images: ImageSet | None, args: Namespace) -> Changes:
    prompts, named = prompts_for(model, args), []
    if args.classes is not None:
        require_names(model, "--classes")
        classes = _read_classes(args)
        named = as_labels(model, list(classes))
        described = zip(named, classes.values(), strict=True)
        prompts = prompts.updated(
            descriptions={label: texts for label, texts in described if texts}
        )
    if images is None:
        skcl.pipeline.use_prompts(model, prompts, named)
        return skcl.pipeline.Changes()
    labels = labels_for(model, images)
    warn_of_missing_templates(images, prompts, args)
    if prompts.by_domain:
        prompts = prompts.seen_in(zip(labels, images.domains.tolist(), strict=True))
    return skcl.pipeline.learn_images(
        model, images.paths, np.array(labels), images.domains, prompts, named, args.relearn
    )


def _report(changes: Changes, images: ImageSet) -> None:
    for row in list(changes.moved)[:20]:
        old, new = changes.former[row], str(images.labels[row])
        kept = " The model keeps no rows, so it has both." if row in changes.still_learned else ""
        print(f"Relabelled {images.paths[row]}, which moved from {old!r} to {new!r}.{kept}")
    if len(changes.moved) > 20:
        print(f"Relabelled {len(changes.moved) - 20} more that moved.")
    if changes.corrected:
        paths = images.paths[changes.corrected].tolist()
        print(f"Kept the corrected label of {counted(len(paths), 'image')}: {some_of(paths)}.")
    if changes.banned:
        paths = images.paths[changes.banned].tolist()
        print(f"Left out {counted(len(paths), 'forgotten image')}: {some_of(paths)}.")
    if changes.banned or changes.corrected:
        print("--relearn would take them as the source has them.")
    if changes.tied:
        print(f"Tied {counted(changes.tied, 'row')} of an older file to their images.")


def run(args: Namespace) -> None:
    if Path(args.model).is_dir():
        raise ValueError(f"{args.model} is a folder. Give the model file first, then the images.")
    edits = args.classes, args.template, args.templates, args.compact, args.trust_encoder
    if not args.sources and not (any(edits) if Path(args.model).exists() else args.classes):
        raise ValueError("Give a SOURCE of images, or class names with --classes FILE.")
    parts = [_training_images(source, args) for source in args.sources]
    images = skcl.datasets.ImageSet.concatenate(parts) if parts else None
    if args.dry_run:
        return _show(images, args)

    with skcl.persistence.locked(args.model) as path:
        if exists := path.exists():
            model = skcl.pipeline.as_pipeline(skcl.load(path, args.device))
        else:
            say(f"creating {args.model} with the encoder {args.encoder or DEFAULT_ENCODER}")
            model = new_model(args)
        _refuse_other_options(model, args)
        learned = set(skcl._core.learned_labels(model[-1]).tolist())
        known = set(getattr(model[-1], "classes_", np.empty(0)).tolist())
        small = len(model) > 1  # the output of DUCT's frozen blocks is not
        with reading_images(model, args) as embedder, _keeping_embeddings(embedder, path, small):
            if args.trust_encoder:
                model.trust_encoder()
            changes = _update(model, images, args)
            if not exists:
                hint_at_text_tower(model)
        if args.cache_dir is not None:
            embedder.cache_dir = os.path.abspath(os.path.expanduser(args.cache_dir))
        if changes or any(edits) or args.encoder or args.cache_dir:
            compact = args.compact or (exists and skcl.persistence.is_compact(path))
            skcl.save(model, path, compact=compact)
        shutil.rmtree(_scratch_cache(path), ignore_errors=True)

    classes, now = model.classes_.tolist(), skcl._core.learned_labels(model[-1]).tolist()
    if images is not None:
        n_passed = len(images) - len(changes.new) - len(changes.moved) - len(changes.banned)
        n_new = counted(len(changes.new), "new image")
        print(f"Learned {n_new} and passed over {n_passed} already learned. ", end="")
    print(f"Classes in {args.model}: {len(classes)}.")
    if added := [label for label in now if label not in learned]:
        print(f"New classes: {some_of(added, 20)}.")
    if named := [label for label in classes if label not in known.union(now)]:
        print(f"New names, predicted zero-shot: {some_of(named, 20)}.")
    if images is not None:
        _report(changes, images)
