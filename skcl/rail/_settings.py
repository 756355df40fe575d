"""The checked parameters of each adapter, and what they make it do with its solver."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Self, cast

import numpy as np
import torch
from sklearn.utils import check_random_state
from torch import Tensor

from skcl._compute import dtype_name, from_host, resolve_dtype
from skcl._core import (
    Ordered,
    Params,
    Record,
    Seed,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_ordered,
)
from skcl._linalg import (
    MOST_LANDMARKS,
    DualSolver,
    Folded,
    Kernel,
    KernelFunction,
    LandmarkSolver,
    Narrower,
    PrimalSolver,
    Rows,
    Solver,
    expand,
    require_memory,
    wide_layer_gram,
)
from skcl.rail._batch import Batch, RowFormat
from skcl.rail._parts import Weights, Widths, check_parts
from skcl.rail._shards import add_batch_
from skcl.runtime import Scaling, drawn_layer

_CALIBRATION_POOL = 16384  # rows of a folded batch among which copies of a row are looked for
_HELD_ON_REQUEST = 16384  # rows that an explicit buffer_size holds even if folding costs less
# What n_landmarks="auto" stands for.
_AUTO_LANDMARKS, _AUTO_PER_CLASS = 6144, 8
_AUTO_ROWS_EACH = 3  # up to which the plain dual costs about as little


@contextmanager
def _also_advising(settings: str | None) -> Iterator[None]:
    """Name `settings` without which the width that a MemoryError advises would not help."""
    try:
        yield
    except MemoryError as error:
        if settings is None:
            raise
        raise MemoryError(f"{error} Also set {settings}.") from error


@dataclass(frozen=True)
class Settings(ABC):
    """Fields with ``compare=False`` may change between updates; the solver depends on the rest."""

    alpha: float
    normalize: bool
    dtype: str
    balance: float = field(compare=False)
    keep_rows: bool = field(compare=False)  # also those that the solver no longer holds
    parts: Widths | None = field(default=None, kw_only=True)
    part_weights: Weights | None = field(default=None, kw_only=True)
    ordered: Ordered = field(default=False, kw_only=True)

    @classmethod
    @abstractmethod
    def of(cls, params: Params) -> Self:
        """Check an estimator's parameters."""

    @staticmethod
    def _shared(params: Params) -> Record:
        parts, part_weights = check_parts(params)
        return {
            "alpha": check_number("alpha", params["alpha"], strict=True),
            "normalize": check_flag("normalize", params["normalize"]),
            "dtype": dtype_name(params["dtype"]),
            "balance": check_number("balance", params["balance"], 0, 1),
            "keep_rows": check_flag("keep_rows", params.get("keep_rows", True)),
            "parts": parts,
            "part_weights": part_weights,
            "ordered": check_ordered(params.get("ordered", False)),
        }

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.normalize, self.parts, self.part_weights)

    def row_format(self, device: torch.device) -> RowFormat:
        return RowFormat(self.scaling, device, resolve_dtype(self.dtype))

    def lasting(self) -> dict[str, object]:
        """Return the parameters that the solver depends on."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.compare}

    @abstractmethod
    def start(self, no_rows: Rows) -> Solver:
        """Return a solver that has learned nothing, for rows like `no_rows`."""

    @abstractmethod
    def gram(self, solver: Solver, x: Tensor, gamma: float, rough: bool = False) -> Tensor:
        """Return the kernel that the solver amounts to between all rows of `x`, in float64.

        If `rough`, it need only be near enough to rank settings.
        """

    @property
    def uses_gamma(self) -> bool:
        return False

    @property
    def summarises(self) -> bool:
        """Whether the model keeps prototypes in place of rows."""
        return False

    def wants_landmarks(self, n_rows: int, n_classes: int) -> bool:
        """Say whether a fresh fit of this size is on landmarks."""
        return False

    @abstractmethod
    def learn(self, solver: Solver, batch: Batch, sums: Folded | None = None) -> Solver:
        """Add `batch`, and the `sums` of another model's rows if there are any.

        Afterwards the solver holds the batch after its other rows, or holds no row.
        """


@dataclass(frozen=True)
class DualSettings(Settings):
    kernel: str | KernelFunction
    gamma: float
    degree: int
    coef0: float
    prototypes: str | None
    n_prototypes: int
    n_landmarks: int | str | None

    @classmethod
    def of(cls, params: Params) -> Self:
        kernel = params["kernel"]
        if not callable(kernel):
            check_choice("kernel", kernel, ("rbf", "linear", "poly"))
        prototypes, n_landmarks = params.get("prototypes"), params["n_landmarks"]
        shared = cls._shared(params)
        if n_landmarks is not None:
            if n_landmarks != "auto":
                n_landmarks = check_integer('n_landmarks, unless "auto" or None,', n_landmarks)
            if prototypes is not None:
                raise ValueError("Landmarks are fitted to every row, so they exclude prototypes.")
            shared["dtype"] = "float64"  # the sums square the kernel's condition number
        return cls(
            **shared,
            kernel=kernel,
            gamma=check_number("gamma", params["gamma"], strict=True),
            degree=check_integer("degree", params["degree"]),
            coef0=check_number("coef0", params["coef0"]),
            prototypes=check_choice("prototypes", prototypes, (None, "kmeans", "gmm")),
            n_prototypes=check_integer("n_prototypes", params.get("n_prototypes", 8)),
            n_landmarks=n_landmarks,
        )

    @property
    def function(self) -> Kernel:
        return Kernel(self.kernel, self.gamma, self.degree, self.coef0)

    def start(self, no_rows: Rows) -> DualSolver:
        return DualSolver.start(self.alpha, self.function, no_rows)

    def gram(self, solver: Solver, x: Tensor, gamma: float, rough: bool = False) -> Tensor:
        x = x.double()
        return replace(self.function, gamma=gamma)(x, x)

    @property
    def uses_gamma(self) -> bool:
        return self.kernel in ("rbf", "poly")

    @property
    def summarises(self) -> bool:
        return self.prototypes is not None

    def most_landmarks(self, n_classes: int) -> int:
        if isinstance(self.n_landmarks, int):
            return self.n_landmarks
        return min(max(_AUTO_LANDMARKS, _AUTO_PER_CLASS * n_classes), MOST_LANDMARKS)

    def wants_landmarks(self, n_rows: int, n_classes: int) -> bool:
        if self.n_landmarks == "auto":
            return n_rows > _AUTO_ROWS_EACH * self.most_landmarks(n_classes)
        return self.n_landmarks is not None and n_rows > self.most_landmarks(n_classes)

    def require_room(self, device: torch.device, n_held: int, n_rows: int) -> None:
        """Raise MemoryError if it is plain beforehand that `n_rows` more cannot be learned."""
        if not self.summarises and not self.wants_landmarks(n_held + n_rows, 0):
            no_rows = RowFormat(Scaling(False), device, resolve_dtype(self.dtype)).no_rows(1)
            self.start(no_rows).require_room(n_rows, n_held)

    def learn(self, solver: Solver, batch: Batch, sums: Folded | None = None) -> Solver:
        if not isinstance(solver, LandmarkSolver):
            with _also_advising("prototypes=None" if self.summarises else None):
                cast(DualSolver, solver).require_room(len(batch))  # before the rows are copied
        elif solver.folded is None or solver.n_held + len(batch) > solver.width // 4:
            return solver.folding(batch.parts("Learning"))
        return solver.appended(batch.rows())


@dataclass(frozen=True)
class PrimalSettings(Settings):
    n_components: int | None
    random_state: int | None  # None unless the layer can be drawn again from it
    seed: Seed = field(compare=False)
    buffer_size: int | str = field(compare=False)
    n_jobs: int | None = field(compare=False)
    device: str = field(compare=False)

    @classmethod
    def of(cls, params: Params) -> Self:
        width = params["n_components"]
        seed = params["random_state"]
        buffer_size = params["buffer_size"]
        if buffer_size != "auto":
            check_integer('buffer_size, unless "auto",', buffer_size, 0)
        seeded = width is not None and isinstance(seed, int | np.integer)
        return cls(
            **cls._shared(params),
            n_components=None if width is None else check_integer("n_components", width),
            random_state=check_integer("random_state", seed, 0) if seeded else None,
            seed=seed,
            buffer_size=buffer_size,
            n_jobs=params["n_jobs"],
            device=params["device"],
        )

    def draw_layer(self, like: Tensor) -> Tensor | None:
        """Return P for rows like those of `like`."""
        if self.n_components is None:
            return None
        advice = Narrower("n_components", like.element_size(), like.shape[1], n_targets=0)
        require_memory(like, 2 * self.n_components * like.shape[1], "The layer", advice)
        draw = drawn_layer(check_random_state(self.seed), self.n_components, like.shape[1])
        return from_host(draw).to(like.device, like.dtype)

    def start(self, no_rows: Rows) -> PrimalSolver:
        return PrimalSolver.start(self.alpha, self.draw_layer(no_rows.x), no_rows)

    def gram(self, solver: Solver, x: Tensor, gamma: float, rough: bool = False) -> Tensor:
        layer = cast(Tensor | None, cast(PrimalSolver, solver).layer)
        x = x.double()
        if rough and layer is not None and len(layer) > 4 * len(x) > 1024 and x.shape[1] >= 32:
            return wide_layer_gram(x, len(layer))
        f = expand(x, None if layer is None else layer.double())
        return Kernel()(f, f)

    def _has_room_in_buffer(self, solver: PrimalSolver, n_rows: int) -> bool:
        size = solver.n_held + n_rows
        is_cheaper = solver.buffering_is_cheaper(n_rows)
        if isinstance(self.buffer_size, str):
            quarters_of_width = 5 if solver.folded is None else 1
            return is_cheaper and size <= solver.width * quarters_of_width // 4
        return size <= self.buffer_size and (is_cheaper or size <= _HELD_ON_REQUEST)

    def learn(self, solver: Solver, batch: Batch, sums: Folded | None = None) -> Solver:
        assert isinstance(solver, PrimalSolver)
        if sums is None and self._has_room_in_buffer(solver, len(batch)):
            bounded_buffer = 'buffer_size="auto" and keep_rows=True'
            with _also_advising(None if self.buffer_size == "auto" else bounded_buffer):
                return solver.appended(batch.rows())
        moments, past_outcomes = solver.moments(), solver.past_outcomes
        add_batch_(moments, batch, solver.layer, self.n_jobs, self.device)
        if sums is not None:
            moments.add_(sums.moments)
            past_outcomes = torch.cat([past_outcomes, sums.outcomes])
        pool = batch[:: math.ceil(len(batch) / _CALIBRATION_POOL) or 1].rows()
        return solver.refolded(moments, past_outcomes, Rows.joined([solver.held, pool]))


def refuse_summaries(settings: Settings, action: str) -> None:
    """Refuse an `action` that needs the rows themselves."""
    if settings.summarises:
        raise ValueError(
            f"A RAILDual with prototypes holds summaries and not rows, so {action} would not be "
            "exact. Use forget_classes and learn those classes again, or prototypes=None."
        )
