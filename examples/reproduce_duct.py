"""Run the DUCT paper's main table, and print the figures beside the published ones.

ROOT holds any of these, with the names in any case and with or without hyphens:
  officehome/<domain>/<class>/<image>
  domainnet/<domain>/<class>/<image>, with <domain>_train.txt and <domain>_test.txt
  core50/s<1-11>/o<1-50>/<image>
  cddb/<domain>/{train,val}/{0_real,1_fake}/<image>
Embeddings and finished orders are cached, so an interrupted run resumes where it stopped.
"""

import argparse
import json
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from huggingface_hub import snapshot_download
from sklearn.base import clone

from skcl import DUCTClassifier
from skcl.datasets import ImageSet, load_images
from skcl.embedding import make_embedder
from skcl.model_selection import SequentialDomainSplit, evaluate_sequential
from skcl.pipeline import make_pipeline


@dataclass(frozen=True)
class Setting:
    """The authors' configuration, and A-bar and A_B in Table 1 of arXiv:2410.00911."""

    published: dict[str, tuple[float, float]]
    order: str  # the one in the authors' logs
    alpha: float = 0.25
    epochs: int = 15
    learning_rate: float = 1e-3


def published(*pairs: tuple[float, float]) -> dict[str, tuple[float, float]]:
    return dict(zip(("class_means", "finetune", "duct"), pairs, strict=True))


SETTINGS = {
    "officehome": Setting(
        published((75.69, 75.72), (78.32, 76.16), (86.27, 86.91)), "Product Clipart Real_World Art"
    ),
    "domainnet": Setting(
        published((42.95, 44.08), (28.17, 38.82), (67.16, 67.01)),
        "clipart infograph painting quickdraw real sketch",
    ),
    "core50": Setting(
        published((70.92, 74.80), (75.44, 76.19), (91.95, 94.47)),
        "s2 s9 s1 s6 s5 s8 s11 s4",
        epochs=10,
        learning_rate=1e-4,
    ),
    "cddb": Setting(
        published((60.80, 63.40), (52.08, 50.11), (84.14, 85.10)),
        "gaugan biggan wild whichfaceisreal san",
        alpha=0.5,
    ),
}
CORE50_TEST = ("s3", "s7", "s10")
BACKBONE = "timm/vit_base_patch16_224.augreg_in21k_ft_in1k"
# Resize to 256, crop 224, and ImageNet's statistics, which are not the backbone's own.
PREPROCESSING = {"crop_pct": 224 / 256, "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def folder_named(root: Path, name: str) -> Path:
    """Find Office-Home, OfficeHomeDataset_10072016 or core50_128x128 by its plain name."""
    found = [f for f in sorted(root.iterdir()) if f.is_dir() and plain(f.name).startswith(name)]
    return min(found, key=lambda folder: len(folder.name), default=root / name)


def read(root: Path, name: str) -> ImageSet:
    folder = folder_named(root, name)
    if name != "cddb":
        return load_images(folder)
    parts = [
        load_images(folder_named(folder, domain), layout="split/class").assign(domain=domain)
        for domain in SETTINGS[name].order.split()
    ]
    return ImageSet.concatenate(parts)


def with_authors_preprocessing(name: str, cache: Path) -> str:
    """Return a local copy of a timm model with that preprocessing, and any other name as it is."""
    if not name.startswith("timm/"):
        return name
    folder = cache / name.removeprefix("timm/")
    if not (folder / "config.json").exists():
        original = Path(snapshot_download(name, allow_patterns=["config.json", "*.safetensors"]))
        folder.mkdir(exist_ok=True)
        shutil.copyfile(original / "model.safetensors", folder / "model.safetensors")
        config = json.loads((original / "config.json").read_bytes())
        config["pretrained_cfg"] |= PREPROCESSING
        (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def one_order(model: Any, name: str, images: ImageSet, order: list[str]) -> list[float]:
    """Return A-bar and A_B."""
    if name == "core50":  # three sessions are the test set at every step
        test, model, scores = images[~np.isin(images.domains, order)], clone(model), []
        for session in (images[images.domains == domain] for domain in order):
            model.partial_fit(session.paths, session.labels)
            scores.append(model.score(test.paths, test.labels))
        return [float(np.mean(scores)), scores[-1]]
    mask = images.splits != "train" if any(images.splits) else None
    cv = SequentialDomainSplit(order=order, test_size=0.3, test_mask=mask)
    result = evaluate_sequential(model, images.paths, images.labels, images.domains, cv)
    return [result.a_bar, result.a_b]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("root", type=Path)
    parser.add_argument(
        "--encoder", default=BACKBONE, help="a timm model gets the authors' preprocessing"
    )
    parser.add_argument("--cache-dir", type=Path, default=Path("skcl-cache"))
    parser.add_argument(
        "--orders", type=int, default=5, help="the authors' order, then random ones"
    )
    parser.add_argument("--epochs", type=int, help="in place of the paper's")
    parser.add_argument(
        "--frozen", action="store_true", help="learn on cached features; not the paper's setting"
    )
    args = parser.parse_args()

    found = {}
    for name in SETTINGS:
        try:
            found[name] = read(args.root, name)
        except FileNotFoundError as error:
            print(f"Missing: {name}. {error}")
    if not found:
        sys.exit("This needs at least one data set.")
    args.cache_dir.mkdir(parents=True, exist_ok=True)
    source = with_authors_preprocessing(args.encoder, args.cache_dir)
    encoder = make_embedder(source, cache_dir=args.cache_dir)

    print(f"{'':24}{'A-bar':>24}{'A_B':>24}   (published in brackets)")
    for name, images in found.items():
        setting, random = SETTINGS[name], np.random.default_rng(0)
        domains = sorted({d for d in images.domains.tolist() if plain(d) not in CORE50_TEST})
        places = {plain(domain): place for place, domain in enumerate(setting.order.split())}
        orders = [sorted(domains, key=lambda domain: places.get(plain(domain), len(places)))]
        orders += [random.permutation(domains).tolist() for _ in range(args.orders - 1)]
        print(f"{name}, first order: {', '.join(orders[0])}")
        for method, figures in setting.published.items():
            duct = DUCTClassifier(
                method=method, alpha_phi=setting.alpha, alpha_w=setting.alpha, random_state=0
            )
            duct.set_params(epochs=setting.epochs if args.epochs is None else args.epochs)
            key = [duct.get_params(), args.frozen, encoder.identity(), images.paths.tolist()]
            model = make_pipeline(encoder, duct)
            if not args.frozen and method != "class_means":
                model = duct.set_params(
                    backbone=encoder, batch_size=128, learning_rate=setting.learning_rate
                )
            runs = []
            for order in orders:
                done = args.cache_dir / f"{joblib.hash(json.dumps([key, order]))}.json"
                if not done.exists():
                    done.write_text(json.dumps(one_order(model, name, images, order)))
                runs.append(json.loads(done.read_text()))
            cells = zip(100 * np.mean(runs, 0), 100 * np.std(runs, 0), figures, strict=True)
            shown = "".join(f"{mean:7.2f} +- {std:5.2f} ({p:.2f})" for mean, std, p in cells)
            print(f"{name:12}{method:12}{shown}", flush=True)


if __name__ == "__main__":
    main()
