"""Finding wrong labels, duplicates, and classes that look like one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from skcl._compute import full_precision
from skcl._core import SAME_COSINE, Label, Record, cells_of, labels_of
from skcl._holdout import has_tags
from skcl._images import Reading
from skcl._similarity import LearnedRows, close_pairs
from skcl.classifier import head_of, reading_of
from skcl.inspection._accuracy import leave_one_out
from skcl.inspection._comparison import LeaveOneOutResult
from skcl.inspection._tag_comparison import TagLeaveOneOutResult
from skcl.rail import tags_on_rows_of

AUDIT_COLUMNS = ("finding", "id", "path", "label", "suggested", "margin", "other")
# A strongly regularised model cannot bend to wrong labels, so it finds more than a tuned one.
_AUDITOR = {"alpha": 1.0, "gamma": 1.0, "balance": 0.5}
_RIVAL_WEIGHT = 0.25  # more of it would rank the hard rows of similar classes above wrong labels
_UNLIKELY_CELL = 0.2  # the chance of a tag's 1 or 0, below which it is suspect
_ALIKE = 0.4  # of two classes' rows that are taken for the other; 0.5 is chance


@dataclass(frozen=True, eq=False, repr=False)
class LabelIssues:
    """Rows whose labels look wrong, worst first. Iterating gives a dictionary for each.

    Attributes
    ----------
    ids, labels, suggested : ndarray of shape (n_issues,)
        Each row's id, its label, and the one that the other rows suggest.
    margin : ndarray of shape (n_issues,)
        How far the support for its label falls short: negative, and ascending.
    paths : ndarray of shape (n_issues,)
        Where its image was last seen, or None.
    """

    ids: np.ndarray
    labels: np.ndarray
    suggested: np.ndarray
    margin: np.ndarray
    paths: np.ndarray
    reading: Reading  # for a display of the images

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Record]:
        names = "id", "label", "path", "suggested", "margin"
        columns = self.ids, self.labels, self.paths, self.suggested, self.margin
        for row in zip(*(column.tolist() for column in columns), strict=True):
            yield dict(zip(names, row, strict=True))

    def __repr__(self) -> str:
        return f"<LabelIssues: {len(self)} suspect labels>"


def _class_margins(result: LeaveOneOutResult, classes: np.ndarray) -> np.ndarray:
    """Return each row's margin, which is negative only if its label is suspect."""
    own = classes == result.labels[:, None]
    rival = np.where(own, -1, result.scores).max(axis=1)
    support = result.scores[own] - _RIVAL_WEIGHT * rival
    # The only row of a class has no support, and is none the worse for it.
    judged = result.scores[own] != 0
    margin = support - (max(np.median(support[judged]), 0) / 2 if judged.any() else 0)
    return np.where(judged & (result.predicted != result.labels), margin, 0)


def _tag_margins(result: TagLeaveOneOutResult) -> tuple[np.ndarray, np.ndarray]:
    """As `_class_margins`, and each row's label with its suspect cells turned round."""
    chances = np.where(result.cells == 1, result.probabilities, 1 - result.probabilities)
    margins = np.where(result.answers != result.cells, np.nan_to_num(chances - _UNLIKELY_CELL), 0)
    cells = cells_of(result.labels.tolist(), result.tags)
    suggested = labels_of(np.where(margins < 0, 1 - cells, cells), result.tags)
    return margins.min(axis=1), np.array(suggested)


def _issues(learned: LearnedRows, reading: Reading) -> tuple[LabelIssues, LeaveOneOutResult]:
    """Also return the auditor's answers."""
    if has_tags(learned.head):
        auditor: BaseEstimator = tags_on_rows_of(learned.head, _AUDITOR["alpha"], _AUDITOR["gamma"])
    else:
        auditor = learned.dual(**_AUDITOR, rough=True)
    result = leave_one_out(auditor)
    if isinstance(result, TagLeaveOneOutResult):
        margin, suggestions = _tag_margins(result)
    else:
        margin, suggestions = _class_margins(result, auditor.classes_), result.predicted

    unchecked = np.array([row_id not in learned.confirmed for row_id in result.ids], bool)
    rows = np.flatnonzero(unchecked & (margin < 0))
    rows = rows[np.argsort(margin[rows], kind="stable")]
    issues = LabelIssues(
        result.ids[rows],
        result.labels[rows],
        suggestions[rows],
        margin[rows],
        result.paths[rows],
        reading,
    )
    return issues, result


