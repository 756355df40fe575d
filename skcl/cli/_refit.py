"""``skcl refit``."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

import skcl
from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._models import fused, given_for_this_run, new_adapter
from skcl.cli._options import add_encoder, add_model

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from skcl._core import Record
    from skcl.pipeline import IncrementalPipeline

SUMMARY = "change the method or its settings without the images, or the encoder with them"
_SETTINGS = ("alpha", "gamma", "balance")


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_argument
    add("--method", choices=("auto", "dual", "primal"), help="with no option, auto tunes again")
    add("--alpha", type=float, help="the ridge penalty")
    add("--gamma", type=float, help="the scale of the dual's kernel")
    add("--balance", type=float, help="how much to even out class sizes, from 0 to 1")
    add_encoder(command, "embeds every image again, from the paths that the model has")
    add_editing(command, device=False)


def _params(adapter: BaseEstimator, args: Namespace) -> Record:
    """Return the options as parameters. For a self-tuning adapter each is the only candidate."""
    params: Record = {}
    known = adapter.get_params()
    if args.method == "auto":  # it chooses again whatever an earlier option had fixed
        params = {f"{name}s": type(adapter)().get_params()[f"{name}s"] for name in _SETTINGS}
    for name in _SETTINGS:
        if (value := getattr(args, name)) is None:
            continue
        if not {name, f"{name}s"} & known.keys():
            raise ValueError(f"A {type(adapter).__name__} has no --{name}.")
        params |= {name: value} if name in known else {f"{name}s": [value]}
    return params


def _rebuilt(model: IncrementalPipeline, args: Namespace) -> IncrementalPipeline:
    from sklearn.base import clone

    pipeline, last = skcl.pipeline, model[-1]
    same = args.method in (None, pipeline.method_of(model))
    adapter = clone(pipeline.learner_of(model)) if same else new_adapter(args.method, args.device)
    adapter.set_params(**_params(adapter, args))
    prompts = replace(model.state_.prompts, ensemble=isinstance(adapter, skcl.RAILDualCV))
    fusion = isinstance(last, skcl.RAILFusion)
    if args.encoder is None:
        classifier = fused(adapter, last.class_embeddings) if fusion else adapter
        new = pipeline.with_classifier(model, classifier)
        pipeline.use_prompts(new, prompts, [])
        return new
    old = pipeline.embedder_of(model)
    if old is None or len(model) != 2:
        raise ValueError("--encoder needs a model that is an encoder and a classifier alone.")
    cache = old.cache_dir if args.cache_dir is None else os.path.abspath(args.cache_dir)
    embedder = skcl.embedding.make_embedder(args.encoder, device=args.device, cache_dir=cache)
    classifier = fused(adapter, {}) if skcl.embedding.embeds_classes(embedder) else adapter
    if classifier is adapter and not len(skcl._core.learned_labels(last)):
        raise ValueError(f"The model has only names, and {args.encoder} cannot embed those.")
    model.state_ = replace(model.state_, prompts=prompts)
    stored = embedder.get_params()
    embedder.set_params(**given_for_this_run(args))
    new = pipeline.with_encoder(model, embedder, classifier)
    embedder.set_params(**stored)
    return new


def _described(model: IncrementalPipeline) -> Record:
    embedder, state = skcl.pipeline.embedder_of(model), skcl.rail.adapter_state(model[-1])
    settings = {} if state is None else vars(state.settings)
    encoder = {} if embedder is None else {"encoder": skcl.embedding.name_of(embedder)}
    in_use = {name: settings[name] for name in _SETTINGS if name in settings}
    return {"method": skcl.pipeline.method_of(model), **encoder, **in_use}


def _refit(model: IncrementalPipeline, args: Namespace) -> Outcome:
    before, learner = _described(model), skcl.pipeline.learner_of(model)
    if isinstance(learner, skcl.DUCTClassifier) and (args.encoder is None or args.method is None):
        raise ValueError(
            "DUCT keeps no rows to refit on. To learn its images again with RAIL, give both "
            "--method and --encoder."
        )
    if args.encoder is not None or args.method not in (None, before["method"]):
        model = _rebuilt(model, args)
    elif (params := _params(learner, args)) or hasattr(learner, "retune") or args.method:
        model.refit(**params)
    else:
        raise ValueError("Say what to change: --method, --alpha, --gamma, --balance or --encoder.")
    after = _described(model)
    lines = [f"{k}: {before.get(k, 'none')} -> {v}" for k, v in after.items() if before.get(k) != v]
    facts = {"before": before, "after": after}
    return Outcome(lines or ["The settings stay as they were."], facts, model=model)


def run(args: Namespace) -> None:
    edit(args, _refit)
