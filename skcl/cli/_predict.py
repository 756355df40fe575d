"""``skcl predict``."""

from __future__ import annotations

import json
import shutil
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import skcl
from skcl.cli._figures import drift_warnings
from skcl.cli._html import add_html, write_page
from skcl.cli._models import (
    note_cache,
    open_model,
    read_source,
    reading_images,
    typed_labels,
)
from skcl.cli._options import (
    add_encoder,
    add_json,
    add_model,
    add_reading,
    fraction,
    not_empty,
    positive,
)
from skcl.cli._output import print_csv, say

if TYPE_CHECKING:
    from skcl._core import Record
    from skcl.classifier import ImageClassifier
    from skcl.datasets import ImageSet
    from skcl.runtime import Answerer, Answers, SavedModel

SUMMARY = "label images, as CSV"
_ON_DRIFT = (
    "Label a few hundred of them, chosen at random. skcl calibrate on those gives figures that do "
    "apply, and skcl learn on more of them makes the model better."
)


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_argument
    add("source", metavar="SOURCE", help="a folder, a file that lists images, or one image")
    add("--top-k", type=positive, default=1, metavar="K", help="labels for each image")
    add("--explain", type=positive, metavar="K", help="also give the K nearest learned images")
    add(
        "--unknown",
        type=fraction,
        metavar="RATE",
        help="give no label where the familiarity is below RATE, such as 0.05",
    )
    add(
        "--heat-maps",
        nargs="?",
        const=True,
        metavar="LABEL",
        help="also show where: what speaks for the answer, or for LABEL",
    )
    add(
        "--copy-to",
        type=not_empty,
        metavar="DIR",
        help="also copy each image into a folder for its label there",
    )
    add_html(command)
    add_json(command, "a JSON list instead")
    add_encoder(command)
    add_reading(command, labelled=False)


def _columns(answerer: Answerer, args: Namespace) -> list[str]:
    """Return the table's header, which is the same on a day without images."""
    rules, has_unknown = answerer.rules(), args.unknown is not None
    has_tags = isinstance(rules, skcl.runtime.TagRules)
    columns = ["path", "labels" if has_tags else "label", "confidence"]
    if has_tags:
        columns += [f"probability_{tag}" for tag in answerer.classes]
    for rank in range(2, min(args.top_k, len(answerer.classes)) + 1):
        columns += [f"label_{rank}", f"confidence_{rank}"]
    if has_unknown:
        columns.append("familiarity")
    if args.heat_maps is not None:
        columns += ["x", "y", "heat"]
    for rank in range(1, (args.explain or 0) + 1):
        columns += [f"nearest_{rank}", f"nearest_label_{rank}", f"similarity_{rank}"]
    if has_unknown and not has_tags:
        columns += ["guess", "guess_confidence"]
    if rules.promise is not None:
        columns.append("sure")
    return columns


def _cells(answer: Record) -> Record:
    """Return an answer as one row of the table."""
    cells = defaultdict(str, answer.get("hottest", {}) | answer)
    if "labels" in answer:
        cells["labels"] = "?" if answer["labels"] is None else ";".join(map(str, answer["labels"]))
        cells |= {f"probability_{tag}": p for tag, p in answer["probabilities"].items()}
    else:
        best = answer["top"][0]
        cells["label"] = None if answer["label"] is None else str(answer["label"])
        cells |= {"guess": str(best["label"]), "guess_confidence": best["confidence"]}
    for rank, guess in enumerate(answer.get("top", []), 1):
        cells |= {f"label_{rank}": str(guess["label"]), f"confidence_{rank}": guess["confidence"]}
    for rank, example in enumerate(answer.get("nearest", []), 1):
        cells[f"nearest_{rank}"] = example["path"] or example["id"]
        cells[f"nearest_label_{rank}"] = str(example["label"])
        cells[f"similarity_{rank}"] = example["similarity"]
    return cells


def _quick_model(args: Namespace) -> SavedModel | None:
    """Return the model without its estimators, if it has no need of them under these options."""
    for_estimators = args.explain, args.heat_maps, args.encoder, args.backend, args.precision
    if any(option is not None for option in for_estimators) or args.device not in ("auto", "cpu"):
        return None
    return skcl.persistence.load_for_answers(args.model, args.unknown is not None, args.device)


def _gpu_may_be_quicker(images: ImageSet, args: Namespace) -> bool:
    """Only torch knows whether it can use a GPU, but a driver's own program is a sign of one."""
    has_driver = any(map(shutil.which, ("nvidia-smi", "amd-smi", "rocm-smi")))
    return has_driver and args.device == "auto" and len(images) > skcl.runtime.FEW_IMAGES


def _quick_answers(model: SavedModel, images: ImageSet, args: Namespace) -> Answers:
    if args.cache_dir is not None:
        note_cache(model.state.get("caches", ()), args)
        model.cache_dir = skcl.runtime.absolute_folder(args.cache_dir)
    return model.answer(skcl._images.as_pictures(images.paths), args.top_k, args.unknown)


def _answers(model: ImageClassifier | SavedModel, args: Namespace) -> Answers:
    if skcl.datasets.is_empty_folder(args.source):
        say(f"there are no images in {args.source}")
        return skcl.runtime.Answers()
    images = read_source(args.source, args, labelled=False)
    if isinstance(model, skcl.runtime.SavedModel):
        if not _gpu_may_be_quicker(images, args):
            return _quick_answers(model, images, args)
        model = open_model(args.model, args.device)
    is_named = isinstance(args.heat_maps, str)
    with reading_images(model, args):
        skcl.classifier.convert_for_patches(model, args.unknown)
        return model.answer(
            images,
            top_k=args.top_k,
            explain=args.explain,
            unknown=args.unknown,
            heat_maps=args.heat_maps is not None,
            heat_label=typed_labels(model, [args.heat_maps])[0] if is_named else None,
        )


def run(args: Namespace) -> None:
    source = Path(args.source).expanduser().resolve()
    if args.copy_to and Path(args.copy_to).expanduser().resolve().is_relative_to(source):
        raise ValueError("--copy-to must be outside SOURCE, or the copies would be labelled again.")
    model = _quick_model(args) or open_model(args.model, args.device)
    answers = _answers(model, args)
    if args.copy_to:
        answers.copy_to(args.copy_to)
    warnings = drift_warnings(answers.drift, _ON_DRIFT)
    if answers and answers[0]["sure"] is not None:
        say(f"sure of {sum(answer['sure'] for answer in answers)} of the {len(answers)} answers")
    if args.html is not None:
        title = f"Labels from {args.model}"
        maps = [None] * len(answers) if answers.heat_maps is None else answers.heat_maps
        shown = [answer | {"map": heat} for answer, heat in zip(answers, maps, strict=True)]
        write_page(args.html, "predict", model, title=title, answers=shown, warnings=warnings)
    if args.json:
        print(json.dumps(answers))
    else:
        is_saved = isinstance(model, skcl.runtime.SavedModel)
        answerer: Any = model if is_saved else skcl.classifier.answerer_of(model)
        print_csv(_columns(answerer, args), map(_cells, answers))