def label_issues(model: BaseEstimator) -> LabelIssues:
    """Find the rows whose labels look wrong, by leave-one-out and without any retraining.

    A row's support is the score of its label, less a quarter of the best other, under a strongly
    regularised dual that never had the row. A row is listed if that dual gives it another label,
    and its support is under half of the median. The only row of a class is never listed, nor is a
    confirmed one. A row's group is left out with it, unless over three quarters of its class are in
    one group.

    With tags, a row is listed if one of its cells has a chance under 0.2.

    Parameters
    ----------
    model : RAIL adapter, fusion or pipeline
        It must hold its rows. Its own settings do not count, nor does an adapted encoder, which
        may have learned the wrong labels by heart.

    Returns
    -------
    issues : LabelIssues
        Worst first. Pass those that you agree with to ``relabel``.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skcl import RAILDual
    >>> from skcl.inspection import label_issues
    >>> X, y = load_digits(return_X_y=True)
    >>> y[0] = 7  # it is a 0
    >>> issues = label_issues(RAILDual().fit(X[:300], y[:300]))
    >>> int(issues.labels[0]), int(issues.suggested[0])
    (7, 0)
    """
    learned = LearnedRows.of(head_of(model), "Finding wrong labels")
    return _issues(learned, reading_of(model))[0]


def _alike_classes(result: LeaveOneOutResult) -> list[tuple[Label, Label, float]]:
    counts = Counter(zip(result.labels.tolist(), result.predicted.tolist(), strict=True))
    sizes, alike = Counter(result.labels.tolist()), []
    for a, b in {tuple(sorted(pair)) for pair in counts if pair[0] != pair[1]}:
        crossed, size = counts[a, b] + counts[b, a], sizes[a] + sizes[b]
        if min(sizes[a], sizes[b]) >= 2 and crossed >= max(3, _ALIKE * size):
            alike.append((a, b, crossed / size))
    return sorted(alike, key=lambda pair: (-pair[2], pair[:2]))


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """All that looks wrong among a model's rows.

    Iterating over it gives the rows of the table that ``skcl audit`` prints.

    Attributes
    ----------
    issues : LabelIssues
        From `label_issues`.
    conflicts : list of (str, str, float)
        The ids of rows that are one image under two labels, and their cosine.
    duplicates : list of (str, str, float)
        The same for other rows that are much nearer to each other than is usual in their classes.
    alike_classes : list of (label, label, float)
        Pairs of classes, with the share of their rows that leave-one-out takes for the other.
    images : dict of id to (label, path)
        For the ids above.
    """

    issues: LabelIssues
    conflicts: list[tuple[str, str, float]]
    duplicates: list[tuple[str, str, float]]
    alike_classes: list[tuple[Label, Label, float]]
    images: dict[str, tuple[Label, str | None]]

    def to_dict(self) -> Record:
        """Return ``suspects``, ``conflicts``, ``duplicates`` and ``alike_classes`` for JSON."""

        def image(row_id: str) -> Record:
            return {"id": row_id, "label": self.images[row_id][0], "path": self.images[row_id][1]}

        facts = {"suspects": list(self.issues)}
        for name, pairs in (("conflicts", self.conflicts), ("duplicates", self.duplicates)):
            facts[name] = [{"images": [image(a), image(b)], "similarity": c} for a, b, c in pairs]
        alike = [{"labels": [a, b], "confusion": share} for a, b, share in self.alike_classes]
        return facts | {"alike_classes": alike}

    def __iter__(self) -> Iterator[Record]:
        """Only suspects have a suggestion, which ``relabel_from`` reads."""
        facts, empty = self.to_dict(), dict.fromkeys(AUDIT_COLUMNS)
        for suspect in facts["suspects"]:
            yield empty | {"finding": "suspect", **suspect}
        for finding, key in (("two labels", "conflicts"), ("near duplicate", "duplicates")):
            for one, other in (pair["images"] for pair in facts[key]):
                yield empty | {"finding": finding, **one, "other": other["path"] or other["id"]}
        for one, other, _ in self.alike_classes:
            yield empty | {"finding": "alike classes", "label": one, "other": other}

    def __repr__(self) -> str:
        return (
            f"<Audit: {len(self.issues)} suspect labels, {len(self.conflicts)} conflicts, "
            f"{len(self.duplicates)} duplicates, {len(self.alike_classes)} alike classes>"
        )


def audit(model: BaseEstimator) -> Audit:
    """Run `label_issues`, and also find duplicates and classes that look like one.

    Parameters
    ----------
    model : RAIL adapter, fusion or pipeline
        It must hold its rows.

    Returns
    -------
    audit : Audit
        Each kind of finding, worst first.
    """
    learned = LearnedRows.of(head_of(model), "An audit")
    issues, result = _issues(learned, reading_of(model))
    labels = learned.labels.tolist()
    digests = learned.rows.column("digest")
    conflicts: list[tuple[str, str, float]] = []
    duplicates: list[tuple[str, str, float]] = []
    with full_precision():
        for a, b, cosine in close_pairs(learned):
            if {learned.ids[a], learned.ids[b]} <= learned.confirmed:
                continue
            one_image = cosine >= SAME_COSINE or (digests[a] and digests[a] == digests[b])
            findings = conflicts if one_image and labels[a] != labels[b] else duplicates
            findings.append((learned.ids[a], learned.ids[b], cosine))
    images = dict(zip(learned.ids, zip(labels, learned.paths, strict=True), strict=True))
    alike = [] if has_tags(learned.head) else _alike_classes(result)
    return Audit(issues, conflicts, duplicates, alike, images)
