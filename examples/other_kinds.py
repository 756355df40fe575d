"""How many images of other styles a model is sure of, if it learned and was calibrated on one."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from _data import table

from skcl import ImageClassifier
from skcl.datasets import load_images


def rows_for(train: Path, test: Path, style: str, encoder: str, cache: str) -> Iterator[list]:
    """Every other test image of `style` is the holdout, and the rest are asked about."""
    model, images = ImageClassifier(encoder, cache_dir=cache), load_images(test)
    model.learn(train / style)
    is_held_out = (images.domains == style) & (np.arange(len(images)) % 2 == 0)
    model.calibrate(images[is_held_out], max_error=0.1)
    for domain in dict.fromkeys([style, *images.domains.tolist()]):
        asked = images[(images.domains == domain) & ~is_held_out]
        probabilities, sure = model.predict_proba(asked.paths), model.is_sure(asked.paths)
        wrong = model.classes_[probabilities.argmax(axis=1)] != asked.labels
        confident = probabilities.max(axis=1) >= (model.calibration_.threshold or np.inf)
        counts = (confident, confident & wrong, sure, sure & wrong)
        yield [domain, len(asked), *(int(some.sum()) for some in counts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="<style>/<class>/<image>")
    parser.add_argument("test", type=Path, help="the same, with other images")
    parser.add_argument("encoders", nargs="+")
    parser.add_argument("--style", default="photo")
    args = parser.parse_args()
    header = ["Style", "Images", "Confident enough", "and wrong", "Sure", "and wrong"]
    with tempfile.TemporaryDirectory() as cache:
        for encoder in args.encoders:
            table(encoder, header, rows_for(args.train, args.test, args.style, encoder, cache))


if __name__ == "__main__":
    main()
