"""The rows that a model has learned, and what a classifier can do with them."""

from skcl._store._blocks import Row
from skcl._store._capabilities import Capabilities, Stage, capabilities
from skcl._store._features import Features
from skcl._store._store import NO_ROWS, Store
