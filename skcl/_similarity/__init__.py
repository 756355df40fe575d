"""How like a head's learned rows some others are: neighbours, copies, familiarity and drift."""

from skcl._similarity._drift import Drift, drift_if_cheap, drift_of
from skcl._similarity._duplicates import close_pairs, near_copies
from skcl._similarity._familiarity import TooFewRows, familiarity_in, judge_of
from skcl._similarity._patches import FEWEST_IMAGES, IMAGES_KEPT, IMAGES_USED, Patches, PatchJudge
from skcl._similarity._rows import LearnedRows, NearestExamples, has_rows
