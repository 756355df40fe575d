"""What the packages above may ask of a classifier, in place of testing its class."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.base import BaseEstimator

from skcl._core import Record
from skcl._store._head import Stage
from skcl._store._store import NO_ROWS, Store

UNDO_STEPS_WITHOUT_ROWS = 3  # such a model is kept whole for each of them


class Capabilities:
    """The answers for an estimator that is not skcl's. Each of ours has a subclass."""

    method: str | None = None  # the ``--method`` that makes such a classifier
    fused = False  # it has a vocabulary, and predicts from names
    self_tuning = False
    learns_by_domain = False  # each update must be one whole domain
    takes_groups = False  # of rows to leave out together
    corrects_rows = False  # it can forget or relabel one row exactly
    answers_from_rows = False  # its predictions need the rows' features, so an export has them

    def __init__(self, model: Any) -> None:
        self.model = model

    @property
    def learner(self) -> Any:
        """The estimator whose parameters say how it learns, inside any fusion."""
        return self.model

    @property
    def state(self) -> Any:
        """All that it has learned, or None. Other packages only tell one from another."""
        return None

    @property
    def backbone(self) -> Any:
        """What it runs its input through, if that is not features."""
        return None

    @property
    def fingerprint(self) -> Any:
        """What it knows of the encoder that is its backbone."""
        return None

    @property
    def parts(self) -> Sequence[int] | None:
        """The widths of the kinds of feature in its input, if it tells several apart."""
        return None

    def take_parts(self, parts: Sequence[int] | None) -> None:
        """Before it learns, take these as its `parts`, if it can use them."""

    @property
    def final_columns(self) -> slice:
        """The columns of its input by which images and class names are compared."""
        return slice(None if self.parts is None else self.parts[0])

    def trust_backbone(self) -> None:
        """Take the present backbone as its own, if it knows that only by a hash."""

    @property
    def rows(self) -> Store:
        """What it knows of the rows that it has learned."""
        return NO_ROWS

    def describe_rows(self, rows: Store) -> None:
        """Take `rows` as its own. They must make the same model."""
        raise NotImplementedError

    @property
    def keeps_every_row(self) -> bool:
        """Whether `rows` has all that it learned, with the features."""
        return False

    def require_rows(self, purpose: str) -> None:
        """Unless it keeps every row, say that `purpose` needs them, and what would keep them."""
        raise ValueError(
            f"{purpose} needs the rows that the model learned, and a {type(self.model).__name__} "
            "keeps none. RAILDual (--method dual or auto) does."
        )

    def require_room(self, n_rows: int, afresh: bool = False) -> None:
        """Raise MemoryError if it could not learn `n_rows` more rows, or those alone."""

    def settings(self) -> Record:
        """Return the settings in use, whether they were given or chosen."""
        return {}

    def facts(self) -> Record:
        """Return what ``skcl info`` says of this kind of classifier alone."""
        return {}

    def left_out_tally(self) -> tuple[int, int]:
        """Return how many of the rows that it calibrates by are right, and their number."""
        return 0, 0

    def regroup(self, groups: Mapping[str, str]) -> None:
        """Put the rows with some ids into other groups."""
        raise NotImplementedError

    def copy(self) -> BaseEstimator:
        """Return a copy that shares what was learned, and that can be changed on its own."""
        return copy.copy(self.model)

    def snapshot(self) -> BaseEstimator:
        """As `copy`, without what `wake` can compute again from the rows."""
        return self.copy()

    def undo_steps(self, snapshot: BaseEstimator) -> int:
        """Return how many snapshots to keep, with `snapshot` from just before as the last."""
        return UNDO_STEPS_WITHOUT_ROWS

    def wake(self, later: BaseEstimator | None) -> None:
        """Make a snapshot whole. `later`, if given, is the same model after it learned more."""

    def stages(self) -> list[Stage]:
        """Return the way from its input to its `Answers`, on the CPU."""
        raise NotImplementedError


def capabilities(estimator: object) -> Capabilities:
    """Return what `estimator` can do. It is not a pipeline."""
    own = getattr(estimator, "__skcl_capabilities__", None)
    return Capabilities(estimator) if own is None else own()
