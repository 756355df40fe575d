"""Fine-tuning the encoder on a model's own images, and keeping the result only if it helps."""

from dataclasses import dataclass

import numpy as np

from skcl._core import all_known_are_right, cells_of, progress_bar
from skcl._images import Picture
from skcl._similarity import LearnedRows
from skcl._store import LeftOutScores
from skcl.classifier._adapted import (
    FEWEST_CHECKS,
    NEEDS_ITS_ROWS,
    on_frozen_features,
    with_adapted_columns,
)
from skcl.classifier._changes import Change
from skcl.classifier._history import HistoryEntry
from skcl.classifier._image_rows import pictures_of
from skcl.classifier._recipe import method_of
from skcl.classifier._reports import AdaptReport
from skcl.classifier._splitting import split_rows
from skcl.classifier._state import ModelState
from skcl.embedding import Adaptation, Embedder, FineTuner, convert_if_frozen_is, n_passes
from skcl.rail import adapter_of, learned_tags, settings_in_use

_OF_THE_HOLDOUT = "For those of the holdout, run skcl calibrate where they are now."
_MANY_CHECKS = 50
_WEIGHTS = (0.03, 0.1, 0.3)  # to try for a head that does not weigh its parts itself


@dataclass(frozen=True)
class _Checks:
    """How a model does on some of its rows, each left out with its group."""

    rows: np.ndarray  # their places in the store, in order
    right: np.ndarray
    # Of the score of the row's own class over the best other. With tags there is one for each,
    # which is NaN where that is unknown.
    leads: np.ndarray  # (n_rows, 1 or n_tags)

    @classmethod
    def of(cls, state: ModelState, labels: np.ndarray) -> "_Checks":
        """Score every row that did not train the model's encoder."""
        left_out = state.head.left_out_scores()
        labels = labels[left_out.rows]
        if state.has_tags:
            return cls._of_tags(state, left_out, labels)
        is_own = state.head.classes_ == labels[:, None]
        rivals = np.where(is_own, -np.inf, left_out.scores).max(axis=1)
        leads = left_out.scores[is_own] - rivals
        return cls(left_out.rows, left_out.predicted == labels, leads[:, None])

    @classmethod
    def _of_tags(cls, state: ModelState, left_out: LeftOutScores, labels: np.ndarray) -> "_Checks":
        """A lead is taken from a half, since thresholds are fitted to these very rows."""
        tags = learned_tags(state.head)
        is_learned, cells = np.isin(state.classes, tags), cells_of(labels.tolist(), tags)
        leads = (2 * cells - 1) * (left_out.scores[:, is_learned] - 0.5)
        cells[np.isnan(leads)] = np.nan
        right = all_known_are_right(cells, left_out.predicted[:, is_learned])
        return cls(left_out.rows, right, leads).among(left_out.rows[~np.isnan(leads).all(axis=1)])

    def among(self, rows: np.ndarray) -> "_Checks":
        wanted = np.isin(self.rows, rows)
        return _Checks(self.rows[wanted], self.right[wanted], self.leads[wanted])

    @property
    def merits(self) -> np.ndarray:
        """From -1 for a clear mistake to 1 for a clear hit. A count of hits is too coarse."""
        usual = max(np.nanmean(np.abs(self.leads)), 1e-12)
        return np.nanmean(np.tanh(2 * self.leads / usual), axis=1)

    def are_better_than(self, others: "_Checks") -> bool:
        """Say whether the merits gain more than their standard error, and the hits lose no more.

        Few rows must show twice that gain: a part that few images trained is seldom a good one.
        """

        def standard_error(gains: np.ndarray) -> float:
            return gains.std(ddof=1) / len(gains) ** 0.5

        merits, hits = self.merits - others.merits, 1.0 * self.right - others.right
        least_gain = standard_error(merits) * (2 if len(merits) < _MANY_CHECKS else 1)
        return bool(merits.mean() > least_gain and hits.mean() >= -standard_error(hits))


def _adaptable_encoder(state: ModelState) -> Embedder:
    if method_of(state.head) == "duct":
        raise ValueError("adapt is for RAIL models. DUCT fine-tunes with --trainable-blocks.")
    if state.encoder is None or state.transformers:
        raise ValueError("To be adapted, a model must be an encoder and a classifier alone.")
    state.head.require_rows("Adapting")
    if not getattr(adapter_of(state.head), "keep_rows", True):
        raise ValueError(NEEDS_ITS_ROWS)
    if state.has_tags and not learned_tags(state.head):
        raise ValueError("Adapting needs a tag that some images have and others lack.")
    if len(set(state.rows.column("label"))) < 2:
        raise ValueError("Adapting needs images of two classes or more.")
    return state.encoder


