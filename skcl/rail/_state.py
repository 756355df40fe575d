"""All that a RAIL adapter has learned, how it scores rows, and its record."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from skcl._compute import (
    PREDICT_ROWS,
    Columns,
    Frozen,
    Memo,
    Prior,
    fit_calibration,
    full_precision,
    most_wrong_labels,
    outcomes,
    to_tensor,
)
from skcl._core import (
    NO_LABELS,
    Data,
    Label,
    Labels,
    Params,
    Reader,
    Record,
    Writer,
    closeness,
    grade_numbers,
    require,
    spans,
    to_numpy,
)
from skcl._linalg import (
    NO_WEIGHT,
    Folded,
    Landmarks,
    LeftOut,
    PrimalSolver,
    SavedSolver,
    Scorer,
    Solver,
)
from skcl._store import NO_ROWS, Store
from skcl.rail._batch import Batch, RowFormat
from skcl.rail._groups import sample_of_groups
from skcl.rail._ids import check_ids
from skcl.rail._search import Tuning
from skcl.rail._settings import DualSettings, PrimalSettings, Settings
from skcl.rail._solver_records import read_solver, write_solver
from skcl.runtime import Calibration, Ridge, by_class

# A tuned model's prior decides alone with one row a class. These were chosen on splits of training
# rows, with one row a class and with uneven classes.
_PRIOR, _TUNED_FUSED_PRIOR = Prior(8), Prior(12, -0.6)
_TUNED_PRIOR, _TUNED_PRIOR_OF_TWO = Prior(5, -1.5, 4, spreads=(0.6, 0.7, 0.4)), Prior(15)
_LIKE_SIZE = 0.35  # between the logarithms of two class sizes


def _as_if_even(sample: LeftOut, counts: Tensor) -> Tensor:
    """Weigh left-out rows so that they stand for new rows from equally common classes.

    A row that is left out sees a smaller class than a new row will, and the only row of a class
    cannot be left out at all. So each class passes its share to the rows that saw one of its size.
    The weights add up to as many rows as would carry the same evidence.
    """
    rows = sample.rows
    sizes, n_classes = counts[counts > 0].unique(return_counts=True)
    seen = sample.counts.gather(1, rows.targets[:, None])[:, 0].clamp_min(NO_WEIGHT)
    distances = (sizes.log()[:, None] - seen.log()) / _LIKE_SIZE
    shares = torch.softmax((rows.weights / counts[rows.targets]).log() - distances**2 / 2, dim=1)
    weights = n_classes.double() @ shares
    return weights * weights.sum() / (weights**2 / rows.weights).sum()


@dataclass(frozen=True, eq=False)
class Asleep(Frozen):
    """What a snapshot for ``undo`` remembers of the solver that it has dropped."""

    n_held: int
    past_outcomes: Tensor  # (n_outcomes, 3)


@dataclass(frozen=True, eq=False)
class AdapterState(Frozen):
    """A solver whose target ``t`` is the label ``labels.values[t]``, and the rows it learned.

    The solver holds the last ``solver.n_held`` of `rows`. Those before them count in it through
    sums or prototypes, and have their features only with ``keep_rows``.
    """

    settings_type: ClassVar[type[Settings]]

    settings: Settings
    columns: Columns
    solver: Solver | SavedSolver
    labels: Labels = NO_LABELS
    declared: frozenset[Label] = frozenset()  # labels that stay in classes_ without rows
    rows: Store = NO_ROWS
    # A token for each fit that the model descends from. Folded rows whose ids were made up leave
    # no trace in `rows`, so only this shows that two models have them in common.
    origins: frozenset[str] = frozenset()
    tuning: Tuning | None = None  # if the model chooses its own settings
    # Those that a file gave, each under the name of the rule whose scores it calibrates.
    saved_calibrations: Mapping[str, Calibration] = field(default_factory=dict)
    asleep: Asleep | None = None  # of a snapshot, whose solver is empty

    @classmethod
    def start(cls, settings: Settings, columns: Columns, device: torch.device) -> Self:
        """Return the state of a model without rows."""
        no_rows = settings.row_format(device).no_rows(columns.count)
        return cls(settings, columns, settings.start(no_rows))

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"solver": self.whole_solver}

    @property
    def device(self) -> torch.device:
        return self.solver.device

    @property
    def row_format(self) -> RowFormat:
        return self.settings.row_format(self.device)

    @property
    def whole_solver(self) -> Solver:
        """The solver with its factors, which a loaded model now reads from its file."""
        return self.solver.opened()

    @property
    def landmarks(self) -> Landmarks | None:
        return self.solver.landmarks

    @property
    def random_layer(self) -> Tensor | None:
        """That of a primal, unless it is plain linear ridge."""
        layer = getattr(self.solver.emptied(), "layer", None)
        return layer if isinstance(layer, Tensor) else None

    @property
    def n_landmarks(self) -> int:
        return len(self.landmarks or ())

    @property
    def sums(self) -> Folded | None:
        """What the solver has of the rows that it no longer holds, if there are any."""
        solver = self.whole_solver
        return solver.folded if isinstance(solver, PrimalSolver) else None

    @property
    def has_rows(self) -> bool:
        return bool(self.counts.any())

    def folded_and_held(self) -> tuple[Store, Store]:
        """Return the rows that count through sums or prototypes, and those in the factor."""
        return self.rows.split(self.solver.n_held)

    def with_every_label_declared(self) -> Self:
        """Return a state whose labels outlast a step that leaves them without rows."""
        return replace(self, declared=frozenset(self.labels.values.tolist()))

    def indices(self, values: Data) -> Tensor:
        """Return whole numbers as a tensor on the solver's device."""
        return to_tensor(values, self.device, torch.int64)

    @cached_property
    def counts(self) -> np.ndarray:
        """The total weight of each target."""
        return to_numpy(self.solver.counts())

    @property
    def classes(self) -> np.ndarray:
        """The labels, sorted. Scores have their columns in this order."""
        return self.labels.values[self.labels.order]

    @property
    def has_nameless_rows(self) -> bool:
        """Whether its sums have rows that `rows` does not list."""
        if self.settings.summarises:
            return False
        return self.counts.sum() > sum(self.rows.column("weight")) * (1 + NO_WEIGHT)

    @property
    def keeps_every_row(self) -> bool:
        """Whether `rows` has the features of all that was learned."""
        return not (self.settings.summarises or self.rows.dropped.blocks or self.has_nameless_rows)

    def batch_of(self, rows: Store) -> Batch:
        """Return some of the kept rows as a solver takes them."""
        return Batch.of(rows, self.columns.count, self.labels, self.row_format)

    def next(self, solver: Solver, rows: Store) -> Self:
        """Return the state after an update, without undeclared labels that have no rows."""
        labels = self.labels
        stays = to_numpy(solver.counts()) > 0
        stays[~stays] = [label in self.declared for label in labels.values[~stays].tolist()]
        if not stays.all():
            labels = Labels(labels.values[stays])
            new_targets = np.where(stays, stays.cumsum() - 1, len(labels))
            solver = solver.retargeted(self.indices(new_targets), len(labels))
        if self.settings.ordered:
            grade_numbers(labels.values.tolist(), self.settings.ordered)  # or refuse them
        if not self.settings.keep_rows and len(rows.kept) > solver.n_held:
            folded, held = rows.split(solver.n_held)
            rows = folded.without_features() + held
        return replace(self, solver=solver, rows=rows, labels=labels, saved_calibrations={})

    def finished(self, scores: Tensor, counts: Tensor | None = None) -> Tensor:
        """Balance a solver's scores, by the model's own counts or others, and sort the columns."""
        ordered = self.settings.ordered
        return by_class(
            scores,
            self.counts if counts is None else counts,
            self.settings.balance,
            self.indices(self.labels.order),
            closeness(self.classes.tolist(), ordered) if ordered else None,
        )

    def in_class_order(self, by_target: Tensor) -> Tensor:
        """Sort columns that stand for the targets, so that they follow `classes`."""
        return by_target[:, self.indices(self.labels.order)]

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.solver)

    def score_chunks(self, X: np.ndarray) -> Iterator[Tensor]:
        """Yield the scores of checked features, `PREDICT_ROWS` at a time."""
        score, as_rows = self._scorer.for_request(len(X)), self.row_format
        for span in spans(len(X), PREDICT_ROWS):
            yield self.finished(score(as_rows(X[span])))

    def ridge(self) -> Ridge:
        """Return the way from features to scores that torch can trace."""
        solution = self.solver.solution
        coefficients = self.finished(solution.coefficients.T.double()).contiguous()
        return Ridge(self.settings.scaling, solution.expansion(), coefficients)

    @cached_property
    def grouped(self) -> bool:
        """Whether rows are left out by a `Grouping`: some have groups, or trained the encoder."""
        return self.rows.kept.has_any("group") or self.rows.kept.has_any("trained_encoder")

    @cached_property
    def left_out_sample(self) -> LeftOut:
        """As many rows as calibration needs, each scored without its copies and its group."""
        solver = self.whole_solver
        if self.grouped:
            return sample_of_groups(solver, self.batch_of(self.rows.kept))
        return solver.left_out_sample

    def left_out_scores(self, left_out: LeftOut) -> Tensor:
        """Return the scores that each row would get from the model without it."""
        return self.finished(left_out.scores, left_out.counts)

    def columns_of(self, targets: Tensor) -> Tensor:
        """Return the column of the scores that belongs to each of `targets`."""
        return self.indices(np.argsort(self.labels.order))[targets]

    @cached_property
    def _calibrations(self) -> Memo[Calibration]:
        return Memo()

    def calibration_of(self, rule: str, fit: Callable[[], Calibration]) -> Calibration:
        """Return the calibration for the scores that `rule` names, fitting it at most once."""
        if rule in self.saved_calibrations:
            return self.saved_calibrations[rule]
        with full_precision():
            return self._calibrations.get(rule, fit)

    @property
    def rule(self) -> str:
        """Names all that changes the adapter's own scores without an update."""
        return f"balance {self.settings.balance}"

    def calibrated_on(
        self, scores: Tensor, own: Tensor, sample: LeftOut, fused: bool
    ) -> Calibration:
        """Fit a calibration to the `scores` of a left-out `sample`. `own` is each row's column."""
        weights, wrong_labels = sample.rows.weights, 0.0
        if self.tuning is not None and len(weights):
            if not self.settings.ordered:  # grades are as common as they were in training
                weights = _as_if_even(sample, to_tensor(self.counts, weights.device))
            wrong_labels = most_wrong_labels(scores, own, weights)
        evidence = outcomes(scores, own, weights)
        if not (self.grouped and self.keeps_every_row):
            # Rows that are no longer held cannot be scored again, so their old outcomes stand in.
            evidence = torch.cat([self.solver.past_outcomes, evidence])
        n_classes = scores.shape[1]
        if self.tuning is None:
            prior = _PRIOR
        elif fused:
            prior = _TUNED_FUSED_PRIOR
        else:
            prior = _TUNED_PRIOR if n_classes > 2 else _TUNED_PRIOR_OF_TWO
        return fit_calibration(evidence, n_classes, prior, wrong_labels)

    @property
    def calibration(self) -> Calibration:
        """The calibration of the adapter's own scores."""

        def fit() -> Calibration:
            sample = self.left_out_sample
            own = self.columns_of(sample.rows.targets)
            return self.calibrated_on(self.left_out_scores(sample), own, sample, fused=False)

        return self.calibration_of(self.rule, fit)

    def params_in_use(self, params: Params) -> Params:
        lasting = self.settings.lasting()
        if isinstance(self.settings, PrimalSettings):
            lasting["random_state"] = self.settings.seed
        if self.tuning is not None and self.tuning.chosen.part_weights is not None:
            del lasting["part_weights"]  # they were chosen, and will be again
        return {name: lasting.get(name, value) for name, value in params.items()}

    def to_record(self, out: Writer, params: Params) -> Record:
        state = self
        if params.get("balance", self.settings.balance) != self.settings.balance:
            state = replace(self, settings=self.settings_type.of(params))
        calibrations = dict(self.saved_calibrations)
        if self.has_rows:
            calibrations[state.rule] = state.calibration
        with full_precision():
            solver = write_solver(self.whole_solver, self.settings, out)
        return {
            **self.columns.to_record(),
            **solver,
            "labels": self.labels.to_record(),
            "declared": sorted(self.declared),
            "rows": self.rows.to_record(out),
            "asleep": self.asleep and [self.asleep.n_held, out.array(self.asleep.past_outcomes)],
            "origins": sorted(self.origins),
            "tuning": None if self.tuning is None else self.tuning.to_record(),
            "calibrations": {rule: asdict(fitted) for rule, fitted in calibrations.items()},
        }

    @classmethod
    def from_record(cls, record: Record, file: Reader, params: Params) -> Self:
        tuning = None if "alpha" in params else Tuning.from_record(record["tuning"])
        params = params if tuning is None else {**params, **tuning.chosen.params()}
        settings, columns = cls.settings_type.of(params), Columns.from_record(record)
        labels, declared = Labels.from_record(record["labels"]), frozenset(record["declared"])
        require(all(label in labels for label in declared), "a declared label is unknown")
        rows = Store.from_record(record["rows"], file, columns.count)
        solver = read_solver(record, file, settings, rows, columns.count, labels)
        origins = frozenset(check_ids(record["origins"]))
        saved = record["calibrations"]
        calibrations = {rule: Calibration.from_record(saved[rule]) for rule in saved}
        asleep = None
        if record["asleep"] is not None:
            n_held, outcomes_name = record["asleep"]
            asleep = Asleep(int(n_held), file.tensor(outcomes_name, "float64", [None, 3]))
        return cls(
            settings, columns, solver, labels, declared, rows, origins, tuning, calibrations, asleep
        )


class DualState(AdapterState):
    settings_type = DualSettings


class PrimalState(AdapterState):
    settings_type = PrimalSettings
