"""What grades gain on the leaves' severity, and what a limit on the misses of rust costs."""

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from _data import table
from whole_image import leaf_label

from skcl import RAILDualCV
from skcl.embedding import make_embedder


def grades(X: np.ndarray, y: np.ndarray, test: np.ndarray, parts: tuple) -> Iterator[list]:
    models = {
        "Classes": RAILDualCV(parts=parts),
        "Classes, not balanced": RAILDualCV(parts=parts, balances=[0]),
        "`--ordered`": RAILDualCV(parts=parts, ordered=True),
    }
    for name, model in models.items():
        errors = np.abs(model.fit(X[~test], y[~test]).predict(X[test]) - y[test])
        yield [name, np.mean(errors == 0), f"{errors.mean():.2f}", np.mean(errors >= 2)]


def misses(
    X: np.ndarray, y: np.ndarray, test: np.ndarray, parts: tuple, rates: list[float]
) -> Iterator[list]:
    """The test images stand for all leaves. Draw 200 holdouts from them, each of half as many."""
    model, X, y = RAILDualCV(parts=parts).fit(X[~test], y[~test]), X[test], y[test]
    for rate in (None, *rates):
        missed, false_alarms = [], []
        for holdout in np.random.default_rng(0).integers(len(y), size=(200, len(y) // 2)):
            model.calibrate(X[holdout], y[holdout], max_miss=rate and {"rust": rate})
            says_rust, is_rust = model.predict(X) == "rust", y == "rust"
            missed.append(np.mean(~says_rust[is_rust]))
            false_alarms.append(np.mean(says_rust[~is_rust]))
        over = "" if rate is None else np.mean(np.array(missed) > rate)
        yield ["None" if rate is None else rate, np.mean(missed), np.mean(false_alarms), over]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that has leaves/")
    parser.add_argument("encoder")
    parser.add_argument("--rates", type=float, nargs="+", default=[0.1, 0.05])
    parser.add_argument("--cache-dir")
    args = parser.parse_args()
    with (args.data / "leaves/labels.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    embedder = make_embedder(args.encoder, layers="auto", resize="whole", cache_dir=args.cache_dir)
    X = embedder.transform([args.data / "leaves" / row["path"] for row in rows])
    test, parts = np.array([row["split"] == "test" for row in rows]), embedder.parts()

    severity = np.array([int(row["severity"]) for row in rows])
    header = ["Severity as", "Accuracy", "Mean error in grades", "Off by two or more"]
    table("Grades", header, grades(X, severity, test, parts))
    stress = np.array([leaf_label(row["stresses"]) for row in rows])
    header = ["Limit on rust", "Missed", "False alarms", "Holdouts that break it"]
    table("A limit on misses", header, misses(X, stress, test, parts, args.rates))


if __name__ == "__main__":
    main()
