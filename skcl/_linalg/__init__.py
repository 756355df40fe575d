"""Kernels and solvers: tensors in, tensors out. No labels and no scikit-learn.

Every solver is immutable. An update returns a new solver that shares its unchanged parts with the
old one, so an update that fails is simply dropped.
"""

from skcl._linalg.advice import MOST_LANDMARKS, Narrower
from skcl._linalg.cholesky import Strip
from skcl._linalg.dual import DualSolver
from skcl._linalg.groups import GroupSample, Pack, packs_of
from skcl._linalg.holdout import LeftOut, Sample, draw_sample, sketch
from skcl._linalg.kernel_ridge import Panel
from skcl._linalg.kernels import Kernel, KernelFunction, wide_layer_gram
from skcl._linalg.landmarks import NO_TARGET, Landmarks, marks_of
from skcl._linalg.memory import require_memory
from skcl._linalg.moments import Layer, Moments, expand
from skcl._linalg.nystroem import LandmarkSolver, are_spared
from skcl._linalg.primal import Folded, PrimalSolver
from skcl._linalg.products import products
from skcl._linalg.rows import NO_WEIGHT, NotHeld, Rows, distances, subtract
from skcl._linalg.solution import DualSolution, PrimalSolution, Solution
from skcl._linalg.solver import SavedSolver, Scorer, Solver
from skcl._linalg.tags import TagSums, first_rows_tagged
