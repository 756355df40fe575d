"""The changes that were made to a model, and the way back from the latest ones."""

import datetime
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from skcl._core import Label, Part, PartGone, Reader, Record, Writer, accuracy_interval, require
from skcl._store import UNDO_STEPS, Row, Store
from skcl.classifier._labels import classes_of
from skcl.pipeline import IncrementalPipeline, capabilities_of, copy_of, embedder_of

_ONLY_ADDING = ("learn", "label", "confirm", "merge", "calibrate")
_ANSWERS_A_POINT = 20


@dataclass(frozen=True)
class HistoryEntry:
    """One change to a model.

    Attributes
    ----------
    action : str
        ``"learn"``, ``"relabel"``, ``"confirm"``, ``"rename"``, ``"merge"``, ``"refit"``,
        ``"calibrate"`` or ``"forget"``; ``"label"`` for one answer on the server's Label page; or
        ``"edit"`` for a change to the vocabulary or the ids alone, or one made to a step directly.
    batch : str or None
        The name that was given.
    time : str or None
        When, in ISO 8601. For what a model learned before it had a history, the last day or None.
    n_images : int
        How many images it concerned.
    accuracy_before : float or None
        For a learn, the accuracy on its new images before they were learned. Only classes that the
        model knew count, so it is None if there were no images of those. For a label, 0 or 1 if
        the image was drawn at random.
    n_scored : int
        How many images that accuracy was measured on.
    n_learned_before : int or None
        How many images the model had learned then.
    """

    action: str
    batch: str | None
    time: str | None
    n_images: int
    accuracy_before: float | None = None
    n_scored: int = 0
    n_learned_before: int | None = None

    @property
    def n_right(self) -> int:
        """How many of the scored images were right."""
        return round((self.accuracy_before or 0) * self.n_scored)

    @property
    def interval(self) -> tuple[float, float] | None:
        """A 95% confidence interval of `accuracy_before`, if there is one."""
        return accuracy_interval(self.n_right, self.n_scored) if self.n_scored else None


