"""What `--method auto` gains by seeing all of each image, in place of the encoder's crop."""

import argparse
import csv
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from _data import table
from inner_layers import Task
from sklearn.metrics import balanced_accuracy_score

from skcl import ImageClassifier
from skcl.embedding import Embedder, make_embedder

Figures = dict[str, float | int]


def leaf_label(stresses: str) -> str:
    present = stresses.split(";")
    for stress in ("rust", "miner"):
        if stress in present:
            return stress
    return "healthy" if stresses in ("", "none") else "other"


def on_leaves(folder: Path, embedder: Embedder) -> Figures:
    with (folder / "labels.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    paths = np.array([str(folder / row["path"]) for row in rows])
    labels = np.array([leaf_label(row["stresses"]) for row in rows])
    is_test = np.array([row["split"] == "test" for row in rows])
    model = ImageClassifier(embedder).fit(paths[~is_test], labels[~is_test])
    return {"`leaves`: accuracy": model.score(paths[is_test], labels[is_test])}


def on_parts(folder: Path, embedder: Embedder) -> Figures:
    model = ImageClassifier(embedder)
    model.learn(folder / "train")
    paths = sorted(folder.glob("test/*/*"))
    labels, predicted = [path.parent.name for path in paths], model.predict(paths)
    name = f"`parts/{folder.name}`"
    return {
        f"{name}: right of {len(paths)}": int(np.sum(predicted == labels)),
        f"{name}: balanced accuracy": balanced_accuracy_score(labels, predicted),
    }


def on_domains(folder: Path, embedder: Embedder) -> Figures:
    task, names = Task(folder), None
    if hasattr(embedder, "embed_classes"):
        names = task.prompts.embed(embedder, task.prompts.descriptions)
    *_, last, average, transfer, _ = task.auto(
        embedder.transform(task.paths), embedder.parts(), names
    )
    figures = {"Transfer": transfer, "Average": average} if names else {}
    return {f"`{folder.name}`: {k}": value for k, value in (figures | {"Last": last}).items()}


SETS = {
    "leaves": on_leaves,
    "parts/tiles": on_parts,
    "parts/cracks": on_parts,
    "field_mini": on_domains,
    "xtail_mini": on_domains,
}


def rows_for(data: Path, encoder: str, options: dict[str, str]) -> Iterator[list]:
    for name, measure in SETS.items():
        if (data / name).exists():
            cropped, whole = (
                measure(data / name, make_embedder(encoder, layers="auto", resize=way, **options))
                for way in ("published", "whole")
            )
            yield from ([figure, cropped[figure], whole[figure]] for figure in cropped)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder with some of {', '.join(SETS)}")
    parser.add_argument("encoders", nargs="+")
    parser.add_argument("--cache-dir")
    parser.add_argument("--precision", default="exact")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options = {"cache_dir": args.cache_dir or scratch, "precision": args.precision}
        for encoder in args.encoders:
            table(encoder, ["", "Cropped", "Whole"], rows_for(args.data, encoder, options))


if __name__ == "__main__":
    main()
