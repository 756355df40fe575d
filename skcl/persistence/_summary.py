"""The facts that ``skcl info`` prints, which a file's header holds so that it needs no torch."""

import numpy as np
from sklearn.base import BaseEstimator

from skcl._core import Record
from skcl.classifier import figures_of, holdout_facts
from skcl.embedding import name_of
from skcl.pipeline import IncrementalPipeline, capabilities_of, embedder_of, fingerprint_of


def summary_of(model: BaseEstimator) -> Record:
    """Describe a model. Its ``method`` is None unless it is a classifier."""
    able, embedder, fingerprint = capabilities_of(model), embedder_of(model), fingerprint_of(model)
    classifier, classes = able.model, []
    if hasattr(classifier, "class_count_"):
        pairs = zip(classifier.classes_.tolist(), classifier.class_count_.tolist(), strict=True)
        classes = [{"label": label, "count": count} for label, count in pairs]
    facts: Record = {
        "method": able.method,
        "estimator": " ".join(repr(able.learner).split()),
        "fusion": able.fused,
        "encoder": None if embedder is None else name_of(embedder),
        "encoder_identity": None if fingerprint is None else fingerprint.identity,
        "rows_held": len(able.rows.kept),
        **able.facts(),
    }
    if embedder is not None:
        facts["resize"] = embedder.resize or "published"
        facts["layers"] = np.asarray(embedder.layers).tolist()
    if embedder is not None and embedder.revision is not None:
        facts["encoder_revision"] = embedder.revision
    if embedder is not None and able.fused and isinstance(model, IncrementalPipeline):
        prompts = model.state_.prompts
        facts["templates"] = list(prompts.templates)
        facts["prompt_ensemble"] = prompts.ensemble
        if prompts.by_domain:
            facts["domain_templates"] = {k: list(v) for k, v in prompts.by_domain.items()}
    return facts | {"classes": classes}


def accuracies_of(model: BaseEstimator) -> Record:
    """Return what a model that has just been calibrated for saving knows of its accuracy."""
    return {"figures": figures_of(model), "holdout": holdout_facts(model)}
