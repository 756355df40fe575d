"""The facts that ``skcl info`` prints, which a file's header holds so that it needs no torch."""

from dataclasses import asdict

import numpy as np
from sklearn.base import BaseEstimator

from skcl._core import Record, cells_of
from skcl._images import Reading
from skcl.classifier._classifier import state_of
from skcl.classifier._queries import grades_of
from skcl.classifier._recipe import method_of
from skcl.classifier._state import ModelState
from skcl.embedding import Embedder, name_of
from skcl.rail import adapter_of, order_of, tuning_facts


def _how_it_reads(state: ModelState, encoder: Embedder) -> Record:
    facts = {"resize": encoder.resize or "published", "layers": np.asarray(encoder.layers).tolist()}
    facts |= asdict(Reading.of(encoder))
    if state.adaptation is not None:
        facts["adapted"] = {"blocks": state.adaptation.n_blocks, "images": len(state.trained_on)}
    if encoder.revision is not None:
        facts["encoder_revision"] = encoder.revision
    if state.has_vocabulary:
        prompts = state.prompts
        facts |= {"templates": list(prompts.templates), "prompt_ensemble": prompts.ensemble}
        if prompts.by_domain:
            facts["domain_templates"] = {k: list(v) for k, v in prompts.by_domain.items()}
    return facts


def summary_of(model: BaseEstimator) -> Record:
    """Describe a model. Its ``method`` is None unless it is a classifier."""
    state = state_of(model)
    head, encoder, fingerprint = state.head, state.encoder, state.known_encoder
    facts: Record = {
        "method": method_of(head),
        "estimator": " ".join(repr(adapter_of(head)).split()),
        "fusion": state.has_vocabulary,
        "encoder": None if encoder is None else name_of(encoder),
        "encoder_identity": None if fingerprint is None else fingerprint.identity,
        "n_forgotten": len(state.forgotten),
        "rows_held": len(state.rows.kept),
        **tuning_facts(head),
    }
    if order_of(head):
        facts["grades"] = grades_of(model)
    if encoder is not None:
        facts |= _how_it_reads(state, encoder)
    counts = head.class_count_.tolist() if hasattr(head, "class_count_") else []
    classes = zip(state.classes, counts, strict=False)
    entries = [{"label": label, "count": count} for label, count in classes]
    if state.has_tags:
        facts["multilabel"] = True
    if state.has_tags and state.can_answer:
        n_known = (~np.isnan(cells_of(state.rows.column("label"), state.classes))).sum(axis=0)
        for entry, known, threshold in zip(entries, n_known, head.thresholds_, strict=True):
            entry |= {"n_known": int(known), "threshold": float(threshold)}
    return facts | {"classes": entries}
