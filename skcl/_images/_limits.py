"""The sizes past which an image is refused. They are checked on its header, before any decoding."""

import contextlib
import threading

from PIL import Image

LARGE = 32_000_000  # pixels. Larger images are decoded one at a time, and reduced to this

_ONE_LARGE_IMAGE = threading.Lock()
_LONGEST_SIDE = 1_000_000  # pixels; Pillow spends more on each row than a narrow row holds
_MOST_BYTES = 1 << 30  # of what is decoded in one piece


def check_size(width: int, height: int, n_bytes: int = 0, allowance: int = 1) -> None:
    limit = Image.MAX_IMAGE_PIXELS
    if limit is not None and width * height > allowance * limit:
        raise ValueError(
            f"its {width} x {height} pixels are past the limit of {allowance * limit:,}; shrink "
            "it, or raise PIL.Image.MAX_IMAGE_PIXELS"
        )
    if max(width, height) > _LONGEST_SIDE:
        raise ValueError(
            f"its side of {max(width, height):,} pixels is past the limit of {_LONGEST_SIDE:,}; "
            "shrink it"
        )
    if n_bytes > _MOST_BYTES:
        raise ValueError(f"its {n_bytes:,} bytes of pixels are past the limit of 1 GiB; shrink it")
    if width * height == 0:
        raise ValueError("it has no pixels")


def alone_if_large(
    width: int, height: int, n_bytes: int = 0
) -> contextlib.AbstractContextManager[object]:
    is_large = width * height > LARGE or n_bytes > 4 * LARGE
    return _ONE_LARGE_IMAGE if is_large else contextlib.nullcontext()
