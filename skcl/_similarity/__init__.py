"""How like a head's learned rows some others are: neighbours, copies and patches."""

from skcl._similarity._duplicates import close_pairs, near_copies
from skcl._similarity._patches import FEWEST_IMAGES, Patches
from skcl._similarity._rows import LearnedRows, NearestExamples, has_rows
