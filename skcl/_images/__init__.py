"""Decoding images, and their digests."""

from skcl._images._decoding import DECODING_VERSION, starts_like_image
from skcl._images._picture import (
    Picture,
    as_images,
    as_pictures,
    digest_at,
    identify,
    read_rgb,
    thumbnail,
)
