"""What the examples on stored features share. README.md describes the files."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from skcl.model_selection import SequentialDomainSplit

SEVEN = ("aircraft", "caltech101", "dtd", "flowers", "pets", "cars", "sun397")


@dataclass
class Data:
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    test: np.ndarray

    @property
    def domains(self) -> list[Any]:
        return list(dict.fromkeys(self.groups.tolist()))

    @property
    def rotations(self) -> list[list[Any]]:
        return [self.domains[i:] + self.domains[:i] for i in range(len(self.domains))]

    @property
    def task(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, SequentialDomainSplit]:
        """The arguments that the evaluation functions take after the estimator."""
        return self.X, self.y, self.groups, SequentialDomainSplit(test_mask=self.test)

    def learn(self, model: Any) -> Any:
        for domain in self.domains:
            rows = (self.groups == domain) & ~self.test
            model.partial_fit(self.X[rows], self.y[rows])
        return model


def options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("data", nargs="?", type=Path, help="the folder of stored features")
    source.add_argument("--small", action="store_true", help="use a few synthetic rows instead")
    parser.add_argument("--plots", type=Path, metavar="DIR", help="write pictures here")
    return parser.parse_args()


def _synthetic(n_classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    random, y = np.random.default_rng(0), np.arange(144) % n_classes
    centres = random.normal(size=(n_classes, 16))
    return centres[y] + random.normal(size=(144, 16)), y, np.arange(144) >= 96, centres


def _stored(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    file = np.load(folder / "clip_b32" / f"{name}.npz")
    X, y = (np.concatenate([file[f"{v}_train"], file[f"{v}_test"]]) for v in "Xy")
    return X.astype(np.float32), y.astype(int), np.arange(len(y)) >= len(file["y_train"])


def seven_domains(folder: Path | None) -> Data:
    """Seven of X-TAIL's data sets, with their labels kept apart."""
    if folder is None:
        X, y, test, _ = _synthetic(6)
        return Data(X, y, y // 3, test)
    X, y, test = zip(*(_stored(folder, name) for name in SEVEN), strict=True)
    labels = np.concatenate([part + 1000 * i for i, part in enumerate(y)])
    return Data(np.vstack(X), labels, np.repeat(SEVEN, list(map(len, y))), np.concatenate(test))


def cars(folder: Path | None) -> tuple[Data, dict[int, np.ndarray]]:
    """Stanford Cars cut into four domains by label, and CLIP's class embeddings."""
    if folder is None:
        X, y, test, text = _synthetic(12)
    else:
        (X, y, test), text = _stored(folder, "cars"), np.load(folder / "clip_b32/cars.npz")["text"]
    order = np.argsort(y, kind="stable")
    data = Data(X[order], y[order], y[order] // (len(text) // 4), test[order])
    return data, dict(enumerate(text))


def pacs(folder: Path | None) -> Data:
    """The same classes in four styles."""
    if folder is None:
        X, y, test, _ = _synthetic(3)
        return Data(X, y, np.arange(len(y)) % 2, test)
    file = np.load(folder / "pacs_vit_b16.npz")
    return Data(file["X"].astype(np.float32), file["y"], file["domain"], file["is_test"])


def grocery(folder: Path | None) -> Data:
    """A shop's products, whose test photos are from other visits."""
    if folder is None:
        return pacs(None)
    file = np.load(folder / "grocery_resnet18.npz")
    used = file["split"] != "val"
    X, split = file["X"][used].astype(np.float32), file["split"][used]
    return Data(X, file["y"][used], np.zeros(len(X)), split == "test")


def xtail_mini(folder: Path | None) -> tuple[Data, dict[str, np.ndarray]]:
    """Five of X-TAIL's data sets under SigLIP 2, labelled "domain/class", with class embeddings."""
    if folder is None:
        data, text = cars(None)
        data.y = data.y.astype(str)
        return data, {str(label): vector for label, vector in text.items()}
    file = np.load(folder / "xtail_mini_siglip2.npz")
    y, keys = (file[f"{p}domain"] + "/" + file[f"{p}name"] for p in ("", "text_"))
    data = Data(file["X"].astype(np.float32), y, file["domain"], file["is_test"])
    return data, dict(zip(keys.tolist(), file["text"], strict=True))


def each_set(folder: Path | None) -> Iterator[tuple[str, Data]]:
    """Yield every stored data set, to be learned alone."""
    if folder is not None:
        for name in SEVEN:
            X, y, test = _stored(folder, name)
            yield name, Data(X, y, np.zeros(len(y)), test)
    yield "PACS", pacs(folder)
    yield "xtail_mini", xtail_mini(folder)[0]


def long_tail(y: np.ndarray, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return rows and their labels. Class sizes fall geometrically, from all rows to one."""
    random, rows = np.random.default_rng(seed), []
    classes = random.permutation(np.unique(y))
    for label, power in zip(classes, np.linspace(1, 0, len(classes)), strict=True):
        members = random.permutation(np.flatnonzero(y == label))
        rows.extend(members[: round(len(members) ** power)])
    return np.array(rows), y[rows]


def table(title: str, header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, with fractions as percentages."""
    print(f"\n{title}\n\n| {' | '.join(map(str, header))} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        cells = (f"{100 * v:z.1f}" if isinstance(v, float) else str(v) for v in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def save_plot(figure: Any, folder: Path | None, name: str) -> None:
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(folder / name, dpi=100)
