"""DUCT: domain-incremental learning by consolidating a backbone and its heads."""

from skcl.duct._classifier import DUCTClassifier, backbone_fingerprint, pretrained_features
from skcl.duct._frozen import caching_frozen_outputs
from skcl.duct._state import DUCTState

__all__ = ["DUCTClassifier"]
