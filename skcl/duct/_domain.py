"""From one state to the next: a domain's labels, its progress bar and its `Update`."""

import warnings
from dataclasses import replace

import numpy as np
import torch

from skcl._core import Params, progress_bar
from skcl.duct._backbone import Inputs
from skcl.duct._consolidation import Update
from skcl.duct._recipe import Plan, Recipe
from skcl.duct._state import DUCTState


def learn_domain(
    state: DUCTState, params: Params, X: Inputs, y: np.ndarray, declared: np.ndarray
) -> DUCTState:
    """Return the state after one more domain."""
    plan = Plan.of(params)
    recipe = Recipe.of(params, len(X), images=isinstance(X, list))
    labels = state.labels.extended(y).extended(declared)
    targets = labels.encode(y)
    counts = np.bincount(targets, minlength=len(labels)).astype(float)
    n_classes = int(np.count_nonzero(counts))
    if n_classes == 1 or len(X) < max(10, 2 * n_classes):
        warnings.warn(
            f"DUCT treats each call as a whole domain, and this one has {len(X)} row(s) of "
            f"{n_classes} class(es). For small updates, use RAILDual or RAILPrimal.",
            stacklevel=3,
        )
    counts[: len(state.labels)] += state.counts
    n_domains = len(state.learned.similarities)
    random = np.random.RandomState([state.seed, n_domains])
    trains = plan.use_merging or plan.method == "finetune"
    total = len(X) * (recipe.epochs + 5 if trains else 2)
    with (
        progress_bar(params["progress"], f"Domain {n_domains + 1}", total, "row") as bar,
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        backbone, current = state.networks(params, updating=True)
        update = Update(backbone, X, targets, recipe, random, bar.update)
        learned = update.learn(state.learned, current, plan, len(labels))
    state = state.with_encoder_completed(params)
    return replace(state, labels=labels, counts=counts, learned=learned)
