"""The rows that a model has learned, and what a classifier can do with them."""

from skcl._store._blocks import Row, columns_of
from skcl._store._features import Features
from skcl._store._head import NO_GROUPS, Head, LeftOutScores, Stage
from skcl._store._store import NO_ROWS, Store

UNDO_STEPS = 100  # the most changes that can be taken back
