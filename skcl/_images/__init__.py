"""Decoding images, and their digests."""

from skcl._images._decoding import DECODING_VERSION, has_image_header, starts_like_image
from skcl._images._heat import with_heat
from skcl._images._picture import (
    Picture,
    Rendered,
    as_images,
    as_pictures,
    digest_at,
    identify,
    read_rgb,
    thumbnail,
    why_unreadable,
)
from skcl._images._reading import AS_STORED, Bands, Reading, ValueRange
from skcl._images._rgb import full_size_of
