"""DUCT on a real backbone: beside its baselines, with its ablation, and under a RAIL head.

Both folders are <domain>/<class>/<image>. The frozen blocks' output is cached, at 0.6 MB an image
for ViT-B/16, so they run once for all the methods and orders.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.metrics.pairwise import cosine_similarity

from skcl import DUCTClassifier, RAILDual
from skcl.datasets import ImageSet, load_images
from skcl.embedding import ViTEmbedder

Steps = list[tuple[ImageSet, ImageSet]]  # a domain's training images, and the test images so far
Answers = Iterator[tuple[str, np.ndarray]]  # a method and its predictions, after each step

ROWS = [
    "Sequential fine-tuning",
    "`RAILDual`, frozen encoder",
    "Class means, frozen encoder",
    "+ merging",
    "+ similarity",
    "+ retraining",
    "+ transport: DUCT",
    "`RAILDual` on DUCT's encoder",
]


def plainly(name: str, model: BaseEstimator, steps: Steps) -> Answers:
    for train, test in steps:
        yield name, model.partial_fit(train.paths, train.labels).predict(test.paths)


def frozen(features: dict[str, np.ndarray], steps: Steps) -> Answers:
    models = {ROWS[1]: RAILDual(), ROWS[2]: DUCTClassifier(method="class_means")}
    for train, test in steps:
        X, unseen = ([features[path] for path in part.paths] for part in (train, test))
        for name, model in models.items():
            yield name, model.partial_fit(X, train.labels).predict(unseen)


def merged(duct: DUCTClassifier, steps: Steps) -> Answers:
    """Retraining and transport change only heads, so four rows share one fine-tuned encoder."""
    on_features = {ROWS[4]: DUCTClassifier(method="class_means"), ROWS[7]: RAILDual()}
    never_moved = []
    for train, test in steps:
        duct.partial_fit(train.paths, train.labels)
        X, unseen = duct.transform(train.paths), duct.transform(test.paths)
        for name, model in on_features.items():
            yield name, model.partial_fit(X, train.labels).predict(unseen)
        never_moved.append(duct.coefs_[-1])
        for name, heads in ((ROWS[5], never_moved), (ROWS[6], duct.coefs_)):
            scores = np.max([cosine_similarity(unseen, head) for head in heads], axis=0)
            yield name, duct.classes_[scores.argmax(axis=1)]


def accuracies(duct: DUCTClassifier, features: dict, steps: Steps) -> dict[str, list[float]]:
    """Return each method's accuracy on the domains so far, after each step."""
    merging = {"use_similarity": False, "use_retraining": False, "use_transport": False}
    found = defaultdict(list)
    for answers in (
        frozen(features, steps),
        merged(clone(duct), steps),
        plainly(ROWS[3], clone(duct).set_params(**merging), steps),
        plainly(ROWS[0], clone(duct).set_params(method="finetune"), steps),
    ):
        for name, predicted in answers:
            _, test = steps[len(found[name])]
            found[name].append(100 * np.mean(predicted == test.labels))
    return found


def print_table(runs: list[dict[str, list[float]]]) -> None:
    metrics = {
        name: np.array([(np.mean(run[name]), run[name][-1]) for run in runs]) for name in ROWS
    }
    print("| Method | A-bar | A_B | DUCT's lead in A-bar | in A_B |\n|---|--:|--:|--:|--:|")
    for name, values in metrics.items():
        columns = np.hstack([values, metrics[ROWS[6]] - values]).T
        print(f"| {name} | " + " | ".join(f"{c.mean():z.1f} ± {c.std():.1f}" for c in columns), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--encoder", default="timm/vit_base_patch16_224.augreg_in21k_ft_in1k")
    parser.add_argument("--blocks", type=int, default=2, help="last blocks to train; 0 trains all")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--patch-dropout", type=float, default=0.75, help="unless all are trained")
    parser.add_argument("--orders", type=int, default=3, help="rotations of the domains")
    args = parser.parse_args()

    train, test = load_images(args.train), load_images(args.test)
    domains, runs = np.unique(train.domains), []
    if len({tuple(np.unique(train.labels[train.domains == name])) for name in domains}) > 1:
        sys.exit("Every domain must have training images of every class.")
    with tempfile.TemporaryDirectory() as cache:
        duct = DUCTClassifier(
            ViTEmbedder(args.encoder, cache_dir=cache),
            trainable_blocks=args.blocks or None,
            epochs=args.epochs,
            patch_dropout=args.patch_dropout if args.blocks else 0,
        )
        untrained = clone(duct).set_params(method="class_means").fit(train.paths, train.labels)
        paths = [*train.paths, *test.paths]
        features = dict(zip(paths, untrained.transform(paths), strict=True))
        for seed in range(args.orders):
            order = np.roll(domains, -seed)
            steps = [
                (train[train.domains == name], test[np.isin(test.domains, order[: step + 1])])
                for step, name in enumerate(order)
            ]
            runs.append(accuracies(duct.set_params(random_state=seed), features, steps))
            last = ", ".join(f"{name} {runs[-1][name][-1]:.1f}" for name in ROWS)
            print(f"{', '.join(order)}: {last}", file=sys.stderr)
    print_table(runs)


if __name__ == "__main__":
    main()
