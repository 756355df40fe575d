"""The image files that the models in v1_more/ and v3_c9c2a08/ have learned.

A model knows an image by its file's bytes, so these must never change. RandomState's streams do
not, and a PPM file is a header and the pixels, with no compression that a library could improve.
"""

import numpy as np

from tests.helpers import COLOURS

IMAGES_A_CLASS = {"monday": 4, "tuesday": 3, "answered": 1, "holdout": 12, "new": 2}


def write_photos(root):
    """Write <folder>/<colour>/<number>.ppm. In monday/, red/stray.ppm is blue."""
    random = np.random.RandomState(0)

    def write(path, colour):
        tint = random.randint(-45, 45, 3)
        pixels = np.add(COLOURS[colour], tint) + random.randint(-30, 30, (16, 20, 3))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"P6\n20 16\n255\n" + pixels.clip(0, 255).astype(np.uint8).tobytes())

    for folder, n_images in IMAGES_A_CLASS.items():
        for colour in COLOURS:
            for number in range(n_images):
                write(root / folder / colour / f"{number}.ppm", colour)
    write(root / "monday/red/stray.ppm", "blue")
    return root


def photos_in(folder):
    """The paths in a folder of class folders, and their labels."""
    paths = sorted(folder.glob("*/*.ppm"))
    return [str(path) for path in paths], [path.parent.name for path in paths]
