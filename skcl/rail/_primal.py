"""Ridge classification on a fixed random layer, in bounded memory."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skcl._core import Ordered, Seed, to_numpy
from skcl.rail._adapter import RAILAdapter
from skcl.rail._state import PrimalState


class PrimalAdapter(RAILAdapter):
    """The fitted attributes of the primal."""

    _state_type = PrimalState

    @property
    def components_(self) -> np.ndarray | None:
        """The random layer, of shape (n_components, n_features); None for linear ridge."""
        check_is_fitted(self)
        layer = self.state_.random_layer
        return None if layer is None else to_numpy(layer).copy()

    @property
    def coef_(self) -> np.ndarray:
        """W', of shape (n_classes, n_components), before `balance`; computed on request."""
        return self._coefficients()


class RAILPrimal(PrimalAdapter):
    """Ridge classifier on a random ReLU layer, whose updates equal one fit on all rows.

    With ``F = relu(X P')`` for a fixed random P, solves ``(F'F + alpha I) W = F'Y`` for one-hot
    targets Y, and scores a row by ``relu(x P') W``.

    Recent rows wait in a buffer, where they count at once and cost no factorisation. When it is
    full they are folded into ``F'F`` and dropped, so memory is bounded whatever the number of rows,
    unless `keep_rows` asks for them.

    Parameters
    ----------
    alpha : float, default=0.1
        Ridge penalty; positive.
    n_components : int or None, default=15000
        Width of the random layer. None is plain linear ridge.
    balance : float, default=0.0
        Evens out class sizes, from 0 to 1: the scores of a class with total weight ``n_c`` are
        multiplied by ``(n_c / mean n) ** -balance``. A change takes effect at once.
    ordered : bool or list of labels, default=False
        As in `RAILDual`.
    normalize : bool, default=True
        Scale each row to unit length.
    parts, part_weights : default=None
        As in `RAILDual`.
    buffer_size : int or "auto", default="auto"
        The most rows to hold. ``"auto"`` is 1.25 times the width until the first fold, and a
        quarter of it afterwards. With 0 no row is kept, and every update costs a factorisation.
        The scores do not depend on it. Past 16,384 rows, a buffer of any size is folded where that
        is less work.
    keep_rows : bool, default=False
        Keep the features of folded rows too. Only a row whose features are kept can be audited,
        corrected by its id, or fitted again with other settings.
    random_state : int, RandomState or None, default=0
        Seed of the random layer. Models can be merged only if they have the same layer.
    n_jobs : int, default=None
        Number of joblib workers that share a batch which is folded in.
    device : str, default="auto"
        ``"cpu"``, ``"cuda"``, ``"cuda:N"``, or ``"auto"`` for CUDA where there is one.
    dtype : {"float64", "float32"}, default="float64"
        Precision of the solver.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        Total weight of each label's rows. A label is learned while this is positive.
    ids_ : ndarray of shape (n_held,)
        The id of each row that is held.
    n_features_in_ : int
        Number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, if `X` had string names.

    References
    ----------
    Xu et al., "Advancing Cross-domain Discriminability in Continual Learning of Vision-Language
    Models", NeurIPS 2024, arXiv:2406.18868.

    Examples
    --------
    >>> from skcl import RAILPrimal
    >>> model = RAILPrimal(n_components=200).partial_fit([[1, 0, 0], [0, 1, 0]], ["dog", "emu"])
    >>> model.partial_fit([[0, 0, 1]], ["ant"]).predict([[9, 1, 0], [0, 1, 9]]).tolist()
    ['dog', 'ant']
    >>> model.components_.shape
    (200, 3)
    """

    def __init__(
        self,
        *,
        alpha: float = 0.1,
        n_components: int | None = 15000,
        balance: float = 0.0,
        ordered: Ordered = False,
        normalize: bool = True,
        parts: Sequence[int] | None = None,
        part_weights: Sequence[float] | None = None,
        buffer_size: int | str = "auto",
        keep_rows: bool = False,
        random_state: Seed = 0,
        n_jobs: int | None = None,
        device: str = "auto",
        dtype: str = "float64",
    ) -> None:
        self.alpha = alpha
        self.n_components = n_components
        self.balance = balance
        self.ordered = ordered
        self.normalize = normalize
        self.parts = parts
        self.part_weights = part_weights
        self.buffer_size = buffer_size
        self.keep_rows = keep_rows
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device
        self.dtype = dtype
