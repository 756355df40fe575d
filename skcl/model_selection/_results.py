"""What an evaluation returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skcl import metrics
from skcl._core import Label, Record

_TITLES = {
    "transfer": "Transfer",
    "average": "Average",
    "last": "Last",
    "backward_transfer": "Backward transfer",
    "forgetting": "Forgetting",
}
_METRICS = (*_TITLES, "a_bar", "a_b")


def _plain(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


@dataclass(frozen=True, eq=False)
class SequentialResult:
    """The accuracy on every domain after every step. ``print`` shows it as a table.

    Attributes
    ----------
    domains : list
        The domains, in the order in which they were learned.
    scores : ndarray of shape (n_domains, n_domains)
        ``scores[i, j]`` is the accuracy on domain j after step i, as a fraction.
    n_test : ndarray of shape (n_domains,)
        Number of test rows in each domain.
    zero_shot : ndarray of shape (n_domains,) or None
        The accuracy on each domain before any step, for a model that has class embeddings.
    scoring : str or None
        The name of the scorer, if all these are its scores in place of accuracies.
    pooled_scores : ndarray of shape (n_domains,) or None
        With a scorer and one model for all domains: see `so_far`.
    """

    domains: list[Label]
    scores: np.ndarray
    n_test: np.ndarray
    zero_shot: np.ndarray | None = None
    scoring: str | None = None
    pooled_scores: np.ndarray | None = None

    def as_text(self, score: float) -> str:
        """Write a score as the table does: an accuracy in per cent, and any other as it is."""
        if math.isnan(score):
            return "-"
        return f"{100 * score:z.1f}" if self.scoring is None else f"{score:z.3f}"

    @property
    def transfer(self) -> float:
        """See :func:`skcl.metrics.transfer_accuracy`."""
        return metrics.transfer_accuracy(self.scores)

    @property
    def average(self) -> float:
        """See :func:`skcl.metrics.average_accuracy`."""
        return metrics.average_accuracy(self.scores)

    @property
    def last(self) -> float:
        """See :func:`skcl.metrics.last_accuracy`."""
        return metrics.last_accuracy(self.scores)

    @property
    def forgetting(self) -> float:
        """See :func:`skcl.metrics.forgetting`."""
        return metrics.forgetting(self.scores)

    @property
    def backward_transfer(self) -> float:
        """See :func:`skcl.metrics.backward_transfer`."""
        return metrics.backward_transfer(self.scores)

    @property
    def so_far(self) -> np.ndarray:
        """The score after each step, on the test rows of all domains up to that one together."""
        if self.pooled_scores is not None:
            return self.pooled_scores
        return metrics.pooled_accuracy(self.scores, self.n_test)

    @property
    def a_bar(self) -> float:
        """The mean of `so_far`: the average incremental accuracy."""
        return float(self.so_far.mean())

    @property
    def a_b(self) -> float:
        """The accuracy on all test rows after the last step."""
        return float(self.so_far[-1])

    def to_dict(self) -> Record:
        """Return the domains, the scores and the metrics for JSON, with None for NaN."""
        scores = [[_plain(score) for score in row] for row in self.scores]
        values = {name: _plain(getattr(self, name)) for name in _METRICS}
        extra: Record = {} if self.scoring is None else {"scoring": self.scoring}
        if self.zero_shot is not None:
            extra["zero_shot"] = list(map(_plain, self.zero_shot))
        return {"domains": list(self.domains), "scores": scores, **values, **extra}

    def _summary(self) -> str:
        figures = [
            f"{title} {self.as_text(getattr(self, name))}" for name, title in _TITLES.items()
        ]
        if self.zero_shot is not None:
            figures.append(f"Zero-shot {self.as_text(self.zero_shot.mean())}")
        return "   ".join(figures)

    def __repr__(self) -> str:
        return f"<SequentialResult of {len(self.domains)} domains: {self._summary()}>"

    def __str__(self) -> str:
        table = [["after \\ on", *map(str, self.domains)]]
        if self.zero_shot is not None:
            table.append(["zero-shot", *map(self.as_text, self.zero_shot)])
        for domain, scores in zip(self.domains, self.scores, strict=True):
            table.append([str(domain), *map(self.as_text, scores)])
        title_width, *widths = (max(5, *map(len, column)) for column in zip(*table, strict=True))
        lines = [
            "  ".join([title.ljust(title_width), *map(str.rjust, cells, widths)])
            for title, *cells in table
        ]
        return "\n".join([*lines, self._summary()])


@dataclass(frozen=True, eq=False)
class OrdersResult:
    """The results of several orders of the same domains. ``print`` shows the DUCT paper's metrics.

    Attributes
    ----------
    results : list of SequentialResult
        One for each order.
    """

    results: list[SequentialResult]

    def _over_orders(self, reduce: Callable[[list[float]], float]) -> dict[str, float]:
        return {name: float(reduce([getattr(r, name) for r in self.results])) for name in _METRICS}

    @property
    def mean(self) -> dict[str, float]:
        """The mean over the orders of each metric of `SequentialResult`, by name."""
        return self._over_orders(np.mean)

    @property
    def std(self) -> dict[str, float]:
        """The population standard deviation over the orders of each metric, by name."""
        return self._over_orders(np.std)

    def to_dict(self) -> Record:
        """Return ``orders``, ``mean`` and ``std`` for JSON, with None for NaN."""
        return {
            "orders": [result.to_dict() for result in self.results],
            "mean": {name: _plain(value) for name, value in self.mean.items()},
            "std": {name: _plain(value) for name, value in self.std.items()},
        }

    def __repr__(self) -> str:
        return f"<OrdersResult: {self}>"

    def __str__(self) -> str:
        titles = {"a_bar": "A-bar", "a_b": "A_B", "last": "Last", "forgetting": "Forgetting"}
        as_text = self.results[0].as_text
        figures = (
            f"{title} {as_text(self.mean[name])} +- {as_text(self.std[name])}"
            for name, title in titles.items()
        )
        return f"Over {len(self.results)} orders: " + "   ".join(figures)
