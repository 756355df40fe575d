"""The splitter of class-incremental learning."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils import check_random_state

from skcl._core import Data, Label, Labels, Seed, check_integer, check_labels, some_of
from skcl.model_selection._split import Domain, StepwiseSplit, in_order


class ClassIncrementalSplit(StepwiseSplit):
    """One split for each step, in which some new classes arrive. It needs `y`, and no `groups`.

    Split k trains on the classes of steps 1 to k, and tests on their held-out rows.

    Parameters
    ----------
    n_steps : int, default=5
        How many steps share the classes, as evenly as they can.
    n_base_classes : int, default=None
        How many classes the first of those steps has. The others then share the rest.
    class_order : sequence of labels, default=None
        Every class, in the order of arrival. By default the order is drawn at random.
    test_size, test_mask, n_shots, cumulative
        As in `SequentialDomainSplit`, with a step for a domain.
    random_state : int, RandomState or None, default=0
        Seed of the order, of the held-out rows and of the shots.

    Examples
    --------
    >>> from skcl.model_selection import ClassIncrementalSplit
    >>> cv = ClassIncrementalSplit(2, class_order=["z", "a"], test_mask=[False, False, True, True])
    >>> for train, test in cv.split([[0]] * 4, ["a", "z", "a", "z"]):
    ...     print(train, test)
    [1] [3]
    [1 0] [3 2]
    """

    def __init__(
        self,
        n_steps: int = 5,
        *,
        n_base_classes: int | None = None,
        class_order: Sequence[Label] | None = None,
        test_size: float = 0.25,
        test_mask: Data | None = None,
        n_shots: int | None = None,
        cumulative: bool = True,
        random_state: Seed = 0,
    ) -> None:
        self.n_steps = n_steps
        self.n_base_classes = n_base_classes
        self.class_order = class_order
        self.test_size = test_size
        self.test_mask = test_mask
        self.n_shots = n_shots
        self.cumulative = cumulative
        self.random_state = random_state

    def _ordered_classes(self, y: np.ndarray) -> np.ndarray:
        classes = np.unique(y)
        if self.class_order is None:
            return check_random_state(self.random_state).permutation(classes)
        given = check_labels(self.class_order, "class_order")
        if sorted(given.tolist()) != classes.tolist():
            raise ValueError(
                f"class_order must name each class once ({some_of(classes.tolist(), 12)}); got "
                f"{some_of(given.tolist(), 12)}."
            )
        return given

    def _step_sizes(self, n_classes: int) -> list[int]:
        n_steps, sizes = self.get_n_splits(), []
        if self.n_base_classes is not None:
            sizes = [check_integer("n_base_classes", self.n_base_classes)]
        n_later, n_left = n_steps - len(sizes), n_classes - sum(sizes)
        sizes += [n_left // n_later + (step < n_left % n_later) for step in range(n_later)]
        if min(sizes) < 1 or sum(sizes) != n_classes:
            base = (
                "" if self.n_base_classes is None else f", with {self.n_base_classes} in the first"
            )
            raise ValueError(f"Cannot share {n_classes} classes among {n_steps} steps{base}.")
        return sizes

    def _domains(self, y: Data | None, groups: Data | None) -> list[Domain]:
        y = check_labels(y)
        classes = self._ordered_classes(y)
        sizes = self._step_sizes(len(classes))
        names = [f"step {number}" for number in range(1, len(sizes) + 1)]
        step_of_row = np.repeat(names, sizes)[Labels(classes).encode(y)]
        return in_order(self._split_each(y, step_of_row), names)

    def get_n_splits(
        self, X: Data | None = None, y: Data | None = None, groups: Data | None = None
    ) -> int:
        """Return `n_steps`."""
        return check_integer("n_steps", self.n_steps)
