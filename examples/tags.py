"""Tags beside one logistic regression for each, what late tags cost, and a limit on misses.

Logistic regression gets the C that is best on the test images, and the inner layers if they help
there, which no user could know.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from _data import table
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize

from skcl import RAILMultiLabel
from skcl.datasets import load_images
from skcl.embedding import Embedder, make_embedder
from skcl.inspection import label_issues

C_VALUES = (0.1, 1, 10, 100, 1e3, 1e4)


@dataclass(frozen=True)
class Task:
    name: str
    X: np.ndarray
    Y: np.ndarray
    test_X: np.ndarray
    test_Y: np.ndarray
    parts: tuple[int, ...]

    @classmethod
    def read(cls, folder: Path, embedder: Embedder) -> "Task":
        images = load_images(folder / "labels.csv", multilabel=True)
        listed = [label.split(";") for label in images.labels]
        tags = sorted({tag for some in listed for tag in some} - {"none"})
        X, test = embedder.transform(images.paths), images.splits == "test"
        Y = np.array([[tag in some for tag in tags] for some in listed], float)
        return cls(folder.name, X[~test], Y[~test], X[test], Y[test], embedder.parts())

    def fitted(self, Y: np.ndarray) -> RAILMultiLabel:
        return RAILMultiLabel(parts=self.parts).fit(self.X, Y, ids=range(len(Y)))

    def figures(self, model: object, X: np.ndarray) -> tuple[float, float]:
        precision = average_precision_score(self.test_Y, model.predict_proba(X))
        return precision, f1_score(self.test_Y, model.predict(X), average="macro")


def accuracy(task: Task) -> Iterator[list]:
    yield [task.name, "skcl", *task.figures(task.fitted(task.Y), task.test_X)]
    parts = [np.split(some, np.cumsum(task.parts)[:-1], axis=1) for some in (task.X, task.test_X)]
    figures = []
    for n_parts, C in product((1, len(task.parts)), C_VALUES):
        X, test_X = (np.hstack(list(map(normalize, some[:n_parts]))) for some in parts)
        peer = OneVsRestClassifier(LogisticRegression(C=C, max_iter=1000))
        figures.append(task.figures(peer.fit(X, task.Y), test_X))
    yield [task.name, "Logistic regression", *np.max(figures, axis=0)]


def late_tags(task: Task) -> Iterator[list]:
    """The first two tags come after two thirds of the images. Their figures alone count."""
    for name, earlier in (("Unknown", np.nan), ("Taken as absent", 0)):
        Y = task.Y.copy()
        Y[: 2 * len(Y) // 3, :2] = earlier
        model, truth = task.fitted(Y), task.test_Y[:, :2]
        precision = average_precision_score(truth, model.predict_proba(task.test_X)[:, :2])
        yield [
            task.name,
            name,
            precision,
            f1_score(truth, model.predict(task.test_X)[:, :2], average="macro"),
        ]


def wrong_cells(task: Task) -> Iterator[list]:
    """Turn one cell round in a tenth of the images, and see which images the audit lists."""
    random, Y = np.random.default_rng(0), task.Y.copy()
    rows = random.permutation(len(Y))[: len(Y) // 10]
    columns = random.integers(Y.shape[1], size=len(rows))
    Y[rows, columns] = 1 - Y[rows, columns]
    listed = label_issues(task.fitted(Y)).ids.astype(int)
    yield [task.name, np.isin(rows, listed).mean(), np.isin(listed, rows).mean()]


def misses(task: Task, rate: float) -> Iterator[list]:
    """Draw 200 holdouts from the test images, each of half as many, for a limit on the last tag."""
    model, X, Y = task.fitted(task.Y), task.test_X, task.test_Y
    tag, outcomes = Y.shape[1] - 1, []
    has_it, plain = Y[:, tag] == 1, model.predict(X)[:, tag]
    for holdout in np.random.default_rng(0).integers(len(Y), size=(200, len(Y) // 2)):
        given = model.calibrate(X[holdout], Y[holdout], max_miss={tag: rate}).predict(X)[:, tag]
        outcomes.append([1 - given[has_it].mean(), given[~has_it].mean()])
    yield [task.name, "None", 1 - plain[has_it].mean(), plain[~has_it].mean(), ""]
    yield [task.name, rate, *np.mean(outcomes, axis=0), np.mean(np.array(outcomes)[:, 0] > rate)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that has leaves/ and scenes/")
    parser.add_argument("encoder")
    parser.add_argument("--sets", nargs="+", default=["leaves", "scenes"])
    parser.add_argument("--rate", type=float, default=0.05)
    parser.add_argument("--cache-dir")
    args = parser.parse_args()
    embedder = make_embedder(args.encoder, layers="auto", resize="whole", cache_dir=args.cache_dir)
    tasks = [Task.read(args.data / name, embedder) for name in args.sets]

    studies = [
        ("Tags", ["Model", "mAP", "Macro F1"], accuracy),
        ("Two late tags", ["Earlier cells", "mAP", "Macro F1"], late_tags),
        ("The audit", ["Wrong images found", "Listed ones that were changed"], wrong_cells),
        (
            "A limit on misses",
            ["Limit", "Missed", "False alarms", "Holdouts that break it"],
            lambda task: misses(task, args.rate),
        ),
    ]
    for title, header, study in studies:
        table(title, ["Set", *header], (row for task in tasks for row in study(task)))


if __name__ == "__main__":
    main()
