"""Drawing a heat map on its image."""

import numpy as np
from PIL import Image

# For the heat from 0 to 1 in even steps: red, green, blue and opacity. The image shows through.
_COLOURS = np.array([[255, 230, 0, 0], [255, 200, 0, 90], [255, 110, 0, 130], [235, 0, 0, 150]])
_UNSEEN = (20, 30, 70, 200)
_STRIPE = 4  # pixels


def with_heat(image: Image.Image, heat: np.ndarray) -> Image.Image:
    """Return the image in grey, so that all colour is heat, with stripes where the heat is NaN."""
    cells = Image.fromarray(np.nan_to_num(heat).astype(np.float32))
    values = np.asarray(cells.resize(image.size, Image.Resampling.BILINEAR))
    steps = np.linspace(0, 1, len(_COLOURS))
    colours = np.dstack([np.interp(values, steps, channel) for channel in _COLOURS.T])

    is_unseen = Image.fromarray(np.isnan(heat)).resize(image.size, Image.Resampling.NEAREST)
    rows, columns = np.indices(values.shape)
    colours[np.asarray(is_unseen) & ((rows + columns) // _STRIPE % 3 > 0)] = _UNSEEN
    layer = Image.fromarray(colours.astype(np.uint8))
    return Image.alpha_composite(image.convert("L").convert("RGBA"), layer).convert("RGB")