def _joined(answers: list[HistoryEntry]) -> HistoryEntry:
    scored = [entry for entry in answers if entry.n_scored]
    if len(answers) == 1 or not scored:
        return replace(answers[-1], n_images=sum(entry.n_images for entry in answers))
    return replace(
        answers[-1],
        n_images=len(answers),
        accuracy_before=sum(entry.n_right for entry in scored) / len(scored),
        n_scored=len(scored),
        n_learned_before=scored[len(scored) // 2].n_learned_before,
    )


def _alike(a: HistoryEntry, b: HistoryEntry) -> bool:
    return a.action == b.action == "label" and a.batch == b.batch


def _goes_on(run: list[HistoryEntry], entry: HistoryEntry) -> bool:
    sizes = (answer.n_learned_before or 0 for answer in run if answer.n_scored)
    return _alike(run[0], entry) and len(run) < max(_ANSWERS_A_POINT, next(sizes, 0) // 2)


def with_answers_joined(entries: Sequence[HistoryEntry]) -> list[HistoryEntry]:
    """Join the Label page's answers: 20 in an entry, or as many as make the model grow by half."""
    runs: list[list[HistoryEntry]] = []
    for entry in entries:
        if runs and _goes_on(runs[-1], entry):
            runs[-1].append(entry)
        else:
            runs.append([entry])
    # The latest few say little on their own.
    if len(runs) > 1 and len(runs[-1]) < _ANSWERS_A_POINT and _alike(runs[-2][0], runs[-1][0]):
        runs[-2:] = [runs[-2] + runs[-1]]
    return list(map(_joined, runs))


def count_images(rows: Iterable[Row]) -> int:
    """Return how many images `rows` are of. A row that is not of a known image counts as one."""
    return len({row.digest or row.id for row in rows})


def lists_every_image(model: IncrementalPipeline) -> bool:
    """Say whether the model has a row, with or without features, for all that it has learned."""
    reads_images = embedder_of(model) is not None and not len(model.state_.unplaced)
    return reads_images or capabilities_of(model).keeps_every_row


def total_of(model: IncrementalPipeline) -> int:
    """Return how many images a model has learned, or their weight if it cannot count them."""
    if lists_every_image(model):
        digests = capabilities_of(model).rows.column("digest")
        return len(set(digests) - {None}) + digests.count(None)
    return count_labelled(model, classes_of(model))


def count_labelled(model: IncrementalPipeline, labels: Collection[Label]) -> int:
    """As `total_of`, for the images that have one of `labels`."""
    if lists_every_image(model):
        return count_images(capabilities_of(model).rows.having("label", labels))
    weights = zip(classes_of(model), getattr(model[-1], "class_count_", ()), strict=False)
    return round(sum(weight for label, weight in weights if label in labels))


def rows_lost(before: Store, after: Store) -> list[Row]:
    """Return the rows that only `before` has, without reading the blocks that both share."""
    old = Store(tuple(block for block in before.blocks if block not in after.blocks))
    new = Store(tuple(block for block in after.blocks if block not in before.blocks))
    return old.having("id", set(old.column("id")).difference(new.column("id")))


@dataclass(frozen=True, eq=False)
class History:
    """Entries, and for the latest ones the model as it was before each.

    Those models share their rows with the present one, and have no solver if that can be computed
    from the rows. None goes back past a change that removed an image, so none has such an image.
    """

    rows: Store  # of the model after the last entry, by which a change without one shows
    entries: tuple[HistoryEntry, ...] = ()
    before: tuple[Part[IncrementalPipeline], ...] = ()

    @classmethod
    def of(cls, model: IncrementalPipeline) -> Self:
        """Return one entry for all that a model has learned without a history."""
        rows = capabilities_of(model).rows
        if not classes_of(model):
            return cls(rows)
        day = max(filter(None, rows.column("date")), default=None)
        return cls(rows, (HistoryEntry("learn", None, day, total_of(model)),))

    def following(self, model: IncrementalPipeline) -> Self:
        """Add an entry if the model's classifier was changed directly."""
        rows = capabilities_of(model).rows
        if rows is self.rows or not (len(rows) or len(self.rows)):
            return self
        changed = rows_lost(self.rows, rows) or rows_lost(rows, self.rows)
        return self.then(model, "edit", count_images(changed), None, None)

    def then(
        self,
        model: IncrementalPipeline,
        action: str,
        n_images: int,
        batch: str | None,
        before: IncrementalPipeline | None,
        **score: Any,
    ) -> Self:
        """Add the change that led from `before` to `model`. Without `before` it is final."""
        time = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        entries = (*self.entries, HistoryEntry(action, batch, time, n_images, **score))
        ways: tuple[Part[IncrementalPipeline], ...] = ()
        if before is not None and (most := capabilities_of(model).undo_steps(before[-1])):
            ways = (*self.before, Part(before))[-most:]
        return replace(self, rows=capabilities_of(model).rows, entries=entries, before=ways)

    def models_before(self, action: str) -> list[IncrementalPipeline]:
        """Return the model as it was before each such change that can still be undone."""
        pairs = zip(reversed(self.entries), reversed(self.before), strict=False)
        return [before.value for entry, before in pairs if entry.action == action]

    def undone(self, model: IncrementalPipeline) -> tuple[IncrementalPipeline, Self]:
        """Return `model` as it was before the last entry, and the history up to there."""
        if not self.entries:
            raise ValueError("There is nothing to undo.")
        last = self.entries[-1]
        if last.action == "forget":
            raise ValueError(
                "The last change was a forget, which cannot be undone: the model keeps nothing of "
                "a forgotten image. To have it back, learn it again with --relearn."
            )
        if not self.before:
            raise ValueError(
                f"The last change, a {last.action}, cannot be undone. The model keeps the way back "
                f"from its last {UNDO_STEPS} changes, or fewer if it keeps no rows or has new "
                "landmarks. It keeps none from one that removed an image, was made without a "
                "history, or changed the sums of a primal without rows. forget can remove images."
            )
        earlier = copy_of(self.before[-1].value)
        able = capabilities_of(earlier)
        able.learner.device = capabilities_of(model).learner.device
        able.wake(model[-1] if last.action in _ONLY_ADDING else None)
        rows = capabilities_of(earlier).rows
        return earlier, replace(self, rows=rows, entries=self.entries[:-1], before=self.before[:-1])

    def to_record(self, out: Writer) -> Record:
        try:
            before = [out.part(part, out.estimator) for part in self.before]
        except PartGone:  # the file that had them was overwritten; the model itself is whole
            before = []
        return {"entries": out.table([asdict(entry) for entry in self.entries]), "before": before}

    @classmethod
    def from_record(cls, record: Record, file: Reader, model: IncrementalPipeline) -> Self:
        entries = tuple(HistoryEntry(**entry) for entry in file.table(record["entries"]))
        before = tuple(file.part(name, file.estimator) for name in record["before"])
        require(len(before) <= len(entries), "there are more steps to undo than changes")
        return cls(capabilities_of(model).rows, entries, before)
