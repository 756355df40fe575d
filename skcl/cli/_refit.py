"""``skcl refit``."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import numpy as np

import skcl
from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._models import given_for_this_run
from skcl.cli._options import add_encoder, add_model, add_resize, add_width, positive
from skcl.cli._trying import USUAL_ENCODERS, try_encoders

if TYPE_CHECKING:
    from skcl._core import Record
    from skcl.classifier import ImageClassifier

SUMMARY = "change the method or its settings without the images, or the encoder with them"
_SETTINGS = ("alpha", "gamma", "balance")
_CHANGES = ("method", *_SETTINGS, "width", "encoder", "layers", "resize")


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
    add_width(command)
    add_encoder(command, "embeds every image again, from the paths that the model has")
    add(
        "--layers",
        type=_layers,
        metavar="auto|none|N,N",
        help="the encoder's inner layers to use; embeds every image again",
    )
    add_resize(command, "embeds every image again")
    add(
        "--try",
        dest="candidates",
        nargs="*",
        metavar="ENCODER",
        help="only compare these with the model's own encoder, on some of its images (default: "
        f"{', '.join(USUAL_ENCODERS)}, a download of 2.2 GB)",
    )
    add("--sample", type=positive, default=400, metavar="N", help="for --try (default: 400)")
    add_editing(command, device=False)


def _described(model: ImageClassifier) -> Record:
    embedder, able = skcl.pipeline.embedder_of(model), skcl.pipeline.capabilities_of(model)
    encoder: Record = {} if embedder is None else {"encoder": skcl.embedding.name_of(embedder)}
    if embedder is not None:
        encoder["resize"] = embedder.resize or "published"
    if embedder is not None and embedder.layers is not None:
        encoder["layers"] = np.asarray(embedder.layers).tolist()
    in_use = {name: value for name, value in able.settings().items() if name in _SETTINGS}
    if able.parts is not None and able.state is not None:
        in_use["part_weights"] = able.settings()["part_weights"]
    if (width := skcl.classifier.width_of(able.learner)) is not None:
        in_use["width"] = width
    return {"method": able.method, **encoder, **in_use}


def _refit(model: ImageClassifier, args: Namespace) -> Outcome:
    before = _described(model)
    names = *_SETTINGS, "width", "layers", "resize"
    params = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    if params.get("layers") == []:
        params["layers"] = None
    embedder = skcl.classifier.embedder_for_refit(model, args.method, args.encoder, params)
    if embedder is not None:
        if args.cache_dir is not None:
            embedder.cache_dir = os.path.abspath(args.cache_dir)
        stored = embedder.get_params()
        embedder.set_params(**given_for_this_run(args))
        model.refit(method=args.method, encoder=embedder, **params)[0].set_params(**stored)
    elif params or args.method or hasattr(model, "retune") or before["method"] == "duct":
        model.refit(method=args.method, **params)
    else:
        raise ValueError(
            "Say what to change: --method, --alpha, --gamma, --balance, --width, --encoder, "
            "--layers or --resize."
        )
    after = _described(model)
    lines = [f"{k}: {before.get(k, 'none')} -> {v}" for k, v in after.items() if before.get(k) != v]
    dropped = (name for name in ("layers", "width") if name in before and name not in after)
    lines += [f"{name}: {before[name]} -> none" for name in dropped]
    return Outcome(lines or ["The settings stay as they were."], {"before": before, "after": after})


def run(args: Namespace) -> None:
    if args.candidates is None:
        edit(args, _refit)
    elif given := [k for k in _CHANGES if getattr(args, k) is not None]:
        raise ValueError(f"--try changes nothing, so it takes no --{given[0]}.")
    else:
        try_encoders(args)
