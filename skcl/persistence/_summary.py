"""The facts that ``skcl info`` prints, which a file's header holds so that it needs no torch."""

from sklearn.base import BaseEstimator

from skcl._core import Record
from skcl.embedding import name_of
from skcl.pipeline import (
    IncrementalPipeline,
    classifier_of,
    embedder_of,
    fingerprint_of,
    learner_of,
    method_of,
)
from skcl.rail import RAILFusion, adapter_state


def summary_of(model: BaseEstimator) -> Record:
    """Describe a model. Its ``method`` is None unless it is a classifier."""
    classifier, learner, embedder = classifier_of(model), learner_of(model), embedder_of(model)
    state, fingerprint, classes = adapter_state(classifier), fingerprint_of(model), []
    if hasattr(classifier, "class_count_"):
        pairs = zip(classifier.classes_.tolist(), classifier.class_count_.tolist(), strict=True)
        classes = [{"label": label, "count": count} for label, count in pairs]
    facts: Record = {
        "method": method_of(model),
        "estimator": " ".join(repr(learner).split()),
        "fusion": isinstance(classifier, RAILFusion),
        "encoder": None if embedder is None else name_of(embedder),
        "encoder_identity": None if fingerprint is None else fingerprint.identity,
        "rows_held": 0 if state is None else len(state.ids.held),
    }
    if state is not None and state.tuning is not None:
        chosen = state.tuning.chosen._asdict().items()
        facts["chosen"] = {k: v for k, v in chosen if k != "gamma" or hasattr(learner, "gammas")}
        facts["tuned_on_rows"] = state.tuning.n_rows
    if facts["fusion"]:
        facts["adapter_weight"] = classifier.adapter_weight
    if embedder is not None and embedder.revision is not None:
        facts["encoder_revision"] = embedder.revision
    if embedder is not None and facts["fusion"] and isinstance(model, IncrementalPipeline):
        prompts = model.state_.prompts
        facts["templates"] = list(prompts.templates)
        facts["prompt_ensemble"] = prompts.ensemble
        if prompts.by_domain:
            facts["domain_templates"] = {k: list(v) for k, v in prompts.by_domain.items()}
    return facts | {"classes": classes}
