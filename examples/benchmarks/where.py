"""Heat maps against the masks of real defects, and defects found from good parts alone.

The rivals are Grad-CAM on a fine-tuned ResNet-18, and PatchCore, which needs the package anomalib.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from adapting import Images, fine_tuned_resnet, pixels_of
from PIL import Image, ImageFilter
from scipy.ndimage import distance_transform_edt
from sklearn.metrics import roc_auc_score

from skcl import ImageClassifier
from skcl.embedding import make_embedder
from skcl.inspection import familiarity, heat_maps

N_GOOD, NEAR, COVERED = 64, 0.1, 0.03
RATE = 0.05


class Parts:
    def __init__(self, data: Path, name: str) -> None:
        self.name, self.masks = name, data / "parts_masks" / name
        self.train, self.test = (
            Images.under(data / "parts" / name, f"{split}/*/*") for split in ("train", "test")
        )
        self.is_defective = self.test.labels == "defective"
        self.defective = np.array(self.test.paths)[self.is_defective].tolist()

    def good(self, seed: int) -> list[str]:
        paths = np.array(self.train.paths)[self.train.labels == "good"]
        return np.random.default_rng(seed).choice(paths, N_GOOD, replace=False).tolist()

    def mask(self, path: str) -> np.ndarray:
        return np.asarray(Image.open(self.masks / f"{Path(path).stem}.png").convert("L")) > 0

    def near_defect(self, path: str) -> np.ndarray:
        """Mark the pixels within a tenth of the defect, with each side of the image taken as 1."""
        mask = self.mask(path)
        return distance_transform_edt(~mask, sampling=1 / np.array(mask.shape)) <= NEAR

    def pointing(self, maps: Sequence[np.ndarray]) -> float:
        """Return the percentage of the defective images whose hottest cell is near the defect."""
        hits = []
        for path, heat in zip(self.defective, maps, strict=True):
            near = self.near_defect(path)
            cell = np.array(np.unravel_index(np.nanargmax(heat), heat.shape))
            hits.append(near[tuple(((cell + 0.5) / heat.shape * near.shape).astype(int))])
        return 100 * float(np.mean(hits))

    def auroc(self, strangeness: np.ndarray) -> float:
        return 100 * roc_auc_score(self.is_defective, strangeness)

    def say(self, text: str) -> None:
        print(f"{self.name}: {text}", flush=True)


def covered(path: str, cells: np.ndarray) -> Image.Image:
    """Blur some cells away. A plain patch would itself look like a defect."""
    image = Image.open(path).convert("RGB")
    mask = Image.fromarray(cells.astype(np.uint8) * 255).resize(image.size)
    return Image.composite(
        image.filter(ImageFilter.GaussianBlur(min(image.size) / 10)), image, mask
    )


def as_classifier(parts: Parts, model: ImageClassifier) -> None:
    model.fit(parts.train.paths, parts.train.labels)
    maps = heat_maps(model, parts.defective, "defective")
    parts.say(f"a classifier points at {parts.pointing(maps):.0f}%")

    random, hottest, elsewhere = np.random.default_rng(0), [], []
    for path, heat in zip(parts.defective, maps, strict=True):
        cells = heat >= np.quantile(heat, 1 - COVERED)
        hottest.append(covered(path, cells))
        elsewhere.append(covered(path, np.roll(cells, random.integers(8, 40, 2), axis=(0, 1))))
    plain, *others = (model.predict_proba(X)[:, 0] for X in (parts.defective, hottest, elsewhere))
    falls = [100 * np.mean(plain - other) for other in others]
    parts.say(f"covering the hottest lowers it by {falls[0]:.1f}, and elsewhere by {falls[1]:.1f}")

    good = np.array(parts.test.paths)[~parts.is_defective][:32].tolist()
    uncached, seconds = model.dry_run(), []
    for with_maps in (False, True):
        uncached.answer(good[:8], heat_maps=with_maps)
        start = time.process_time()
        answers = uncached.answer(good, heat_maps=with_maps)
        seconds.append(time.process_time() - start)
    peaks = [np.median(some.max(axis=(1, 2))) for some in (answers.heat_maps, maps)]
    parts.say(f"the median heat is {peaks[0]:.2f} on good parts and {peaks[1]:.2f} on defects")
    parts.say(f"an answer with its map takes {seconds[1] / seconds[0]:.2f} times a plain one")


def from_good_parts(parts: Parts, model: ImageClassifier, n_draws: int) -> None:
    figures = []
    for seed in range(n_draws):
        model.fit(parts.good(seed), ["good"] * N_GOOD)
        by_patches = familiarity(model, parts.test.paths)
        by_images = familiarity(model.head_, model.encoder_.transform(parts.test.paths))
        failed = [100 * np.mean(by_patches[parts.is_defective == d] < RATE) for d in (False, True)]
        figures.append([parts.auroc(-by_images), parts.auroc(-by_patches), *failed])
    by_images, by_patches, false_alarms, found = np.mean(figures, axis=0)
    parts.say(f"from good parts, AUROC {by_patches:.1f}, and by whole images {by_images:.1f}")
    parts.say(f"at {RATE}, {false_alarms:.1f}% of good parts fail, and {found:.1f}% of defects")
    model.fit(parts.good(0), ["good"] * N_GOOD)
    parts.say(f"strangeness points at {parts.pointing(heat_maps(model, parts.defective)):.0f}%")


def over_random_splits(parts: Parts, model: ImageClassifier, n_splits: int = 40) -> None:
    """The rate of false alarms is promised on average, for parts drawn as the learned ones were."""
    sets = parts.train, parts.test
    good = np.concatenate([np.array(one.paths)[one.labels == "good"] for one in sets])
    random, rates = np.random.default_rng(0), []
    for _ in range(n_splits):
        learned, others = np.split(random.permutation(good), [N_GOOD])
        model.fit(learned, ["good"] * N_GOOD)
        rates.append(100 * np.mean(familiarity(model, others) < RATE))
    parts.say(
        f"over random splits, {np.mean(rates):.1f}% of good parts fail, +-{np.std(rates):.1f}"
    )


def on_a_new_kind(parts: Parts, model: ImageClassifier) -> None:
    """Learn the larger half of the defects and meet the smaller, and then the other way round."""
    learnable = np.array(parts.train.paths)[parts.train.labels == "defective"]
    middle = np.median([parts.mask(path).mean() for path in learnable])
    figures = []
    for learns_small in (False, True):
        known = [p for p in learnable if (parts.mask(p).mean() < middle) == learns_small]
        new = [p for p in parts.defective if (parts.mask(p).mean() < middle) != learns_small]
        model.fit(parts.good(0), ["good"] * N_GOOD).learn(known, "defective")
        paths = [*np.array(parts.test.paths)[~parts.is_defective], *new]
        features, is_new = model.encoder_.transform(paths), np.isin(paths, new)
        passed = model.head_.predict(features) == "good"
        signs = familiarity(model.head_, features), familiarity(model, paths)
        failing = [~passed, *(~passed | (sign < RATE) for sign in signs)]
        figures.append([[100 * one[is_new].mean(), 100 * one[~is_new].mean()] for one in failing])
    ways = "the classifier alone", "with whole images", "with patches"
    for way, (found, false_alarms) in zip(ways, np.mean(figures, axis=0), strict=True):
        parts.say(f"of a new kind, {way} finds {found:.0f}%, and fails {false_alarms:.0f}% of good")


def with_rivals(parts: Parts, n_draws: int) -> None:
    from anomalib.models.image.patchcore.torch_model import PatchcoreModel

    chance = np.mean([parts.near_defect(path).mean() for path in parts.defective])
    parts.say(f"chance points at {100 * chance:.0f}%")
    network, pixels = fine_tuned_resnet(parts.train), pixels_of(parts.test)[parts.is_defective]
    last_map = network.forward_features(pixels)
    logits = network.forward_head(last_map)
    [gradient] = torch.autograd.grad((logits[:, 0] - logits[:, 1]).sum(), last_map)
    maps = (gradient.mean(dim=(2, 3), keepdim=True) * last_map).sum(dim=1, keepdim=True).detach()
    maps = torch.nn.functional.interpolate(maps, 224, mode="bilinear")[:, 0]
    parts.say(f"Grad-CAM points at {parts.pointing(maps.numpy()):.0f}%")

    figures = []
    for seed in range(n_draws):
        patchcore = PatchcoreModel(["layer2", "layer3"]).train()
        patchcore.feature_extractor.eval()
        for batch in pixels_of(Images(parts.good(seed), np.empty(0)), 256).split(8):
            patchcore(batch)
        patchcore.subsample_embedding(0.1)
        results = [patchcore.eval()(batch) for batch in pixels_of(parts.test, 256).split(8)]
        scores = torch.cat([result.pred_score for result in results])
        maps = torch.cat([result.anomaly_map[:, 0] for result in results])[parts.is_defective]
        figures.append([parts.auroc(scores.numpy()), parts.pointing(maps.numpy())])
    auroc, pointing = np.mean(figures, axis=0)
    parts.say(f"PatchCore has AUROC {auroc:.1f}, and points at {pointing:.0f}%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that examples/README.md describes")
    parser.add_argument("encoder", help="a name as --encoder takes it, or rivals")
    parser.add_argument("--draws", type=int, default=5, help="of the 64 good images")
    parser.add_argument("--cache", default="cache", help="a folder for embeddings")
    args = parser.parse_args()
    for parts in (Parts(args.data, name) for name in ("cracks", "tiles")):
        if args.encoder == "rivals":
            with_rivals(parts, args.draws)
            continue
        embedder = make_embedder(args.encoder, layers="auto", progress=False)
        model = ImageClassifier(embedder, cache_dir=args.cache)
        as_classifier(parts, model)
        from_good_parts(parts, model, args.draws)
        over_random_splits(parts, model)
        on_a_new_kind(parts, model)


if __name__ == "__main__":
    main()
