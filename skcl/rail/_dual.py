"""Kernel ridge classification that learns incrementally."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skcl._core import Ordered, to_numpy
from skcl._linalg import KernelFunction
from skcl.rail._adapter import RAILAdapter
from skcl.rail._state import DualState


class DualAdapter(RAILAdapter):
    """The fitted attributes of the dual."""

    _state_type = DualState

    @property
    def X_fit_(self) -> np.ndarray:
        """A copy of the rows or prototypes that are held, of shape (n_held, n_features)."""
        check_is_fitted(self)
        return to_numpy(self.state_.batch_of(self.state_.rows.kept).rows().x)

    @property
    def landmarks_(self) -> np.ndarray:
        """A copy of the landmarks, of shape (n_landmarks, n_features), or else `X_fit_`."""
        check_is_fitted(self)
        landmarks = self.state_.landmarks
        return self.X_fit_ if landmarks is None else to_numpy(landmarks.centres).copy()

    @property
    def dual_coef_(self) -> np.ndarray:
        """A, of shape (n_landmarks, n_classes), before `balance`; computed on request."""
        return self._coefficients().T


class RAILDual(DualAdapter):
    """Kernel ridge classifier whose updates equal one fit on all rows.

    Solves ``(K + alpha I) A = Y`` for one-hot targets Y, and scores a row by ``K(x, X) A``. New
    rows extend a Cholesky factor, so old work is never repeated.

    The model keeps its training features, and about ``4 n^2`` bytes for n rows. With
    `n_landmarks` it keeps the features and a fixed amount besides.

    Parameters
    ----------
    alpha : float, default=1e-3
        Ridge penalty; positive.
    kernel : {"rbf", "linear", "poly"} or callable, default="rbf"
        ``exp(-gamma |a - b|^2)``, ``a.b`` or ``(gamma a.b + coef0)^degree``. A callable takes two
        NumPy matrices of rows and returns their kernel matrix, as in :class:`~sklearn.svm.SVC`.
    gamma : float, default=0.1
        Scale of the rbf and poly kernels.
    degree : int, default=3
        Degree of the poly kernel.
    coef0 : float, default=1.0
        Constant of the poly kernel.
    balance : float, default=0.0
        Evens out class sizes, from 0 to 1: the scores of a class with total weight ``n_c`` are
        multiplied by ``(n_c / mean n) ** -balance``. A change takes effect at once.
    ordered : bool or list of labels, default=False
        The classes are grades: these, from the lowest to the highest, or with True in the order of
        their numbers. An answer is then the median of the scores, which is seldom far off.
    normalize : bool, default=True
        Scale each row to unit length.
    parts : sequence of int, default=None
        If the columns are several kinds of feature, how many each has. Each is normalised on its
        own, and fusion reads only the first. In skcl's pipeline the embedder sets this.
    part_weights : sequence of float, default=None
        What each part's squared distances are multiplied by; by default 1.
    prototypes : {None, "kmeans", "gmm"}, default=None
        Keep k-means centres or Gaussian-mixture means of each class in each call, not its rows.
        A summary is not exact: the model then depends on how the rows were split into calls.
    n_prototypes : int, default=8
        The most prototypes for one class in one call.
    n_landmarks : int, "auto" or None, default=None
        With more rows than this, score by ``K(x, Z) W`` for at most this many landmarks Z, which
        are k-means centres of each class. W is still fitted to every row, exactly. ``"auto"`` is
        the plain dual up to 18,432 rows, and then takes 6,144; both are more with over 768 classes.
    device : str, default="auto"
        ``"cpu"``, ``"cuda"``, ``"cuda:N"``, or ``"auto"`` for CUDA where there is one.
    dtype : {"float64", "float32"}, default="float64"
        Precision of the solver. With `n_landmarks` it is float64 either way.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        Total weight of each label's rows. A label is learned while this is positive.
    ids_ : ndarray of shape (n_held,)
        The id of each row that is held.
    landmarks_ : ndarray of shape (n_landmarks, n_features)
        The points Z that rows are scored against. Those of the plain dual are its rows.
    n_features_in_ : int
        Number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, if `X` had string names.

    Notes
    -----
    The paper's dual adapter, with K the kernel between the rows X seen so far, is::

        A = (K + alpha I)^-1 Y,        scores(x) = K(x, X) A.

    The model keeps the Cholesky factor ``L L' = K + alpha I`` and ``Z = L^-1 Y``, so that
    ``A = L'^-1 Z``. When rows 2 arrive after rows 1, write the larger system in blocks::

        [K11 + alpha I   K12          ]   [L11  0] [L11'  B']        [L11  0] [Z1]   [Y1]
        [K21             K22 + alpha I] = [B    D] [0     D'],       [B    D] [Z2] = [Y2].

    The upper blocks are the old system, so L11 and Z1 stay. The lower ones give the recursion::

        B = K21 L11'^-1,        D D' = K22 + alpha I - B B',        Z2 = D^-1 (Y2 - B Z1).

    A positive definite matrix has only one Cholesky factor, so this is the factor that a joint fit
    computes, and A is the same. A new label is a column of Y that is zero in the old rows, and so
    in Z1. A row of weight w has ``alpha / w`` in place of alpha. The recursion's code is
    ``KernelRidge._next_panels`` in ``skcl/_linalg/kernel_ridge.py``.

    References
    ----------
    Xu et al., "Advancing Cross-domain Discriminability in Continual Learning of Vision-Language
    Models", NeurIPS 2024, arXiv:2406.18868.

    Examples
    --------
    >>> from skcl import RAILDual
    >>> model = RAILDual().partial_fit([[1, 0, 0], [0, 1, 0]], ["dog", "emu"])
    >>> model.partial_fit([[0, 0, 1]], ["ant"]).predict([[9, 1, 0], [0, 1, 9]]).tolist()
    ['dog', 'ant']
    """

    def __init__(
        self,
        *,
        alpha: float = 1e-3,
        kernel: str | KernelFunction = "rbf",
        gamma: float = 0.1,
        degree: int = 3,
        coef0: float = 1.0,
        balance: float = 0.0,
        ordered: Ordered = False,
        normalize: bool = True,
        parts: Sequence[int] | None = None,
        part_weights: Sequence[float] | None = None,
        prototypes: str | None = None,
        n_prototypes: int = 8,
        n_landmarks: int | str | None = None,
        device: str = "auto",
        dtype: str = "float64",
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.balance = balance
        self.ordered = ordered
        self.normalize = normalize
        self.parts = parts
        self.part_weights = part_weights
        self.prototypes = prototypes
        self.n_prototypes = n_prototypes
        self.n_landmarks = n_landmarks
        self.device = device
        self.dtype = dtype
