"""What ``precision="fast"`` costs in accuracy, when a model learns or answers at it, or both."""

import itertools
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from _bfloat16 import emulated_bfloat16
from _harness import options

from skcl import RAILDualCV, RAILMultiLabel
from skcl.datasets import ImageSet, load_images
from skcl.embedding import make_embedder

PRECISIONS = ("exact", "fast")
CASES = [("fast", "fast"), ("fast", "exact"), ("exact", "fast")]  # to learn, and to answer


def sets_in(data: Path) -> Iterator[tuple[str, ImageSet, ImageSet, bool]]:
    """Yield each set's name, its training and test images, and whether those have tags."""
    yield "pacs", load_images(data / "pacs"), load_images(data / "pacs_test"), False
    for name in ("field_mini", "xtail_mini", "parts/cracks", "parts/tiles", "leaves", "scenes"):
        column = {"leaves": "stresses", "scenes": "tags"}.get(name)
        source = data / name if column is None else data / name / "labels.csv"
        images = load_images(source, label_column=column, multilabel=column is not None)
        yield name, images[images.splits == "train"], images[images.splits == "test"], bool(column)


def changes(
    encoder: str, train: ImageSet, test: ImageSet, has_tags: bool, cache: Path | None
) -> list[float]:
    """Return the accuracy in float32, and what each of `CASES` adds to it, in points."""
    heads, test_rows = {}, {}
    for precision in PRECISIONS:
        settings = {"layers": "auto", "resize": "whole", "cache_dir": cache}
        embedder = make_embedder(encoder, precision=precision, backend="openvino", **settings)
        head = (RAILMultiLabel if has_tags else RAILDualCV)(parts=embedder.parts())
        heads[precision] = head.fit(embedder.transform(train.paths), train.labels)
        test_rows[precision] = embedder.transform(test.paths)
    exact, *others = (
        100 * heads[learns].score(test_rows[answers], test.labels)
        for learns, answers in itertools.chain([("exact", "exact")], CASES)
    )
    return [exact, *np.subtract(others, exact)]


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data")
    parser.add_argument("encoder")
    parser.add_argument("--cache-dir", type=Path)
    parser.add_argument("--emulate", action="store_true", help="for a CPU without bfloat16")
    args = parser.parse_args()
    print(f"{'':14}{'exact':>8}", *(f"{learns}, {answers:5}" for learns, answers in CASES))
    rows = []
    for name, train, test, has_tags in sets_in(args.data):
        if args.small:
            train, test = (some[:: len(some) // 12] for some in (train, test))
        with emulated_bfloat16() if args.emulate else nullcontext():
            exact, *gains = changes(args.encoder, train, test, has_tags, args.cache_dir)
        print(f"{name:14}{exact:8.1f}", *(f"{gain:+11.2f}" for gain in gains), flush=True)
        rows.append(gains)
    for name, summary in (("mean", np.mean), ("worst", np.min)):
        print(f"{name:22}", *(f"{gain:+11.2f}" for gain in summary(rows, axis=0)))


if __name__ == "__main__":
    main()
