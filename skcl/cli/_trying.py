"""``skcl refit --try``."""

from __future__ import annotations

import json
from argparse import Namespace
from typing import TYPE_CHECKING

import skcl
from skcl.cli._figures import with_interval
from skcl.cli._models import given_for_this_run, open_model
from skcl.cli._output import counted, say

if TYPE_CHECKING:
    from skcl._core import Record

USUAL_ENCODERS = ("clip", "siglip2", "facebook/dinov2-small")


def _line(result: Record) -> str:
    name = result["encoder"] + " (the model's own)" * result["current"]
    if "error" in result:
        return f"{'cannot be used':>14}{'':33}{name}"
    return f"{with_interval(result):32}{result['images_a_second']:13.1f}  {name}"


def try_encoders(args: Namespace) -> None:
    model = open_model(args.model, args.device)
    if (own := skcl.pipeline.embedder_of(model)) is None:
        raise ValueError("The model takes features, so it has no images to try encoders on.")
    trial, name_of = skcl.inspection.EncoderTrial.of(model, args.sample), skcl.embedding.name_of
    as_auto = str(own.layers) == "auto" and own.resize == "whole"
    candidates = {(name_of(own), as_auto): (name_of(own), own)}
    for name in args.candidates or USUAL_ENCODERS:
        embedder = skcl.classifier.as_embedder(name, "auto", args.device, cache_dir=None)
        candidates.setdefault((name_of(embedder), True), (name, embedder))
    results: list[Record] = []
    for name, embedder in candidates.values():
        say(f"trying {name} on {counted(len(trial.learned), 'image')}")
        facts = {"encoder": name, "current": embedder is own}
        try:
            results.append(facts | trial.run(embedder.set_params(**given_for_this_run(args))))
        except (OSError, ValueError) as error:
            say(f"warning: {error}")
            results.append(facts | {"error": str(error)})
    results.sort(key=lambda result: -result.get("accuracy", -1))
    if "error" in (best := results[0]):
        raise ValueError("None of the encoders could be tried.")
    if args.json:
        print(json.dumps(results))
        return
    print(
        f"{'Accuracy (%, 95% interval)':30}Images a second  Encoder", *map(_line, results), sep="\n"
    )
    print(f"Each is with --method auto, and measured on {best['measured_on']}.")
    print("Nothing was changed. To take one, give its name as --encoder, with --method auto.")
