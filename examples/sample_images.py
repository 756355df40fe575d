"""Write small folders of images on which to try skcl, with no download.

They are scikit-learn's handwritten digits (Alpaydin and Kaynak, UCI), enlarged: monday/ has the
classes zero to four, tuesday/ five to nine, and holdout/ and inbox/ other images of all ten.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("."))
    root, digits = parser.parse_args().folder, load_digits()
    for digit, name in enumerate(NAMES):
        day = "monday" if digit < 5 else "tuesday"
        files = [f"{day}/{name}/{i}.png" for i in range(10)]
        files += [f"holdout/{name}/{i}.png" for i in range(5)] + [f"inbox/{name}.png"]
        for file, pixels in zip(files, digits.images[digits.target == digit][::10], strict=False):
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            ink = Image.fromarray(np.pad(pixels * 255 / 16, 2).astype(np.uint8))
            ink.resize((96, 96), Image.Resampling.BICUBIC).save(root / file)
    lines = [f"{name},the number {digit}\n" for digit, name in enumerate(NAMES)]
    (root / "names.csv").write_text("".join(["label,text\n", *lines]))
    print(f"Wrote names.csv, monday/, tuesday/, holdout/ and inbox/ in {root.resolve()}")


if __name__ == "__main__":
    main()
