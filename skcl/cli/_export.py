"""``skcl export``."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import skcl
from skcl.cli._models import follow_moved_encoder, open_model
from skcl.cli._options import add_json, add_model
from skcl.cli._output import counted, print_outcome

SUMMARY = "write a model as an ONNX file, which runs without torch"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_argument
    add("out", metavar="OUT.onnx", help="the file to write")
    add(
        "--from",
        dest="inputs",
        choices=("pixels", "features"),
        help="the graph's input (default: pixels, if the model has an encoder)",
    )
    add(
        "--with-features",
        action="store_true",
        help="allow a graph from which the images' features can be read, as that of auto is",
    )
    add(
        "--sure",
        action=BooleanOptionalAction,
        default=True,
        help="give that output, if the model has an error rate; it needs --with-features",
    )
    add(
        "--familiarity",
        action=BooleanOptionalAction,
        help="give that output; it needs --with-features (default: for a calibrated dual)",
    )
    add(
        "--dtype",
        choices=("auto", "float32", "float64"),
        default="auto",
        help="in which the graph computes (default: float32, if that changes next to nothing)",
    )
    add("--encoder", metavar="NAME", help="only if the model's own has moved")
    add_json(command)


def _lines(facts: dict[str, Any], has_tags: bool, path: str) -> Iterator[str]:
    yield (
        f"Wrote {path}: {counted(facts['classes'], 'class', 'es')} from {facts['inputs']}, "
        f"{facts['bytes'] / 1e6:.1f} MB, in {facts['dtype']}. Its probabilities were within "
        f"{facts['largest_difference']:.0e} of the model's."
    )
    if len(facts["outputs"]) > 1:
        yield f"Its outputs are {', '.join(facts['outputs'])}."
    if has_tags:
        yield "answer has 1 for each tag that is given. The metadata has the thresholds."
    elif "answer" in facts["outputs"]:
        yield "Take the label from answer. The highest probability ignores the limit on misses."
    if facts["weights_file"]:
        yield f"Its weights are in {facts['weights_file']}. Keep the two files together."


def run(args: Namespace) -> None:
    if Path(args.out).suffix.lower() != ".onnx":  # and so it is never the model, or another
        raise ValueError(f"The file to write must end in .onnx; got {args.out}.")
    model = open_model(args.model, "cpu")
    follow_moved_encoder(model, args.encoder)
    facts = skcl.export.exported(
        model,
        args.out,
        inputs=args.inputs or "auto",
        with_features=args.with_features,
        sure=args.sure,
        familiarity=args.familiarity,
        dtype=args.dtype,
    )
    lines = _lines(facts, skcl.classifier.has_tags(model), args.out)
    print_outcome(args, {"path": args.out, **facts}, lines)
