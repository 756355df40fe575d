"""The scikit-learn face of DUCT."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NoReturn, Self

import numpy as np
import torch
from PIL import Image
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted
from torch import Tensor, nn

from skcl._compute import (
    SETTINGS_CHANGED,
    Columns,
    Prior,
    check_features,
    collect,
    first_features,
    fit_calibration,
    refuse_differences,
    resolve_device,
    to_tensor,
)
from skcl._core import (
    NO_LABELS,
    ByLabel,
    Data,
    Label,
    Labels,
    Seed,
    check_classes,
    check_row_labels,
    progress_bar,
    take,
    to_numpy,
)
from skcl._holdout import CalibratedClassifier, Geometry, keeping_apart, with_labels_renamed
from skcl._images import as_images
from skcl._store import NO_GROUPS, NO_ROWS, Row, Stage, Store
from skcl._training import as_features, ticking
from skcl.duct._backbone import Inputs
from skcl.duct._consolidation import Learned
from skcl.duct._domain import learn_domain
from skcl.duct._heads import best_over_heads
from skcl.duct._origin import Origin
from skcl.duct._recipe import lasting_settings
from skcl.duct._state import DUCTState
from skcl.embedding import Embedder, Fingerprint
from skcl.runtime import Calibration, Scored


class DUCTClassifier(ClassNamePrefixFeaturesOutMixin, TransformerMixin, CalibratedClassifier):
    """Domain-incremental classifier that consolidates a backbone and its heads.

    For each domain, the pretrained backbone is fine-tuned and the change is merged into one
    running backbone. A new cosine head is trained on it, and the old heads are moved towards the
    new one by optimal transport. A class's score is its best cosine over all heads.

    One `partial_fit` is one domain, and the domains should share their labels. No row is kept.

    Parameters
    ----------
    backbone : None, embedder or torch.nn.Module, default=None
        With None, `X` is features and the backbone is a residual linear map. With an embedder, `X`
        is images. With a module that returns one vector for each row, `X` is an array of its
        inputs, which are cast to floating point. A copy is trained, in evaluation mode, so
        normalisation statistics stay as they are.
    alpha_phi : float, default=0.5
        Weight of each task vector in the merged backbone.
    alpha_w : float, default=0.25
        Weight of the transported new head in each old one, from 0 to 1.
    method : {"duct", "finetune", "class_means"}, default="duct"
        The paper's baselines: ``"finetune"`` goes on training one backbone and one head, and
        ``"class_means"`` (SimpleCIL) keeps each domain's class means under the frozen backbone.
    use_merging : bool, default=True
        Fine-tune and merge. If False the backbone stays as it was pretrained.
    use_similarity : bool, default=True
        Weight each task vector by how little it moved the class centres.
    use_retraining : bool, default=True
        Retrain the new head on the merged backbone. If False the head is the class means.
    use_transport : bool, default=True
        Move the old heads.
    trainable_blocks : int, default=None
        Train only this many last blocks of a transformer. Without augmentation the frozen part
        then runs once an image, and its output waits in a temporary file. An embedder runs that
        part with its own ``backend``, ``precision`` and ``cache_dir``, when predicting too.
    epochs : int, default=15
        Passes over a domain when fine-tuning.
    retrain_epochs : int, default=5
        Passes over a domain when retraining the head.
    batch_size : int or "auto", default="auto"
        32 on features. Otherwise a sixteenth of the domain, from 16 to the paper's 128.
    learning_rate : float or "auto", default="auto"
        Of the backbone: 0.01 on features, otherwise 0.001. The optimiser is SGD, momentum 0.9.
    head_learning_rate : float or "auto", default="auto"
        Of the head: 0.01 on features, otherwise 0.1.
    weight_decay : float, default=5e-4
        L2 penalty of the optimiser.
    logit_scale : float, default=16.0
        Factor on the cosines in the training loss.
    augment : bool or "auto", default="auto"
        Train on random crops and flips. ``"auto"`` does so if `X` is images and
        `trainable_blocks` is None.
    patch_dropout : float, default=0.0
        With `trainable_blocks`, the share of an image's patches that each step of fine-tuning
        leaves out, at random. At 0.75 a step is about four times as fast. Predictions use them all.
    preprocess : callable, default=None
        For a module: turns an RGB PIL image into its input tensor. `X` is then images.
    random_state : int, RandomState or None, default=None
        Seed of the order of rows and of the augmentation.
    device : str, default="auto"
        ``"cpu"``, ``"cuda"``, ``"cuda:N"``, or ``"auto"`` for CUDA where there is one. A network
        is fine-tuned in mixed precision on CUDA, and on a CPU that has bfloat16.
    progress : bool or "auto", default="auto"
        Show a progress bar; with ``"auto"``, once the work has taken three seconds.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        Number of rows learned for each label.
    coefs_ : list of ndarray of shape (n_classes, n_features)
        Each domain's head, on the output of `transform`. A class that it lacks has a row of NaN.
    similarities_ : ndarray of shape (n_domains,)
        The similarity weight of each domain; 1 where that step is off.
    n_features_in_ : int
        Number of columns, on features.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, if `X` had string names.

    References
    ----------
    Zhou et al., "Dual Consolidation for Pre-Trained Model-Based Domain-Incremental Learning",
    CVPR 2025, arXiv:2410.00911.

    Examples
    --------
    >>> from skcl import DUCTClassifier
    >>> from skcl.datasets import load_digit_domains
    >>> X, y, groups = load_digit_domains()
    >>> model = DUCTClassifier(random_state=0).fit(X, y, groups=groups)
    >>> model.similarities_.shape
    (4,)
    >>> model.score(X, y) > 0.85
    True
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    state_: DUCTState

    def __init__(
        self,
        backbone: Embedder | nn.Module | None = None,
        *,
        alpha_phi: float = 0.5,
        alpha_w: float = 0.25,
        method: str = "duct",
        use_merging: bool = True,
        use_similarity: bool = True,
        use_retraining: bool = True,
        use_transport: bool = True,
        trainable_blocks: int | None = None,
        epochs: int = 15,
        retrain_epochs: int = 5,
        batch_size: int | str = "auto",
        learning_rate: float | str = "auto",
        head_learning_rate: float | str = "auto",
        weight_decay: float = 5e-4,
        logit_scale: float = 16.0,
        augment: bool | str = "auto",
        patch_dropout: float = 0.0,
        preprocess: Callable[[Image.Image], Tensor] | None = None,
        random_state: Seed = None,
        device: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.backbone = backbone
        self.alpha_phi = alpha_phi
        self.alpha_w = alpha_w
        self.method = method
        self.use_merging = use_merging
        self.use_similarity = use_similarity
        self.use_retraining = use_retraining
        self.use_transport = use_transport
        self.trainable_blocks = trainable_blocks
        self.epochs = epochs
        self.retrain_epochs = retrain_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.head_learning_rate = head_learning_rate
        self.weight_decay = weight_decay
        self.logit_scale = logit_scale
        self.augment = augment
        self.patch_dropout = patch_dropout
        self.preprocess = preprocess
        self.random_state = random_state
        self.device = device
        self.progress = progress

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted."""
        return self.state_.labels.values[self.state_.labels.order]

    @property
    def class_count_(self) -> np.ndarray:
        """Number of rows learned for each label."""
        return self.state_.counts[self.state_.labels.order]

    @property
    def coefs_(self) -> list[np.ndarray]:
        """Each domain's head."""
        labels = self.state_.labels
        heads = self.state_.learned.heads
        coefs = np.full((len(heads), len(labels), self._n_features_out), np.nan)
        for coef, head in zip(coefs, heads, strict=True):
            coef[to_numpy(head.classes)] = to_numpy(head.weights)
        return list(coefs[:, labels.order])

    @property
    def similarities_(self) -> np.ndarray:
        """The similarity weight of each domain."""
        return np.array(self.state_.learned.similarities)

    def _columns(self) -> Columns:
        if self.state_.columns is None:
            raise AttributeError("The model does not take features.")
        return self.state_.columns

    def _checked_input(self, X: Data) -> Inputs:
        check_is_fitted(self)
        return self._check_input(X)

    def _check_input(self, X: Data) -> Inputs:
        if isinstance(self.backbone, Embedder) or self.preprocess is not None:
            return as_images(X)
        if self.backbone is None:
            return check_features(self, X)
        X = [to_numpy(row) for row in X] if isinstance(X, list | tuple) else to_numpy(X)
        return check_array(X, allow_nd=True, dtype=[np.float32, np.float64], input_name="X")

    def _start(self, X: Data) -> tuple[DUCTState, Inputs]:
        params = self.get_params(deep=False)
        settings = lasting_settings(params)
        random = check_random_state(self.random_state)
        inputs: Inputs
        if self.backbone is None:
            inputs, columns = first_features(X)
        else:
            inputs = self._check_input(X)
            columns = None
        nothing = Learned(to_tensor(np.empty((0, 3)), resolve_device(self.device)))
        origin = Origin.of(params)
        seed = int(random.randint(2**31))
        return DUCTState(settings, origin, seed, columns, NO_LABELS, np.empty(0), nothing), inputs

    def _placed_state(self) -> DUCTState:
        check_is_fitted(self)
        device = resolve_device(self.device)
        if self.state_.learned.outcomes.device != device:
            with torch.inference_mode(False):
                self.state_ = self.state_.to(device)
        return self.state_

    def fit(self, X: Data, y: Data, groups: Data | None = None) -> Self:
        """Start again, and learn the domains in order of first appearance.

        Parameters
        ----------
        X : array-like of length n_samples
            The backbone's input.
        y : array-like of shape (n_samples,)
            Labels: strings or integers.
        groups : array-like of shape (n_samples,), default=None
            The domain of each row. By default all rows are one domain.

        Returns
        -------
        self : object
            The fitted model.
        """
        state, inputs = self._start(X)
        labels = check_row_labels(y, len(inputs))
        groups = np.zeros(len(inputs)) if groups is None else groups
        domains = check_row_labels(groups, len(inputs), "groups")
        params = self.get_params(deep=False)
        for domain in Labels.of(domains).values:
            rows = np.flatnonzero(domains == domain)
            state = learn_domain(state, params, take(inputs, rows), labels[rows], labels[:0])
        self.state_, self._holdout = state, None
        return self

    def partial_fit(self, X: Data, y: Data, classes: Data | None = None) -> Self:
        """Learn one more domain.

        Parameters
        ----------
        X : array-like of length n_samples
            The backbone's input.
        y : array-like of shape (n_samples,)
            Labels. The domain may lack some classes, or bring new ones.
        classes : array-like, default=None
            Labels to add to ``classes_`` before they have rows. Never required.

        Returns
        -------
        self : object
            The updated model.
        """
        return self._learn(X, y, classes)

    def learn_rows(self, X: Data, rows: Sequence[Row], classes: Data | None = None) -> Self:
        """As `partial_fit`, and list `rows` without their features."""
        if any(row.group for row in rows):
            raise ValueError(NO_GROUPS)
        if any(row.weight not in (0, 1) for row in rows):
            raise ValueError("DUCTClassifier takes no weights but 0 and 1.")
        used = np.flatnonzero([row.weight for row in rows])
        if len(used) < len(rows):
            classes = [*check_classes(classes).tolist(), *(row.label for row in rows)]
            X = take(X, used)
            rows = take(rows, used)
        return self._learn(X, [row.label for row in rows], classes, Store.of_rows(rows))

    def _learn(self, X: Data, y: Data, classes: Data | None, rows: Store = NO_ROWS) -> Self:
        params = self.get_params(deep=False)
        if hasattr(self, "state_"):
            refuse_differences(self.state_.settings, lasting_settings(params), SETTINGS_CHANGED)
            state = self._placed_state()
            inputs = self._check_input(X)
        else:
            state, inputs = self._start(X)
        declared = check_classes(classes)
        labels = check_row_labels(y, len(inputs))
        with keeping_apart(self, X if self.backbone is None else inputs):
            state = learn_domain(state, params, inputs, labels, declared)
            self.state_ = replace(state, rows=state.rows + rows)
        return self

    def _geometry(self) -> Geometry:
        return Geometry(None, features_by_direction=True, inputs_by_direction=self.backbone is None)

    def keeps_rows(self) -> bool:
        """Return False: it lists the rows that `learn_rows` gave it, and keeps no features."""
        return False

    def require_rows(self, purpose: str) -> NoReturn:
        """Raise a ValueError that names `purpose`, since no row is kept."""
        raise ValueError(
            f"{purpose} needs the rows that the model learned, and a DUCTClassifier keeps none. "
            "RAILDual (--method dual or auto) does."
        )

    def left_out_scores(self, lone_groups: bool = False) -> NoReturn:
        """Refuse, since no row is kept."""
        self.require_rows("Leaving rows out")

    def export_stages(self) -> list[Stage]:
        """Return the consolidated backbone and the heads, for an export."""
        _, merged = self._placed_state().networks(self.get_params(deep=False))
        return [merged, self._heads_stage(self._own_calibration())]

    def _heads_stage(self, calibration: Calibration | None = None) -> Stage:
        """Return the way from the backbone's output to the scores, which torch can trace."""
        state = self._placed_state()
        order = to_tensor(state.labels.order, state.learned.outcomes.device, torch.int64)

        def answers(output: Tensor) -> Scored:
            features = output.flatten(1).double()
            scores = best_over_heads(features, state.learned.heads, len(order))[:, order]
            return Scored(scores, calibration, features=features)

        return answers

    def _feature_chunks(self, inputs: Inputs, pretrained: bool = False) -> Iterator[Tensor]:
        backbone, merged = self._placed_state().networks(self.get_params(deep=False))
        network = backbone.network if pretrained else merged
        with progress_bar(self.progress, "Embedding", len(inputs), "row") as bar:
            for output in ticking(backbone.features(network, inputs), bar.update):
                yield as_features(output)

    def transform(self, X: Data) -> np.ndarray:
        """Return the features of the consolidated backbone.

        Parameters
        ----------
        X : array-like of length n_samples
            The backbone's input.

        Returns
        -------
        features : ndarray of shape (n_samples, n_features)
            Not normalised.
        """
        return collect(self._feature_chunks(self._checked_input(X)))

    @property
    def _n_features_out(self) -> int:
        return self.state_.learned.heads[0].weights.shape[1]

    def _answer_chunks(self, inputs: Inputs) -> Iterator[Scored]:
        return map(self._heads_stage(), self._feature_chunks(inputs))

    def _own_calibration(self) -> Calibration:
        state = self._placed_state()
        return fit_calibration(state.learned.outcomes, len(state.labels), Prior(self.logit_scale))

    def _scoring(self) -> tuple[object, str]:
        return self._placed_state(), f"logit_scale {self.logit_scale}"

    def rename_classes(self, mapping: ByLabel[Label]) -> Self:
        """Change labels. Joining two classes into one is refused, as it would not be exact.

        Parameters
        ----------
        mapping : mapping of old label to new label
            Applied all at once, so labels can swap.

        Returns
        -------
        self : object
            The corrected model.
        """
        check_is_fitted(self)
        labels, _ = self.state_.labels.renamed(mapping)
        if len(labels) < len(self.state_.labels):
            self._refuse("join two classes")
        names = dict(zip(self.state_.labels.values.tolist(), labels.values.tolist(), strict=True))
        rows = self.state_.rows.with_labels_renamed(names)
        state = replace(self.state_, labels=labels, rows=rows)
        self.state_, self._holdout = state, with_labels_renamed(self._holdout, mapping)
        return self

    def _refuse(self, action: str) -> NoReturn:
        raise ValueError(
            f"DUCTClassifier cannot {action} exactly: its backbone was trained on the rows, and it "
            "keeps none. Fit it again, or use RAILDual."
        )

    def forget(self, X: Data, y: Data, sample_weight: Data | None = None) -> NoReturn:
        """Refuse, because gradient training cannot be undone exactly."""
        self._refuse("forget rows")

    def forget_classes(self, labels: Data) -> NoReturn:
        """Refuse, because dropping a class's scores would leave it in the backbone."""
        self._refuse("forget a class")

    def merge(self, other: object) -> NoReturn:
        """Refuse, because each head was trained on its own model's backbone."""
        self._refuse("merge with another model")


def pretrained_features(model: DUCTClassifier, X: Data) -> np.ndarray:
    """Return the features of phi_0, where ``transform`` gives those of phi."""
    return collect(model._feature_chunks(model._checked_input(X), pretrained=True))


def backbone_fingerprint(head: object) -> Fingerprint | None:
    """Return what a fitted `DUCTClassifier` knows of the encoder that is its backbone."""
    if isinstance(head, DUCTClassifier) and hasattr(head, "state_"):
        return head.state_.origin.encoder
    return None
