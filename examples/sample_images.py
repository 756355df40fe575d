"""Write small folders of images on which to try skcl, with no download.

They are scikit-learn's handwritten digits (Alpaydin and Kaynak, UCI), enlarged: monday/ has the
classes zero to four, tuesday/ five to nine, and holdout/ and inbox/ other images of all ten.
steel/ has drawings of brushed steel: 40 in good/, and in new/ six more, of which two are scratched.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from sklearn.datasets import load_digits

NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def write_steel(folder: Path) -> None:
    random = np.random.default_rng(0)
    for number in range(46):
        grain = Image.fromarray(random.normal(150, 14, (160, 8)).astype(np.uint8))
        plate = grain.resize((240, 160), Image.Resampling.BICUBIC)
        if number >= 44:
            start = random.integers((30, 30), (180, 100))
            ImageDraw.Draw(plate).line([*start, *(start + random.integers(12, 30, 2))], 70, 2)
        file = folder / ("good" if number < 40 else "new") / f"{number}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        plate.save(file)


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
    write_steel(root / "steel")
    print(f"Wrote names.csv, monday/, tuesday/, holdout/, inbox/ and steel/ in {root.resolve()}")


if __name__ == "__main__":
    main()
