"""``skcl refit``."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING

import skcl
from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._figures import with_interval
from skcl.cli._models import given_for_this_run, open_model, settings_for_this_run
from skcl.cli._options import (
    add_bands_and_range,
    add_encoder,
    add_model,
    add_ordered,
    add_resize,
    add_width,
    flag_of,
    given,
    positive,
)
from skcl.cli._output import PART_REMOVED, say, some_of

if TYPE_CHECKING:
    from skcl._core import Record
    from skcl.classifier import ImageClassifier

SUMMARY = "change the method or its settings without the images, or the encoder with them"
_CHANGES = (
    "method",
    "alpha",
    "gamma",
    "balance",
    "ordered",
    "width",
    "encoder",
    "layers",
    "resize",
    "bands",
    "value_range",
)


def _layers(text: str) -> str | list[int]:
    if text == "auto":
        return text
    return [] if text == "none" else [positive(part.strip()) for part in text.split(",")]


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_argument
    add(
        "--method",
        choices=("auto", "dual", "primal"),
        help="auto gives what learn would, and reads the images again if it must",
    )
    add("--alpha", type=float, help="the ridge penalty")
    add("--gamma", type=float, help="the scale of the dual's kernel")
    add("--balance", type=float, help="how much to even out class sizes, from 0 to 1")
    add_ordered(command)
    add_width(command)
    add_encoder(command, "embeds every image again, from the paths that the model has")
    add(
        "--layers",
        type=_layers,
        metavar="auto|none|N,N",
        help="the encoder's inner layers to use; embeds every image again",
    )
    add_resize(command, "embeds every image again")
    add_bands_and_range(command)
    add(
        "--try",
        dest="candidates",
        nargs="*",
        metavar="ENCODER",
        help="only compare these with the model's own encoder, on some of its images (default: "
        "clip, siglip2, facebook/dinov2-small, a download of 2.2 GB)",
    )
    add("--sample", type=positive, default=400, metavar="N", help="for --try (default: 400)")
    add_editing(command, device=False)


def _refit(model: ImageClassifier, args: Namespace) -> Outcome:
    changes = given(args, _CHANGES)
    if changes.get("layers") == []:
        changes["layers"] = None
    options = skcl.classifier.options_of(model)
    if not changes and options["method"] in ("dual", "primal") and not options.get("tune"):
        raise ValueError(
            "Say what to change: --method, --alpha, --gamma, --balance, --ordered, --width, "
            "--encoder, --layers, --resize, --bands or --value-range."
        )
    former_classes = skcl.classifier.classes_of(model)
    with (
        settings_for_this_run(model, args, keep_cache=True)
        if given_for_this_run(args)
        else nullcontext()
    ):
        report = model.refit(**changes).report_

    lines = []
    for name in report.after | report.before:
        before, after = report.before.get(name, "none"), report.after.get(name, "none")
        if before != after:
            lines.append(f"{name}: {before} -> {after}")
    dropped = sorted(set(former_classes).difference(skcl.classifier.classes_of(model)))
    if dropped:
        lines.append(f"Dropped the classes that had only a name: {some_of(dropped, 20)}.")
    if "adapted_on_images" in report.before.keys() - report.after.keys():
        lines.append(PART_REMOVED)
    return Outcome(lines or ["The settings stay as they were."], asdict(report))


def _trial_line(result: Record) -> str:
    name = result["encoder"] + (" (the model's own)" if result["current"] else "")
    if "error" in result:
        return f"{'cannot be used':47}{name}"
    return f"{with_interval(result):32}{result['images_a_second']:13.1f}  {name}"


def _try_encoders(args: Namespace) -> None:
    model = open_model(args.model, args.device)
    say(f"trying each encoder on up to {args.sample} images")
    results = skcl.inspection.try_encoders(
        model, args.candidates, sample=args.sample, **given_for_this_run(args)
    )
    if args.json:
        print(json.dumps(results))
        return
    print(f"{'Accuracy (%, 95% interval)':30}Images a second  Encoder")
    print(*map(_trial_line, results), sep="\n")
    print(f"Each is with --method auto, and measured on {results[0]['measured_on']}.")
    print("Nothing was changed. To take one, give its name as --encoder, with --method auto.")


def run(args: Namespace) -> None:
    changes = given(args, _CHANGES)
    if args.candidates is None:
        edit(args, _refit)
    elif changes:
        raise ValueError(f"--try changes nothing, so it takes no {flag_of(min(changes))}.")
    else:
        _try_encoders(args)
