"""The changes that were made to a model."""

import datetime
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from skcl._compute import accuracy_interval
from skcl._core import Part, PartGone, Reader, Record, Writer, require
from skcl._store import NO_ROWS, Store

_ANSWERS_A_POINT = 20


@dataclass(frozen=True)
class HistoryEntry:
    """One change to a model.

    Attributes
    ----------
    action : str
        ``"learn"``, ``"relabel"``, ``"confirm"``, ``"rename"``, ``"merge"``, ``"refit"``,
        ``"adapt"``, ``"calibrate"`` or ``"forget"``; ``"untag"`` for forgetting a tag;
        ``"label"`` for one answer on the server's Label page; or ``"edit"`` for a change to the
        vocabulary alone, or one made to ``head_``.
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

    @classmethod
    def now(cls, action: str, n_images: int, batch: str | None = None) -> Self:
        """Return the entry of a change that is being made."""
        time = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        return cls(action, batch, time, n_images)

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


@dataclass(frozen=True, eq=False)
class History:
    """Entries, and for the latest ones the model's state from before each.

    Those states share their rows with the present one, and have no solver if that can be computed
    from the rows. None goes back past a change that removed an image, so none has such an image.
    """

    entries: tuple[HistoryEntry, ...] = ()
    ways_back: tuple[Part[Any], ...] = ()
    rows: Store = NO_ROWS  # of the head after the last change, by which one made directly shows

    def to_record(self, out: Writer) -> Record:
        def write(state: Any) -> Record:
            return state.to_record(out)

        try:
            before = [out.part(state, write, has_paths=True) for state in self.ways_back]
        except PartGone:  # the file that had them was overwritten; the model itself is whole
            before = []
        return {"entries": out.table([asdict(entry) for entry in self.entries]), "before": before}

    @classmethod
    def from_record(
        cls, record: Record, file: Reader, read_state: Callable[[Record], Any], rows: Store
    ) -> Self:
        entries = tuple(HistoryEntry(**entry) for entry in file.table(record["entries"]))
        ways_back = tuple(file.part(name, read_state) for name in record["before"])
        require(len(ways_back) <= len(entries), "there are more steps to undo than changes")
        return cls(entries, ways_back, rows)
