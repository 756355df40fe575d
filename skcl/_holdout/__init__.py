"""Calibration on rows that are never learned, and the error rate that it can promise."""

from skcl._holdout._classifier import (
    CalibratedClassifier,
    calibrate,
    costs_of_limits,
    give_holdout,
    holdout_of,
    holdout_record,
    keeping_apart,
    limits_of,
    near_a_threshold,
    restore_holdout,
    rules_of,
    set_rates,
    verdicts_of,
)
from skcl._holdout._fit import CalibrationReport
from skcl._holdout._holdout import Holdout, with_labels_renamed
from skcl._holdout._likeness import Geometry
from skcl._holdout._misses import MissLimit
from skcl._holdout._overlap import among
from skcl._holdout._tag_classifier import TagClassifier, has_tags
from skcl._holdout._tag_fit import tags_beyond
