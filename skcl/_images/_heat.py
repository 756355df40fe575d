"""Drawing a heat map on its image."""

import numpy as np
from PIL import Image

# For some values of the heat: red, green, blue and opacity. The image shows through. The colours go
# on past 1, so that a very hot area still has a centre.
_COLOURS = {
    0: (255, 230, 0, 0),
    1 / 3: (255, 200, 0, 90),
    2 / 3: (255, 110, 0, 130),
    1: (235, 0, 0, 150),
    4: (170, 0, 170, 150),
    16: (255, 220, 255, 150),
}
_UNSEEN = (20, 30, 70, 200)
_STRIPE = 4  # pixels


def with_heat(image: Image.Image, heat: np.ndarray) -> Image.Image:
    """Return the image in grey, so that all colour is heat, with stripes where the heat is NaN."""
    cells = Image.fromarray(np.nan_to_num(heat).astype(np.float32))
    values = np.asarray(cells.resize(image.size, Image.Resampling.BILINEAR))
    channels = zip(*_COLOURS.values(), strict=True)
    colours = np.dstack([np.interp(values, list(_COLOURS), channel) for channel in channels])

    is_unseen = Image.fromarray(np.isnan(heat)).resize(image.size, Image.Resampling.NEAREST)
    rows, columns = np.indices(values.shape)
    colours[np.asarray(is_unseen) & ((rows + columns) // _STRIPE % 3 > 0)] = _UNSEEN
    layer = Image.fromarray(colours.astype(np.uint8))
    return Image.alpha_composite(image.convert("L").convert("RGBA"), layer).convert("RGB")
