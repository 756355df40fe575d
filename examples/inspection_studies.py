"""Finding wrong labels, beside cleanlab; finding unknown images; the cost of leave-one-out."""

import time
import warnings
from collections.abc import Callable

import numpy as np
from _data import SEVEN, Data, each_set, options, table
from against_refitting import wrong_labels
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

from skcl import RAILDual
from skcl.inspection import familiarity, label_issues, leave_one_out


def timed(work: Callable, *arguments: object) -> tuple:
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def by_skcl(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return label_issues(RAILDual().fit(X, y, ids=list(map(str, range(len(y)))))).ids.astype(int)


def by_cleanlab(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    peer = LogisticRegression(C=10, max_iter=1000)
    probabilities = cross_val_predict(peer, X, y, cv=5, method="predict_proba")
    return get_label_quality_scores(y, probabilities).argsort()


def wrong_label_row(data: Data) -> list[float]:
    X, truth = normalize(data.X[~data.test]), np.unique(data.y[~data.test], return_inverse=True)[1]
    y = wrong_labels(truth)[1]
    ranked, seconds = zip(*(timed(find, X, y) for find in (by_skcl, by_cleanlab)), strict=True)
    wrong = y != truth
    return [*(wrong[rows[: wrong.sum()]].sum() / wrong.sum() for rows in ranked), *seconds]


def unknown_row(data: Data, elsewhere: np.ndarray | None) -> list[float]:
    """Return the mean over the quarters of the classes, each left out in turn."""
    classes = np.random.default_rng(0).permutation(np.unique(data.y))
    quarters = np.array_split(classes, min(4, len(classes)))
    return np.mean([without(data, some, elsewhere) for some in quarters], axis=0).tolist()


def without(data: Data, unknown: np.ndarray, elsewhere: np.ndarray | None) -> list[float]:
    known = ~np.isin(data.y, unknown)
    model = RAILDual().fit(data.X[known & ~data.test], data.y[known & ~data.test])
    familiar = familiarity(model, data.X[known & data.test])

    def separation(X: np.ndarray | None) -> float:
        if X is None:
            return np.nan
        strange = familiarity(model, X)
        return roc_auc_score([1] * len(familiar) + [0] * len(strange), [*familiar, *strange])

    return [separation(data.X[~known & data.test]), separation(elsewhere), np.mean(familiar < 0.05)]


def with_mean(rows: dict[str, list[float]]) -> list[tuple[str, list[float]]]:
    return [*rows.items(), ("Mean", np.nanmean(list(rows.values()), axis=0).tolist())]


def main() -> None:
    folder = options(__doc__).data
    warnings.filterwarnings("ignore", "The least populated class|Mean of empty slice")
    sets = dict(each_set(folder))
    found = with_mean({name: wrong_label_row(data) for name, data in sets.items()})
    table(
        "Wrong labels in the top tenth",
        ["Set", "`label_issues`", "cleanlab", "Time, with the fit", "cleanlab's"],
        ([name, *v[:2], *(f"{seconds:.2f} s" for seconds in v[2:])] for name, v in found),
    )

    def others(name: str) -> np.ndarray | None:  # only these seven share an encoder
        rows = [sets[n].X[sets[n].test][::5] for n in SEVEN if name in SEVEN and n != name]
        return np.vstack(rows) if rows else None

    found = with_mean({name: unknown_row(data, others(name)) for name, data in sets.items()})
    table(
        "Familiarity",
        ["Set", "AUROC, unknown classes", "AUROC, other data sets", "Known images rejected"],
        ([name, *(f"{x:.3f}".replace("nan", "-") for x in v[:2]), v[2]] for name, v in found),
    )

    y = np.arange(200 if folder is None else 10_000) % 100
    model, fit = timed(RAILDual().fit, np.random.default_rng(0).normal(size=(len(y), 768)), y)
    print(
        f"\nLeave-one-out on {len(y):,} rows costs {timed(leave_one_out, model)[1] / fit:.1f} fits"
    )


if __name__ == "__main__":
    main()
