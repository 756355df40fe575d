"""What an encoder's inner layers add, by domain, beside logistic regression."""

import argparse
import csv
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from _data import table
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from skcl import RAILDualCV, RAILFusion
from skcl.datasets import load_images
from skcl.embedding import Prompts, make_embedder
from skcl.model_selection import SequentialDomainSplit, evaluate_xtail


class Task:
    """A folder of ``<domain>/{train,test}/<class>/``, whose domains have labels of their own."""

    def __init__(self, folder: Path) -> None:
        images, templates = load_images(folder), {}
        self.paths, self.domains, self.test = images.paths, images.domains, images.splits == "test"
        self.y = images.domains + "/" + images.labels
        if (file := folder.with_name(f"{folder.name}_templates.csv")).exists():
            with file.open(encoding="utf-8", newline="") as lines:
                templates = {row["domain"]: (row["template"],) for row in csv.DictReader(lines)}
        texts = {key: Prompts().texts(key.partition("/")[2]) for key in sorted(self.y.tolist())}
        prompts = Prompts(by_domain=templates, descriptions=texts, ensemble=True)
        self.prompts = prompts.seen_in((key, key.partition("/")[0]) for key in texts)

    def split(self, shots: int | None) -> SequentialDomainSplit:
        return SequentialDomainSplit(test_mask=self.test, n_shots=shots)

    def auto(self, X: np.ndarray, parts: list[int] | None, names: dict | None) -> list[float]:
        """Return each domain's accuracy, Last, Average, Transfer, and Last at four shots."""
        model = RAILDualCV(parts=parts, n_landmarks="auto")
        if names is not None:
            model = RAILFusion(model, names, adapter_weight="auto", gate="both")
        whole, few = (
            evaluate_xtail(model, X, self.y, self.domains, self.split(k)) for k in (None, 4)
        )
        by_domain = whole.scores[-1].tolist()
        return [
            *by_domain,
            whole.last,
            *([whole.average, whole.transfer] if names else "--"),
            few.last,
        ]

    def refitted(self, X: np.ndarray, shots: int | None) -> list[float]:
        """Return each domain's accuracy under the C that is best on the test rows."""
        *_, (train, _) = self.split(shots).split(X, self.y, self.domains)
        found, domains = [], self.domains[self.test]
        for C in (10, 100, 1000):
            peer = LogisticRegression(C=C, max_iter=1000).fit(X[train], self.y[train])
            right = peer.predict(X[self.test]) == self.y[self.test]
            found.append([float(right[domains == name].mean()) for name in dict.fromkeys(domains)])
        return max(found, key=np.mean)

    def logistic(self, X: np.ndarray, parts: list[int]) -> list[float]:
        """Each part is scaled to the same spread."""
        each = [normalize(part) for part in np.hsplit(X, np.cumsum(parts)[:-1])]
        each = [part - part[~self.test].mean(axis=0) for part in each]
        X = np.hstack([part / part[~self.test].var(axis=0).sum() ** 0.5 for part in each])
        whole, few = (self.refitted(X / len(parts) ** 0.5, shots) for shots in (None, 4))
        return [*whole, float(np.mean(whole)), "-", "-", float(np.mean(few))]


def rows_for(task: Task, encoder: str, options: dict) -> Iterator[list]:
    """A pair's features are those of its two encoders, so those come from the cache."""
    embedders = [make_embedder(name, layers="auto", **options) for name in encoder.split("+")]
    X = np.hstack([embedder.transform(task.paths) for embedder in embedders])
    parts, names = [width for embedder in embedders for width in embedder.parts()], None
    if hasattr(embedders[0], "embed_classes"):
        names = task.prompts.embed(embedders[0], task.prompts.descriptions)
    if len(embedders) == 1:
        final = X[:, : parts[0]]
        yield ["Logistic regression, last layer", *task.logistic(final, parts[:1])]
        yield ["Tuned dual, last layer", *task.auto(final, None, names)]
    yield ["Logistic regression, with inner layers", *task.logistic(X, parts)]
    yield ["`--method auto`", *task.auto(X, parts, names)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("encoders", nargs="+")
    parser.add_argument("--cache-dir")
    parser.add_argument("--precision", default="exact")
    parser.add_argument("--resize", default="whole")
    args = parser.parse_args()
    task = Task(args.folder)
    header = ["", *dict.fromkeys(task.domains), "Last", "Average", "Transfer", "Last, 4 shots"]
    with tempfile.TemporaryDirectory() as scratch:
        options = {"cache_dir": args.cache_dir or scratch, "precision": args.precision}
        options["resize"] = args.resize
        for encoder in args.encoders:
            table(encoder, header, rows_for(task, encoder, options))


if __name__ == "__main__":
    main()
