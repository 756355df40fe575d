"""What an evaluation returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skcl import metrics
from skcl._core import Label, Record

_RAIL_METRICS = ("transfer", "average", "last", "forgetting")
_METRICS = (*_RAIL_METRICS, "a_bar", "a_b")


def _plain(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _percent(value: float) -> str:
    return "-" if math.isnan(value) else f"{100 * value:.1f}"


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
    """

    domains: list[Label]
    scores: np.ndarray
    n_test: np.ndarray
    zero_shot: np.ndarray | None = None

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
    def a_bar(self) -> float:
        """The mean over the steps of :func:`skcl.metrics.pooled_accuracy`."""
        return float(metrics.pooled_accuracy(self.scores, self.n_test).mean())

    @property
    def a_b(self) -> float:
        """The accuracy on all test rows after the last step."""
        return float(metrics.pooled_accuracy(self.scores, self.n_test)[-1])

    def to_dict(self) -> Record:
        """Return the domains, the scores and RAIL's four metrics for JSON, with None for NaN."""
        scores = [[_plain(score) for score in row] for row in self.scores]
        values = {name: _plain(getattr(self, name)) for name in _RAIL_METRICS}
        extra = {} if self.zero_shot is None else {"zero_shot": self.zero_shot.tolist()}
        return {"domains": list(self.domains), "scores": scores, **values, **extra}

    def _summary(self) -> str:
        figures = [f"{name.title()} {_percent(getattr(self, name))}" for name in _RAIL_METRICS]
        if self.zero_shot is not None:
            figures.append(f"Zero-shot {_percent(self.zero_shot.mean())}")
        return "   ".join(figures)

    def __repr__(self) -> str:
        return f"<SequentialResult of {len(self.domains)} domains: {self._summary()}>"

    def __str__(self) -> str:
        table = [["after \\ on", *map(str, self.domains)]]
        if self.zero_shot is not None:
            table.append(["zero-shot", *map(_percent, self.zero_shot)])
        for domain, scores in zip(self.domains, self.scores, strict=True):
            table.append([str(domain), *map(_percent, scores)])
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
        figures = (
            f"{title} {_percent(self.mean[name])} +- {_percent(self.std[name])}"
            for name, title in titles.items()
        )
        return f"Over {len(self.results)} orders: " + "   ".join(figures)
