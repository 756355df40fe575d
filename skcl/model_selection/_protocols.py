"""The two protocols of the RAIL paper, in which every domain has labels of its own."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from skcl._core import ByLabel, Data, Label, check_choice, some_of
from skcl.model_selection._evaluate import Experiment, Scoring
from skcl.model_selection._results import SequentialResult
from skcl.model_selection._split import Domain, SequentialDomainSplit
from skcl.rail import RAILDual, RAILFusion, adapter_of

_XTAIL_ORDERS = {
    "I": "aircraft caltech dtd eurosat flower food mnist pet car sun",
    "II": "car aircraft pet food sun mnist flower dtd caltech eurosat",
}


def xtail_order(domains: Sequence[str], order: str = "I") -> list[str]:
    """Put X-TAIL's data sets, or some of them, in one of the paper's two orders.

    Parameters
    ----------
    domains : sequence of str
        Names such as ``"pets"``, ``"oxford_pets"`` or ``"OxfordPet"``. Repeats are dropped.
    order : {"I", "II"}, default="I"
        The alphabetical order of the main table, or the random one of the appendix.

    Returns
    -------
    names : list of str
        For ``SequentialDomainSplit(order=...)``.

    Examples
    --------
    >>> from skcl.model_selection import xtail_order
    >>> xtail_order(["dtd", "oxford_pets", "stanford_cars"], "II")
    ['stanford_cars', 'oxford_pets', 'dtd']
    """
    keys = _XTAIL_ORDERS[check_choice("order", order, _XTAIL_ORDERS)].split()
    places = {}
    for name in dict.fromkeys(map(str, domains)):
        core = re.sub(r"^(fgvc|oxford|stanford)|s$", "", re.sub(r"[^a-z]", "", name.lower()))
        if core not in keys:
            raise ValueError(f"{name!r} is not one of X-TAIL's data sets: {some_of(keys, 10)}.")
        places[name] = keys.index(core)
    return sorted(places, key=places.__getitem__)


def _kept_apart(
    experiment: Experiment, embeddings: ByLabel[Data] | None
) -> tuple[Experiment, dict[int, Data] | None]:
    """Number the labels domain by domain, and return the class embeddings under those numbers."""
    y = np.empty(len(experiment.y), np.int64)
    pairs: list[tuple[Label, Label]] = []
    # By name, so that a tie between two domains' classes breaks the same way in every order.
    for domain in sorted(experiment.domains, key=lambda domain: domain.name):
        rows = domain.rows
        labels, y[rows] = np.unique(experiment.y[rows], return_inverse=True)
        y[rows] += len(pairs)
        pairs += [(domain.name, label) for label in labels.tolist()]
    if embeddings is None and isinstance(experiment.classifier, RAILFusion):
        embeddings = experiment.classifier.class_embeddings
    if embeddings is None:
        return replace(experiment, y=y), None
    vectors: list[Any] = [
        embeddings.get(f"{name}/{label}", embeddings.get(label)) for name, label in pairs
    ]
    missing = [pair for pair, vector in zip(pairs, vectors, strict=True) if vector is None]
    if missing:
        raise ValueError(f"There is no class embedding for {some_of(missing)}.")
    return replace(experiment, y=y), dict(enumerate(vectors))


def _with_vocabulary(classifier: BaseEstimator, embeddings: Mapping[int, Data] | None) -> Any:
    model = clone(classifier)
    return model.set_params(class_embeddings=embeddings) if isinstance(model, RAILFusion) else model


def evaluate_xtail(
    estimator: BaseEstimator,
    X: Data,
    y: Data,
    groups: Data,
    cv: SequentialDomainSplit | None = None,
    *,
    scoring: Scoring = None,
) -> SequentialResult:
    """Evaluate with no domain hint: a prediction ranges over the labels of every domain.

    Labels are kept apart by domain, so "crane" in two domains is two classes. A `RAILFusion` gives
    each the embedding of ``"domain/label"`` if it has one, and otherwise that of the label.

    Parameters
    ----------
    estimator, X, y, groups, cv, scoring
        As in `evaluate_sequential`. The paper uses 16 shots, and the orders of `xtail_order`.

    Returns
    -------
    result : SequentialResult
        The score matrix and its metrics.

    Examples
    --------
    >>> from skcl import RAILDual
    >>> from skcl.datasets import load_digit_domains
    >>> from skcl.model_selection import evaluate_xtail
    >>> evaluate_xtail(RAILDual(), *load_digit_domains()).transfer  # no zero-shot without fusion
    0.0
    """
    experiment, embeddings = _kept_apart(
        Experiment.of(estimator, X, y, groups, cv, scoring, labels_apart=True), None
    )
    experiment = replace(experiment, classifier=_with_vocabulary(experiment.classifier, embeddings))
    return experiment.run([experiment.domains])[0]


def evaluate_mtil(
    estimator: BaseEstimator,
    X: Data,
    y: Data,
    groups: Data,
    cv: SequentialDomainSplit | None = None,
    *,
    scoring: Scoring = None,
    class_embeddings: ByLabel[Data] | None = None,
    hint: str = "given",
) -> SequentialResult:
    """Evaluate with a domain hint: one classifier for each domain, over its own labels.

    Until a domain is learned it is scored zero-shot within its labels, or not at all (NaN) if there
    are no class embeddings.

    Parameters
    ----------
    estimator, X, y, groups, cv, scoring
        As in `evaluate_sequential`. The paper uses 5 shots.
    class_embeddings : mapping, default=None
        A vector for each ``"domain/label"`` or label. By default those of a `RAILFusion`.
    hint : {"given", "zero-shot"}, default="given"
        With ``"zero-shot"``, a row goes to the domain of its zero-shot label and is wrong if that
        is not its own. This is the routing that the paper compares with fusion.

    Returns
    -------
    result : SequentialResult
        The score matrix and its metrics.

    Examples
    --------
    >>> from skcl import RAILDual
    >>> from skcl.datasets import load_digit_domains
    >>> from skcl.model_selection import evaluate_mtil
    >>> evaluate_mtil(RAILDual(), *load_digit_domains()).forgetting
    0.0
    """
    check_choice("hint", hint, ("given", "zero-shot"))
    if hint == "zero-shot" and scoring is not None:
        raise ValueError('hint="zero-shot" counts a row as wrong or right, so it takes no scoring.')
    experiment = Experiment.of(
        estimator, X, y, groups, cv, scoring, labels_apart=True
    ).transformed()
    experiment, embeddings = _kept_apart(experiment, class_embeddings)
    if hint == "zero-shot" and embeddings is None:
        raise ValueError('hint="zero-shot" needs class_embeddings, or a RAILFusion.')

    scores = np.full((len(experiment.domains),) * 2, np.nan)
    zero_shot = np.zeros(len(scores))
    untrained = RAILDual(parts=getattr(adapter_of(experiment.classifier), "parts", None))

    def score(model: BaseEstimator, domain: Domain) -> float:
        if hint == "given" or embeddings is None:
            return experiment.score(model, domain.test)
        routes = experiment.predictions(RAILFusion(untrained, embeddings), domain.test)
        hits = experiment.predictions(model, domain.test) == experiment.y[domain.test]
        return float(np.mean(hits & np.isin(routes, experiment.y[domain.rows])))

    for j, domain in enumerate(experiment.domains):
        labels = np.unique(experiment.y[domain.rows])
        own = None
        if embeddings is not None:
            own = {label: embeddings[label] for label in labels.tolist()}
            scores[:j, j] = zero_shot[j] = score(RAILFusion(untrained, own), domain)
        model = experiment.learn(_with_vocabulary(experiment.classifier, own), domain.train, labels)
        scores[j:, j] = score(model, domain)
    return experiment.result(scores, None if embeddings is None else zero_shot)
