"""``skcl learn``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import skcl
from skcl.cli._models import (
    as_labels,
    domains_of,
    hint_at_text_tower,
    new_model,
    prompts_for,
    read_source,
    reading_images,
    require_classifier,
    require_names,
)
from skcl.cli._options import DEFAULT_ENCODER, add_model, add_training
from skcl.cli._output import counted, say, some_of

if TYPE_CHECKING:
    from skcl.datasets import ImageSet
    from skcl.pipeline import Changes, IncrementalPipeline

SUMMARY = "create or update a model; images it has already learned are passed over"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_argument
    add("source", nargs="?", metavar="SOURCE", help="a folder of class folders, or a manifest")
    add("--classes", metavar="FILE", help="class names to predict zero-shot, with any descriptions")
    add_training(command)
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
    for name in ("method", "epochs", "trainable_blocks"):
        if getattr(args, name) not in (None, stored.get(name)):
            flag = f"--{name.replace('_', '-')}"
            how = f"with {flag} {stored[name]}" if name in stored else f"without {flag}"
            raise ValueError(
                f"{args.model} was made {how}. Leave the option out, or use a new file."
            )


def _training_images(args: Namespace) -> ImageSet:
    images = read_source(args.source, args)
    held_out = np.isin(images.splits, ("val", "test"))
    if held_out.all():
        raise ValueError(
            f"Every image in {args.source} is marked val or test; none is for training."
        )
    if held_out.any():
        say(f"{held_out.sum()} images marked val or test are not learned")
    return images[~held_out]


def _update(model: IncrementalPipeline, images: ImageSet | None, args: Namespace) -> Changes:
    prompts, named = prompts_for(model, args), []
    if args.classes is not None:
        require_names(model, "--classes")
        classes = skcl.datasets.read_classes(Path(args.classes).expanduser(), args.encoding)
        named = as_labels(model, list(classes))
        described = zip(named, classes.values(), strict=True)
        prompts = prompts.updated(
            descriptions={label: texts for label, texts in described if texts}
        )
    if images is None:
        skcl.pipeline.use_prompts(model, prompts, named)
        return skcl.pipeline.Changes()
    labels = as_labels(model, images.labels.tolist())
    domains = domains_of(images, args.source, prompts, args)
    if prompts.by_domain:
        prompts = prompts.seen_in(zip(labels, domains, strict=True))
    return skcl.pipeline.learn_images(
        model, images.paths, np.array(labels), images.domains, prompts, named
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
    if changes.tied:
        print(f"Tied {counted(changes.tied, 'row')} of an older file to their images.")


def run(args: Namespace) -> None:
    if Path(args.model).is_dir():
        raise ValueError(f"{args.model} is a folder. Give the model file first, then the images.")
    edits = args.classes, args.template, args.templates, args.compact, args.trust_encoder
    if args.source is None and not (any(edits) if Path(args.model).exists() else args.classes):
        raise ValueError("Give a SOURCE of images, or class names with --classes FILE.")
    images = None if args.source is None else _training_images(args)

    with skcl.persistence.locked(args.model) as path:
        if exists := path.exists():
            model = skcl.pipeline.as_pipeline(skcl.load(path, args.device))
        else:
            say(f"creating {args.model} with the encoder {args.encoder or DEFAULT_ENCODER}")
            model = new_model(args)
        _refuse_other_options(model, args)
        learned = set(skcl._core.learned_labels(model[-1]).tolist())
        known = set(getattr(model[-1], "classes_", np.empty(0)).tolist())
        with reading_images(model, args):
            if args.trust_encoder:
                model.trust_encoder()
            changes = _update(model, images, args)
            if not exists:
                hint_at_text_tower(model)
        if changes or any(edits) or args.encoder is not None:
            compact = args.compact or (exists and skcl.persistence.is_compact(path))
            skcl.save(model, path, compact=compact)

    classes, now = model.classes_.tolist(), skcl._core.learned_labels(model[-1]).tolist()
    if images is not None:
        n_passed = len(images) - len(changes.new) - len(changes.moved)
        n_new = counted(len(changes.new), "new image")
        print(f"Learned {n_new} and passed over {n_passed} already learned. ", end="")
    print(f"Classes in {args.model}: {len(classes)}.")
    if added := [label for label in now if label not in learned]:
        print(f"New classes: {some_of(added, 20)}.")
    if named := [label for label in classes if label not in known.union(now)]:
        print(f"New names, predicted zero-shot: {some_of(named, 20)}.")
    if images is not None:
        _report(changes, images)
