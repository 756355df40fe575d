"""Run the RAIL paper's three tables, and print the figures beside the published ones.

ROOT has the folders of CoOp's DATASETS.md. MNIST and CIFAR-100 lie in it as torchvision downloads
them. Any data set may instead be <name>/{train,test}/<class>/<image>, under its name in the paper.
Embeddings are cached, so an interrupted run resumes where it stopped. An encoder without a text
tower runs without fusion.
"""

import argparse
import csv
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torchvision

from skcl import RAILDual, RAILFusion, RAILPrimal
from skcl.datasets import load_images
from skcl.embedding import make_embedder
from skcl.model_selection import SequentialDomainSplit, evaluate_mtil, evaluate_xtail, xtail_order
from skcl.pipeline import make_pipeline

FOLDERS = {
    "aircraft": "fgvc_aircraft",
    "caltech101": "caltech-101",
    "cifar100": "cifar100",
    "dtd": "dtd",
    "eurosat": "eurosat",
    "flowers": "oxford_flowers",
    "food101": "food-101",
    "mnist": "mnist",
    "pets": "oxford_pets",
    "cars": "stanford_cars",
    "sun397": "sun397",
}
# The wording of the authors' prompts, where it is not "a photo of a {}.".
TEMPLATES = {
    "mnist": 'a photo of a number: "{}".',
    "eurosat": "a photo of a {} satellite location.",
}
# Transfer, Average and Last in Tables 1, 3 and 2 of arXiv:2406.18868.
PUBLISHED = {
    "I": {"primal": (62.4, 70.7, 79.1), "dual": (62.4, 71.9, 82.4)},
    "II": {"primal": (57.7, 66.2, 79.8), "dual": (57.7, 68.1, 82.5)},
    "MTIL": {"primal": (69.4, 71.9, 77.2), "dual": (69.4, 72.3, 77.9)},
}
# Table 1 by data set, in the order of FOLDERS: before any learning, and after all of it.
PUBLISHED_BY_DOMAIN = {
    "zero-shot": (23.5, 76.8, None, 37.3, 36.7, 63.6, 84.0, 46.7, 86.7, 66.1, 63.7),
    "primal": (41.7, 94.0, None, 66.0, 86.4, 97.2, 82.4, 93.1, 83.6, 75.0, 71.3),
    "dual": (45.3, 94.2, None, 69.0, 87.0, 97.2, 87.2, 93.0, 92.4, 82.5, 76.3),
}

Row = tuple[Any, str, bool]  # image, class name, and whether it is a test image


def read(root: Path, name: str) -> list[Row]:
    folder, rows = root / FOLDERS[name], []
    folder = folder if folder.is_dir() else root / name
    by_split = (folder / "train").is_dir()
    if name == "aircraft" and not by_split:
        for split in ("train", "test"):
            for line in (folder / f"images_variant_{split}.txt").read_text().splitlines():
                number, _, variant = line.partition(" ")
                rows.append((folder / "images" / f"{number}.jpg", variant, split == "test"))
        return rows
    if name in ("mnist", "cifar100") and not by_split:
        for train in (True, False):
            try:
                part = getattr(torchvision.datasets, name.upper())(root, train=train)
            except RuntimeError as error:
                raise FileNotFoundError(
                    f"There is no {folder} or download by torchvision."
                ) from error
            pairs = zip(np.asarray(part.data), np.asarray(part.targets), strict=True)
            rows += [(image, part.classes[target], not train) for image, target in pairs]
        return rows
    images = load_images(folder, layout="split/class" if by_split else "auto")
    images = images[images.splits != "val"]
    return list(zip(images.paths, images.labels.tolist(), images.splits == "test", strict=True))


def print_by_domain(domains: list[str], accuracies: dict[str, np.ndarray]) -> None:
    print(f"\n{'Table 1':16}" + "".join(f"{name:>16}" for name in [*domains, "mean"]))
    for method, ours in accuracies.items():
        known = dict(zip(FOLDERS, PUBLISHED_BY_DOMAIN[method], strict=True))
        theirs = np.array([known[name] for name in domains])
        pairs = [*zip(100 * ours, theirs, strict=True), (100 * ours.mean(), theirs.mean())]
        print(f"{method:16}" + "".join(f"{a:9.1f} ({b:.1f})" for a, b in pairs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--encoder", default="clip")
    parser.add_argument("--templates", type=Path, help="a CSV file of domain and template")
    parser.add_argument("--cache-dir", default="skcl-cache")
    parser.add_argument("--runs", type=int, default=3, help="draws of the shots to average over")
    parser.add_argument("--width", type=int, default=15000, help="of the primal")
    args = parser.parse_args()

    found = {}
    for name in FOLDERS:
        try:
            found[name] = read(args.root, name)
        except FileNotFoundError as error:
            print(f"Missing: {name}. {error}")
    if not found:
        sys.exit("This needs at least one data set.")
    encoder, templates = make_embedder(args.encoder, cache_dir=args.cache_dir), TEMPLATES
    if args.templates is not None:
        with args.templates.open(encoding="utf-8-sig", newline="") as file:
            templates = {row["domain"]: row["template"] for row in csv.DictReader(file)}
    prompts = {
        f"{name}/{label}": templates.get(name, "a photo of a {}.").replace(
            "{}", label.replace("_", " ")
        )
        for name, rows in found.items()
        for label in sorted({row[1] for row in rows})
    }
    vocabulary = encoder.embed_classes(prompts, "{}") if hasattr(encoder, "embed_classes") else {}

    print(f"{'':16}{'Transfer':>16}{'Average':>16}{'Last':>16}   (published in brackets)")
    by_domain = {}
    for table, published in PUBLISHED.items():
        names = [name for name in found if table == "MTIL" or name != "cifar100"]
        if not names:
            continue
        order = names if table == "MTIL" else xtail_order(names, table)
        X, y, test = zip(*(row for name in names for row in found[name]), strict=True)
        groups = np.repeat(names, [len(found[name]) for name in names])
        evaluate, shots = (evaluate_mtil, 5) if table == "MTIL" else (evaluate_xtail, 16)
        for method, adapter in (
            ("primal", RAILPrimal(n_components=args.width)),
            ("dual", RAILDual()),
        ):
            classifier = RAILFusion(adapter, vocabulary) if vocabulary else adapter
            model, runs = make_pipeline(encoder, classifier), []
            for seed in range(args.runs):
                cv = SequentialDomainSplit(
                    order=order, test_mask=test, n_shots=shots, random_state=seed
                )
                runs.append(evaluate(model, X, y, groups, cv))
            if table == "I":
                by_domain |= {"zero-shot": runs[0].zero_shot} if vocabulary else {}
                by_domain[method] = np.mean([run.scores[-1] for run in runs], axis=0)
            means = np.mean([(run.transfer, run.average, run.last) for run in runs], axis=0)
            pairs = zip(100 * means, published[method], strict=True)
            title = f"{'MTIL' if table == 'MTIL' else f'X-TAIL {table}'} {method}"
            print(f"{title:16}" + "".join(f"{a:9.1f} ({b})" for a, b in pairs), flush=True)
    if by_domain:
        print_by_domain(xtail_order([name for name in found if name != "cifar100"]), by_domain)
    if len(found) < len(FOLDERS):
        print("With a data set missing there are fewer classes to confuse, which flatters skcl.")


if __name__ == "__main__":
    main()
