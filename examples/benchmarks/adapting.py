"""`adapt` beside a fine-tuned ResNet-18 and logistic regression, and what it costs.

Logistic regression gets the C that is best on the test images, which no user could know.
"""

import argparse
import csv
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import normalize
from torchvision.transforms import v2

from skcl import ImageClassifier
from skcl.embedding import make_embedder
from skcl.inspection import leave_one_out

SETS = ("leaves", "field_mini", "parts/tiles", "parts/cracks", "pacs/photo", "pacs/sketch")
C_VALUES = (0.1, 1, 10, 100, 1e3, 1e4)


@dataclass(frozen=True)
class Images:
    paths: Sequence[str]
    labels: np.ndarray

    @classmethod
    def under(cls, folder: Path, pattern: str, with_domain: bool = False) -> "Images":
        paths = sorted(folder.glob(pattern))
        prefixes = [f"{path.parts[-4]} " if with_domain else "" for path in paths]
        labels = [prefix + path.parent.name for prefix, path in zip(prefixes, paths, strict=True)]
        return cls(list(map(str, paths)), np.array(labels))


def leaf_label(stresses: str) -> str:
    for stress in ("rust", "miner"):
        if stress in stresses.split(";"):
            return stress
    return "healthy" if stresses in ("", "none") else "other"


def read_set(data: Path, name: str) -> tuple[Images, dict[str, Images]]:
    """Return the training images, and the test images under their names."""
    folder = data / name
    if name == "leaves":
        with (folder / "labels.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        train, test = (
            Images(
                [str(folder / row["path"]) for row in rows if row["split"] == split],
                np.array([leaf_label(row["stresses"]) for row in rows if row["split"] == split]),
            )
            for split in ("train", "test")
        )
        return train, {name: test}
    if name == "field_mini":
        train, test = (Images.under(folder, f"*/{s}/*/*", True) for s in ("train", "test"))
        return train, {name: test}
    if name.startswith("pacs"):
        own, paintings = (
            Images.under(data / "pacs_test" / d, "*/*") for d in (folder.name, "art_painting")
        )
        return Images.under(folder, "*/*"), {name: own, f"{name}, on paintings": paintings}
    return Images.under(folder, "train/*/*"), {name: Images.under(folder, "test/*/*")}


def figure(test: Images, predicted: np.ndarray) -> str:
    """Return the accuracy, and in brackets the balanced accuracy."""
    balanced = balanced_accuracy_score(test.labels, predicted)
    return f"{100 * np.mean(predicted == test.labels):.1f} ({100 * balanced:.1f})"


def pixels_of(images: Images, side: int = 224) -> torch.Tensor:
    """Return whole images as a network that was trained on ImageNet takes them."""
    steps = v2.Compose(
        [
            v2.Resize((side, side)),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
        ]
    )
    return torch.stack([steps(Image.open(path).convert("RGB")) for path in images.paths])


def fine_tuned_resnet(train: Images, epochs: int = 8) -> Any:
    """Fine-tune all of ResNet-18 on whole images, with flips, AdamW and one cycle."""
    torch.manual_seed(0)
    classes, targets = np.unique(train.labels, return_inverse=True)
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(classes))
    pixels, n_batches = pixels_of(train), -(-len(targets) // 16)
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, epochs * n_batches)
    for _ in range(epochs):
        for batch in torch.randperm(len(targets)).tensor_split(n_batches):
            mirrored = torch.rand(len(batch), 1, 1, 1) < 0.5
            logits = network(torch.where(mirrored, pixels[batch].flip(3), pixels[batch]))
            torch.nn.functional.cross_entropy(logits, torch.from_numpy(targets)[batch]).backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
    return network.eval()


def with_resnet(train: Images, tests: dict[str, Images]) -> None:
    network, classes = fine_tuned_resnet(train), np.unique(train.labels)
    for name, test in tests.items():
        with torch.no_grad():
            logits = torch.cat([network(batch) for batch in pixels_of(test).split(16)])
        print(f"{name}: ResNet-18 {figure(test, classes[logits.argmax(dim=1)])}", flush=True)


def seconds_an_image(model: ImageClassifier, paths: Sequence[str]) -> float:
    """Time answers in float32, once the engine has started."""
    model = model.dry_run().set_params(encoder__precision="exact")
    model.predict(paths[:2])
    start = time.process_time()
    model.predict(paths)
    return (time.process_time() - start) / len(paths)


def with_skcl(train: Images, tests: dict[str, Images], args: argparse.Namespace) -> None:
    embedder = make_embedder(
        args.encoder, layers="auto", backend=args.backend, precision=args.precision, progress=False
    )
    model = ImageClassifier(embedder).fit(train.paths, train.labels)
    frozen = model.dry_run()
    start = time.process_time()
    report = model.adapt()
    seconds = time.process_time() - start
    left_out = leave_one_out(model)
    low, high = left_out.interval
    print(report)
    print(f"It reports {100 * left_out.accuracy:.1f} ({100 * low:.1f} to {100 * high:.1f}).")

    widths = frozen.encoder_.parts()
    final_features = normalize(frozen.head_.learned_rows().features(sum(widths))[:, : widths[0]])
    peers = [
        LogisticRegression(C=C, max_iter=1000).fit(final_features, train.labels) for C in C_VALUES
    ]
    for name, test in tests.items():
        features = model.encoder_.transform(test.paths)  # the frozen ones come first
        answers = [peer.predict(normalize(features[:, : widths[0]])) for peer in peers]
        best = max(answers, key=lambda predicted: np.mean(predicted == test.labels))
        print(
            f"{name}: logistic regression {figure(test, best)}, "
            f"frozen {figure(test, frozen.head_.predict(features[:, : sum(widths)]))}, "
            f"after adapt {figure(test, model.head_.predict(features))}",
            flush=True,
        )
    if args.time and report.kept:
        before, after = (seconds_an_image(one, train.paths[:48]) for one in (frozen, model))
        print(
            f"An answer takes {before:.3f} s, and then {after:.3f} s: {after / before:.2f} times."
        )
        passes = seconds / (before * len(train.paths))
        print(
            f"Adapting took {seconds:.0f} s, as long as embedding {passes:.1f} times.", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that examples/README.md describes")
    parser.add_argument("encoder", help="a name as --encoder takes it, or resnet for that rival")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--backend", default="openvino")
    parser.add_argument("--precision", default="exact")
    parser.add_argument("--time", action="store_true", help="also time answers, in CPU seconds")
    args = parser.parse_args()
    for name in args.sets:
        train, tests = read_set(args.data, name)
        if args.encoder == "resnet":
            with_resnet(train, tests)
        else:
            with_skcl(train, tests, args)


if __name__ == "__main__":
    main()
