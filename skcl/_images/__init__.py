"""Decoding images, their digests, and the catalogue of those that a model has learned."""

from skcl._images._catalogue import Catalogue, Entry, absolute_path
from skcl._images._decoding import DECODING_VERSION
from skcl._images._picture import Picture, as_images, as_pictures, identify, read_rgb, thumbnail