def _main_classes(state: ModelState, labels: np.ndarray) -> np.ndarray:
    """Return a class for each row, by which to share them out. Of tags, it is the rarest."""
    if not state.has_tags:
        return labels
    is_present = cells_of(labels.tolist(), state.classes) == 1
    sizes = np.where(is_present, is_present.sum(axis=0), np.inf)
    return np.where(is_present.any(axis=1), sizes.argmin(axis=1), -1)


def _targets(state: ModelState, labels: np.ndarray) -> np.ndarray:
    if not state.has_tags:
        return np.unique(labels, return_inverse=True)[1]
    cells = cells_of(labels.tolist(), state.classes)
    return cells[:, (cells == 1).any(axis=0) & (cells == 0).any(axis=0)]


def _fine_tuned(
    tuner: FineTuner,
    pictures: list[Picture],
    targets: np.ndarray,
    trained: np.ndarray,
    progress: bool | str,
) -> tuple[Adaptation, np.ndarray]:
    """Train on the rows `trained`, and also return the adapted features of all the `pictures`."""
    others = np.setdiff1d(np.arange(len(pictures)), trained)
    with progress_bar(progress, "Adapting", n_passes(len(trained), len(others)), "image") as bar:
        adaptation, features = tuner.run(
            [pictures[at] for at in trained], targets, [pictures[at] for at in others], bar.update
        )
    return adaptation, features[np.concatenate([trained, others]).argsort()]


def _best_weighted(
    frozen: ModelState, adaptation: Adaptation, columns: np.ndarray, labels: np.ndarray
) -> tuple[ModelState, _Checks]:
    weighs_parts = method_of(frozen.head) == "auto" and adapter_of(frozen.head).part_weights is None
    weights = [None] if weighs_parts else _WEIGHTS
    states = (with_adapted_columns(frozen, adaptation, columns, weight) for weight in weights)
    checked = ((state, _Checks.of(state, labels)) for state in states)
    return max(checked, key=lambda pair: pair[1].merits.mean())


def _unchanged(state: ModelState, reason: str, checks: _Checks) -> Change:
    """Describe an end before any training."""
    report = AdaptReport(
        kept=False,
        reason=reason,
        n_trained=0,
        n_checked=len(checks.rows),
        n_right_before=int(checks.right.sum()),
        n_right_after=None,
    )
    return Change(state, None, report)


def adapt(before: ModelState, is_dry_run: bool) -> Change:
    # 1. Refuse what cannot work, before anything takes time.
    encoder = _adaptable_encoder(before)
    before.require_same_encoder()
    tuner = FineTuner(encoder)
    advice = _OF_THE_HOLDOUT if len(before.holdout_rows) else ""
    pictures = pictures_of([*before.rows, *before.holdout_rows], advice)

    # 2. Keep some rows back. They judge the model as it stands, or if they trained that, as it
    # is without its adapted part.
    frozen = on_frozen_features(before)
    learned = LearnedRows.of(frozen.head, "Adapting")
    labels = learned.labels
    frozen_checks, classes = _Checks.of(frozen, labels), _main_classes(frozen, labels)
    trained, kept_back = split_rows(learned, classes, frozen_checks.rows[~frozen_checks.right])
    checks_before = frozen_checks.among(kept_back)
    if before.adaptation is not None:
        with_present_part = _Checks.of(before, labels).among(kept_back)
        if len(with_present_part.rows) >= FEWEST_CHECKS:
            checks_before = with_present_part
    targets = _targets(frozen, labels[trained])
    if len(checks_before.rows) < FEWEST_CHECKS or not targets.any():
        reason = "there are too few images, or groups, to train on some and check on the others"
        return _unchanged(before, reason, checks_before)
    if checks_before.right.all():
        reason = "every image that would check it is right already, so it could show no gain"
        return _unchanged(before, reason, checks_before)

    # 3. Train, always from the pretrained weights, and compare on the rows that were kept back.
    adaptation, columns = _fine_tuned(tuner, pictures, targets, trained, encoder.progress)
    after, checks_after = _best_weighted(frozen, adaptation, columns, labels)
    checks_after = checks_after.among(checks_before.rows)
    checks_before = checks_before.among(checks_after.rows)
    has_weight = settings_in_use(after.head)["part_weights"][-1] > 0
    kept = has_weight and checks_after.are_better_than(checks_before)
    report = AdaptReport(
        kept=kept,
        reason=None if kept else "it showed no clear gain on the images that did not train it",
        n_trained=len(adaptation.provenance.trained_on),
        n_checked=len(checks_after.rows),
        n_right_before=int(checks_before.right.sum()),
        n_right_after=int(checks_after.right.sum()),
    )
    if not kept:
        return Change(before, None, report)
    if after.encoder is not None and not is_dry_run:
        convert_if_frozen_is(after.encoder, after.encoder.identity())
    return Change(after, HistoryEntry.now("adapt", report.n_trained), report)
