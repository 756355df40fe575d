"""The one class that a user holds, and that the command line holds too."""

import copy
import datetime
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from skcl._core import (
    ByLabel,
    Data,
    FilePath,
    Label,
    Ordered,
    Record,
    check_labels,
    check_number,
    check_tags,
)
from skcl._holdout import CalibrationReport
from skcl._images import Bands, ValueRange, as_pictures
from skcl.classifier import _correcting, _forgetting, _learning
from skcl.classifier._adapting import adapt
from skcl.classifier._answering import answer
from skcl.classifier._calibrating import calibrate
from skcl.classifier._changes import Change, committed, undone, with_direct_changes
from skcl.classifier._history import HistoryEntry
from skcl.classifier._image_rows import digests_of
from skcl.classifier._labels import as_renamed
from skcl.classifier._merging import merge
from skcl.classifier._recipe import method_of, starting_state
from skcl.classifier._refitting import refit
from skcl.classifier._reports import AdaptReport, LearnReport
from skcl.classifier._scoring import fair_images
from skcl.classifier._sources import examples_of, images_in, is_source
from skcl.classifier._state import ModelState
from skcl.classifier._traces import Erased, clear_caches, delete_copies_read_again
from skcl.embedding import Embedder
from skcl.pipeline import IncrementalPipeline, make_pipeline
from skcl.runtime import Answers, Results, absolute_folder

Templates = str | Sequence[str] | Mapping[str, str | Sequence[str]]
Classes = FilePath | Sequence[Label] | ByLabel[str | Sequence[str]]

_HOW_IT_RUNS = ("device", "cache_dir")  # the other parameters say how a model starts
_HOW_THE_ENCODER_RUNS = ("cache_dir", "backend", "precision", "batch_size", "n_jobs", "progress")


class ImageClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of images that learns batch by batch, keeps corrections, and can undo.

    It is the model that the command line makes. It has an encoder, and a classifier on that
    encoder's features. If the encoder embeds text, a RAIL method also predicts classes from their
    names. A change that fails or is interrupted leaves the model as it was.

    Parameters
    ----------
    encoder : str or embedder, default="clip"
        ``"clip"``, ``"siglip2"`` or another name that :func:`~skcl.embedding.make_embedder` takes.
        An embedder is cloned, and keeps its own `layers`.
    method : {"auto", "dual", "primal", "duct"}, default="auto"
        ``"auto"`` is the most accurate: it tunes itself, and also uses the inner layers of an
        encoder that is given by name. The others are the papers'.
    classes : list of labels, mapping of label to descriptions, or path, default=None
        Classes to predict from their names until they have images. A path is a file of names.
    templates : str, list of str, or mapping of domain to those, default=None
        Prompts with ``{}`` for a class's name. By default ``"a photo of a {}."``.
    ordered : bool or list of labels, default=False
        The classes are grades: these, from the lowest to the highest, or with True in the order of
        their numbers. Answers then respect the order, and no class is predicted from its name.
    multilabel : bool, default=False
        The classes are tags, of which an image has any number. The head is then a
        :class:`~skcl.RAILMultiLabel`, and labels are given and predicted as that has them.
    resize : {"whole", "published"}, default=None
        Whether the encoder sees all of each image, or what its own preprocessing leaves, which is
        often the middle. By default ``"auto"`` sees the whole, unless an embedder says otherwise.
    bands : sequence of int, default=None
        One to three bands, channels or pages of each image, counted from 1, that make its colours.
    value_range : (low, high), "auto" or "as-stored", default=None
        The counts that are black and white. Give them if brightness itself is the signal. By
        default, measurements of over 8 bits are stretched to their own contrast.
    keep_rows : bool, default=True
        If False, a primal keeps no feature of any image, and so cannot be audited or refitted.
    tune : bool, default=False
        If True, a primal chooses its own settings: it is a :class:`~skcl.RAILPrimalCV`.
    width : int, default=None
        What bounds the memory. For the primal, the width of its random layer, by default 15,000.
        For ``"auto"`` and ``"dual"``, the number of landmarks once there are more images than that.
    epochs : int, default=None
        For DUCT: the epochs for each domain.
    trainable_blocks : int or "all", default=None
        For DUCT: the encoder's last blocks to fine-tune. By default it stays frozen.
    cache_dir : path, default=None
        A folder in which to keep embeddings and find them again.
    device : str, default="auto"
        ``"cpu"``, ``"cuda"``, ``"cuda:N"``, or ``"auto"`` for CUDA where there is one.

    Attributes
    ----------
    report_ : object
        What the latest change did, such as a :class:`~skcl.classifier.ForgetReport`. It is not
        saved.

    Examples
    --------
    >>> from skcl import ImageClassifier
    >>> model = ImageClassifier("clip")
    >>> model.learn("week1/", batch="week1").new_classes  # doctest: +SKIP
    ['elm', 'oak']
    >>> model.answer("inbox/")[0]["label"]  # doctest: +SKIP
    'oak'
    >>> model.relabel(["week1/oak/7.jpg"], ["elm"]).undo().history()  # doctest: +SKIP
    """

    __metadata_request__fit = {"groups": False}  # noqa: RUF012
    __metadata_request__partial_fit = {"groups": False}  # noqa: RUF012

    report_: Any
    _state: ModelState | None = None  # made from the parameters when it is first needed
    _started_with: Mapping[str, Any] = {}  # the former values of parameters that were set since
    _erased = Erased()  # since the model was last saved
    _is_dry_run = False

    def __init__(
        self,
        encoder: str | Embedder = "clip",
        method: str = "auto",
        classes: Classes | None = None,
        *,
        templates: Templates | None = None,
        ordered: Ordered = False,
        multilabel: bool = False,
        resize: str | None = None,
        bands: Bands = None,
        value_range: ValueRange = None,
        keep_rows: bool = True,
        tune: bool = False,
        width: int | None = None,
        epochs: int | None = None,
        trainable_blocks: int | str | None = None,
        cache_dir: FilePath | None = None,
        device: str = "auto",
    ) -> None:
        self.encoder = encoder
        self.method = method
        self.classes = classes
        self.templates = templates
        self.ordered = ordered
        self.multilabel = multilabel
        self.resize = resize
        self.bands = bands
        self.value_range = value_range
        self.keep_rows = keep_rows
        self.tune = tune
        self.width = width
        self.epochs = epochs
        self.trainable_blocks = trainable_blocks
        self.cache_dir = cache_dir
        self.device = device

    def _current(self) -> ModelState:
        known = self._state or starting_state(**self.get_params(False))
        state = with_direct_changes(known)
        if state is not known and not self._is_dry_run:
            clear_caches(known, state, ())
        if state.caches != state.former_caches:  # so that forgetting clears it, whatever comes next
            state = state.with_caches(())
        self._state = state
        return state

    def _change(self, make_change: Callable[..., Change], *arguments: Any) -> Self:
        """Compute the next state, and commit it in one assignment."""
        if self._started_with:
            raise ValueError(
                f"{min(self._started_with)} was set after the model had learned. Set it back, or "
                "call fit to start again. refit gives a model another method or encoder, and "
                "learn takes other classes and templates."
            )
        before = self._current()
        change = make_change(before, *arguments)
        self._state = after = committed(before, change)

        self.report_ = change.report
        if not self._is_dry_run:
            self._erased = self._erased.with_rows(change.erased)
            erased = digests_of(change.erased) | after.forgotten - before.forgotten
            clear_caches(before, after, erased)
        return self

    def learn(
        self,
        source: Any = None,
        labels: Data | Label | None = None,
        batch: str | None = None,
        *,
        classes: Classes | None = None,
        templates: Templates | None = None,
        relearn: bool = False,
        groups: Data | str | None = None,
        group_by: str | None = None,
        min_accuracy: float | None = None,
    ) -> LearnReport:
        """Learn the images that are new, as ``skcl learn`` does.

        An image that was learned, corrected, forgotten or held out before stays as it is. One that
        has moved to another label takes that label. One that has two labels at once is only listed.
        The model's accuracy on the new images, from before it learned them, goes into the report
        and the history.

        Parameters
        ----------
        source : path, ImageSet or list of images, default=None
            A folder of class folders or a label file, as :func:`~skcl.datasets.load_images` reads
            them, or with `labels` any images. Those marked val or test are left out.
        labels : label or array-like of shape (n_images,), default=None
            One label for all the images, or one for each. A label of tags is a list of names, or
            text such as ``"miner;rust"``.
        batch : str, default=None
            A name for the new images, for `history` and `forget_batch`.
        classes, templates : default=None
            More classes, or other prompts from now on, as the constructor takes them.
        relearn : bool, default=False
            Let the source overrule what the model has: corrections, labels and the holdout.
        groups : name or array-like of shape (n_images,), default=None
            The visit, video or patient of all the images, or of each, learned before or not. A
            group's images are left out together to tune, calibrate, score and audit.
        group_by : str, default=None
            The same from a column of the source, or ``"domain"`` for its folders.
        min_accuracy : float, default=None
            Raise :class:`~skcl.classifier.BatchRefused`, and learn nothing, if the accuracy on the
            new images is below this. A batch of which none can be scored is learned.

        Returns
        -------
        report : LearnReport
            What was learned, and what was passed over.
        """
        if batch is not None and not (isinstance(batch, str) and batch.strip()):
            raise ValueError(f"batch must be a name; got {batch!r}.")
        if min_accuracy is not None:
            min_accuracy = check_number("min_accuracy", min_accuracy, 0, 1)
        examples = examples_of(self._current(), source, labels, groups, group_by)
        try:
            self._change(
                _learning.learn, examples, batch, classes, templates, relearn, min_accuracy
            )
        finally:
            self._after_reading(source, (picture.path for picture in examples.pictures))
        return self.report_

    def _after_reading(self, source: Any, paths: Any) -> None:
        """Reading a Parquet file unpacks all its images, so delete those that were forgotten."""
        if isinstance(source, str | os.PathLike) and not self._is_dry_run:
            delete_copies_read_again(self._current(), paths)

    def fit(
        self,
        X: Any,
        y: Data | None = None,
        sample_weight: Data | None = None,
        groups: Data | None = None,
    ) -> Self:
        """Start again from the parameters, with no history, and learn some images.

        Parameters
        ----------
        X : list of images, or a source as `learn` takes it
            Every image of a list is learned, even one that is there twice.
        y : array-like of shape (n_images,), default=None
            The labels, unless the source has them.
        sample_weight : array-like of shape (n_images,), default=None
            How much each image of a list counts.
        groups : array-like of shape (n_images,), default=None
            As in `learn`.

        Returns
        -------
        self : object
            The model.
        """
        new = type(self)(**self.get_params(deep=False))
        encoder = None if self._state is None else self._state.encoder
        if encoder is not None and "encoder" not in self._started_with:
            settings = {name: getattr(encoder, name) for name in _HOW_THE_ENCODER_RUNS}
            new._state = new._current().with_settings(**settings)
        if self._is_dry_run:
            new = new.dry_run()
        if is_source(X) and sample_weight is None:
            new.learn(X, y, groups=groups)
        else:
            new.partial_fit(X, y, sample_weight=sample_weight, groups=groups)
        caches = () if self._state is None else self._state.caches
        self._state, self._started_with = new._current().with_caches(caches), {}
        self.report_ = new.report_
        return self

    def partial_fit(
        self,
        X: Data,
        y: Data | None,
        classes: Data | None = None,
        sample_weight: Data | None = None,
        groups: Data | None = None,
    ) -> Self:
        """Learn every one of the images `X`, also those that the model has and `learn` would not.

        `classes` are labels to add before they have images. The rest is as in `fit`.
        """
        return self._change(_learning.learn_all, X, y, classes, sample_weight, groups)

    def answer(
        self,
        images: Any,
        *,
        top_k: int = 1,
        explain: int | None = None,
        unknown: float | None = None,
        heat_maps: bool = False,
        heat_label: Label | None = None,
    ) -> Answers:
        """Answer for each image, with all that ``skcl predict --json`` prints.

        Parameters
        ----------
        images : path, ImageSet or list of images
            A folder, a file that lists images, or the images themselves.
        top_k : int, default=1
            How many labels to give in ``top``.
        explain : int, default=None
            Also give this many of the ``nearest`` learned images.
        unknown : float, default=None
            Also give the ``familiarity``, and no label where that is below this, such as 0.05.
        heat_maps : bool, default=False
            Also give the ``hottest`` spot: its ``x`` and ``y`` in the image's pixels, its ``heat``,
            and the ``labels`` that it speaks for. The list's attribute ``heat_maps`` has the maps.
        heat_label : label, default=None
            The class or tag that the maps are for. By default it is each image's answer.

        Returns
        -------
        answers : list of dicts
            Each has ``path``, ``label``, ``confidence``, ``top`` and ``sure``. The last is None
            unless the model is calibrated with `max_error`. ``top`` starts with the answer, which
            under `max_miss` need not be the likeliest. The list's attribute ``drift`` says whether
            the images, as a set, are unlike the model's own.

            With tags, ``labels`` is a list, and ``probabilities`` and ``thresholds`` are by tag.
            There is no ``label`` or ``top``, and ``confidence`` is that every tag is right.
        """
        answers = answer(self._answering(), images, top_k, explain, unknown, heat_maps, heat_label)
        self._after_reading(images, (one["path"] for one in answers))
        return answers

    def _answering(self) -> ModelState:
        """Return the state, or refuse before any image is embedded."""
        state = self._current()
        state.require_classes()
        return state

    def _ask_head(self, method: str, images: Any) -> np.ndarray:
        state, listed = self._answering(), images_in(images)
        result = getattr(state.head, method)(state.features(listed, to_answer=True))
        self._after_reading(images, listed)
        return result

    def predict(self, X: Any) -> np.ndarray:
        """Return the label of each image, or its 1 or 0 for each tag. `X` is as in `answer`."""
        return self._ask_head("predict", X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return calibrated probabilities, with a column for each of `classes_`."""
        return self._ask_head("predict_proba", X)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the score of each class. For two classes, the second score minus the first."""
        return self._ask_head("decision_function", X)

    def is_sure(self, X: Any) -> np.ndarray:
        """Say which answers are within the error rate that `calibrate` was given."""
        return self._ask_head("is_sure", X)

    def score(self, X: Any, y: Data | None = None, sample_weight: Data | None = None) -> float:
        """Return the accuracy on a list of images with the labels `y`, or on a labelled source.

        Of a source, only the images marked test count, or else those marked val, or else all. Any
        that the model has learned are left out. A label that has been renamed since follows.
        """
        state = self._answering()
        if y is None and is_source(X):
            images = fair_images([state], X, group_by=None).examples
            self._after_reading(X, (picture.path for picture in images.pictures))
            return state.head.score(images.features, images.labels, sample_weight)
        listed = images_in(X)
        if state.has_tags:
            listed = as_pictures(listed)
            labels = check_tags(y, len(listed), state.classes).labels_among(state.classes)
        else:
            labels = check_labels(y).tolist()
        features = state.features(listed, to_answer=True)
        return state.head.score(features, as_renamed(state, labels), sample_weight)

    def calibrate(
        self,
        X: Any = None,
        y: Data | Label | None = None,
        max_error: float | None = None,
        *,
        max_miss: ByLabel[float] | None = None,
        group_by: str | None = None,
    ) -> Self:
        """Fit the probabilities to a holdout, as :meth:`skcl.RAILDual.calibrate` does.

        Parameters
        ----------
        X : path, ImageSet or list of images, default=None
            A source as `learn` takes it. If some of its images are marked val, or else test, only
            those are used. By default it is the holdout that the model has.
        y : array-like of shape (n_images,), default=None
            The labels, unless the source has them.
        max_error : float, default=None
            A share, such as 0.05. With 90% confidence, no more of the sure answers are wrong.
        max_miss : mapping of label to float, default=None
            Such as ``{"crack": 0.02}``. With 90% confidence, the answers then miss no more of each
            of those classes. ``calibration_.limits`` has the false alarms that this costs.
        group_by : str, default=None
            As in `learn`. Images of a group that the model has learned are left out.

        Returns
        -------
        self : object
            The model. Its `calibration_` has the figures, and `is_sure` marks the answers.
        """
        self._change(calibrate, X, y, max_error, max_miss, group_by)
        self._after_reading(X, self._current().holdout_rows.column("path"))
        return self

    def images(self) -> list[Record]:
        """Return the ``id``, ``label``, ``path``, ``date`` and ``batch`` of each learned image."""
        names = "id", "label", "path", "date", "batch"
        return Results({name: getattr(row, name) for name in names} for row in self._current().rows)

    def history(self) -> list[HistoryEntry]:
        """Return an entry for each change that stands, oldest first."""
        return Results(self._current().history.entries)

    def undo(self) -> Self:
        """Reverse the last change, and drop its entry, which becomes `report_`.

        It can be repeated, back to the last change that removed an image: the model keeps nothing
        of such an image, so that is refused. Images whose learning is undone leave the cache.
        Returns the model.
        """
        before = self._current()
        self._state = after = undone(before)

        self.report_ = before.history.entries[-1]
        if not self._is_dry_run:
            clear_caches(before, after, () if self.report_.action == "merge" else before.digests)
        return self

    def dry_run(self) -> Self:
        """Return a copy on which to try changes. It touches no cache, and cannot be saved."""
        trial = self._copy(cache_dir=None)
        trial._is_dry_run = True
        return trial

    def _copy(self, **encoder_settings: object) -> Self:
        """Return a model that shares what this one has learned, and changes on its own."""
        state, model = self._current(), copy.copy(self)
        model._state = state.with_head(state.head_copy()).with_settings(**encoder_settings)
        return model

    def relabel(self, ids: Data, labels: Data) -> Self:
        """Give images, by path or id, other labels that last. Returns the model."""
        return self._change(_correcting.relabel, ids, labels)

    def relabel_from(
        self, file: FilePath, *, encoding: str | None = None, label_column: str | None = None
    ) -> Self:
        """As `relabel`, from the audit's CSV or a table of paths or ids and labels.

        A row of the audit's CSV whose ``suggested`` is its own ``label`` confirms that label.
        `label_column` is the header of the right labels, if that is not a usual one.
        """
        return self._change(
            _correcting.relabel_from, Path(file).expanduser(), encoding, label_column
        )

    def confirm(self, images: Data) -> Self:
        """Mark the labels of images, by path or id, as checked. Returns the model.

        The audit no longer lists them as suspects, nor two of them as duplicates.
        """
        return self._change(_correcting.confirm, images)

    def rename_classes(self, mapping: ByLabel[Label]) -> Self:
        """Rename or join classes, all at once. Later images under an old name follow."""
        return self._change(_correcting.rename, mapping)

    def add_classes(self, mapping: ByLabel[Data]) -> Self:
        """Grow the vocabulary by class embeddings. `learn` takes names."""
        return self._change(_correcting.edit_vocabulary, "add_classes", mapping)

    def remove_classes(self, labels: Data) -> Self:
        """Take labels that have no images out of the vocabulary."""
        return self._change(_correcting.edit_vocabulary, "remove_classes", labels)

    def merge(self, other: BaseEstimator, *more: BaseEstimator) -> Self:
        """Add other models. A shared image counts once, and one that any forgot stays out.

        Models that differ in their adapted parts are merged on their frozen features.
        """
        for model in (other, *more):
            if not isinstance(model, ImageClassifier | IncrementalPipeline):
                raise ValueError(f"Cannot merge a {type(model).__name__} into an ImageClassifier.")
        return self._change(merge, [state_of(model) for model in (other, *more)])

    def refit(
        self, *, method: str | None = None, encoder: str | Embedder | None = None, **params: object
    ) -> Self:
        """Become the model that learning the same images in another way would give.

        Parameters
        ----------
        method : {"auto", "dual", "primal"}, default=None
            Another method. ``"auto"`` gives what `learn` would: it frees settings that were fixed,
            and reads the images again if the model lacks their inner layers or their edges.
        encoder : str or embedder, default=None
            Another encoder, which reads every image again from the path that the model has.
        **params : dict
            Parameters of the classifier. For one that tunes itself, ``alpha``, ``gamma`` or
            ``balance`` fixes that setting. ``layers``, ``resize``, ``bands`` and ``value_range``
            are the embedder's, so a change to them needs the images.

        Returns
        -------
        self : object
            The model. Its parameters stay as they were given; `method_` and `encoder_` change.
        """
        return self._change(refit, method, encoder, params)

    def adapt(self) -> AdaptReport:
        """Fine-tune a copy of the encoder's last blocks on the learned images, if that helps.

        The copy is then frozen, and its output joins the features, so later changes are exact as
        before. A fifth of the images, in whole groups, do not train it. They decide whether it is
        kept, and from then on only they and later images tune the model or give a figure.

        It starts from the pretrained weights each time, and needs the files of all the model's
        images. Forgetting an image that trained the part removes the part.

        Returns
        -------
        report : AdaptReport
            Whether the part was kept, and the accuracy without it and with it.
        """
        return self._change(adapt, self._is_dry_run).report_

    def retune(self) -> Self:
        """Choose the settings again, as :meth:`skcl.RAILDualCV.retune` does."""
        return self.refit()

    def forget_images(self, images: Data) -> Self:
        """Remove images for good, by path, id or folder. The files need not exist.

        `learn` passes over them from now on. They also leave the holdout and every cache that the
        model has used. A copy that skcl unpacked from Parquet is deleted when the model is saved.
        If several images were learned at one path, each call removes the latest that is left.
        """
        return self._change(_forgetting.forget_images, images)

    def forget_from(self, file: FilePath, *, encoding: str | None = None) -> Self:
        """As `forget_images`, from a file with a path or an id on each line, or in a column."""
        return self._change(_forgetting.forget_from, Path(file).expanduser(), encoding)

    def forget_missing(self) -> Self:
        """Remove the images whose files are gone, or in whose place `learn` has seen another.

        That goes for the holdout too. An image stays if its whole source folder is gone, since that
        may only have moved. ``report_.notes`` then says so, and `forget_images` takes such a
        folder. Where the files leave it unclear, as an empty mount point does, the call is refused.
        """
        return self._change(_forgetting.forget_missing)

    def forget_batch(self, name: str) -> Self:
        """Remove the images that were new in the batch `name`. `learn` may take them again."""
        return self._change(_forgetting.forget_batch, name)

    def forget_before(self, date: datetime.date | str) -> Self:
        """Remove for good the images that were learned before a day, such as ``"2026-03-01"``.

        The holdout stays. The call is refused if no image would be left.
        """
        return self._change(_forgetting.forget_before, date)

    def forget_holdout(self) -> Self:
        """Drop the holdout and its rates. Like any forgetting, it cannot be undone."""
        return self._change(_forgetting.forget_holdout)

    def forget_classes(self, labels: Data) -> Self:
        """Remove every image of `labels`, from the holdout too.

        Under fusion those labels are then predicted from their names. Of tags, only the tags go:
        their images stay, with the other tags.
        """
        return self._change(_forgetting.forget_classes, labels)

    def forget(self, X: Data, y: Data) -> Self:
        """Reverse a `partial_fit` of the images `X` as `y`. `learn` may take them again."""
        return self._change(_forgetting.forget_labelled, X, y)

    def forget_ids(self, ids: Data) -> Self:
        """Remove rows by id or path. Unlike after `forget_images`, `learn` may take them again."""
        return self._change(_forgetting.forget_ids, ids)

    @property
    def encoder_(self) -> Embedder | None:
        """The embedder in use.

        After `adapt` its last columns give away the labels of the images that trained them, so
        measure no other classifier on those. A clone of it is the frozen encoder.
        """
        return self._current().encoder

    @property
    def head_(self) -> Any:
        """The classifier on the encoder's features. Each change to the model makes a new one.

        For a model that was saved as a pipeline, it is all the steps after the encoder.
        """
        state = self._current()
        return make_pipeline(*state.transformers, state.head) if state.transformers else state.head

    @property
    def method_(self) -> str | None:
        """The method in use, which `refit` can change."""
        return method_of(self._current().head)

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted, with any that have only a name. Tags are in the order they came."""
        return self._current().head.classes_

    @property
    def ids_(self) -> np.ndarray:
        """The id of each image whose features the model holds."""
        return self._current().head.ids_

    @property
    def calibration_(self) -> CalibrationReport:
        """What the holdout says of the model as it is now. Only after `calibrate`."""
        return self._current().head.calibration_

    def set_params(self, **params: Any) -> Self:
        """Set parameters.

        `device`, `cache_dir` and those of an embedder, such as ``encoder__batch_size``, apply at
        once. The others apply from the next `fit`; see `refit` for a model that has learned.
        """
        former = self.get_params(deep=False) | dict(self._started_with)
        super().set_params(**params)
        state = self._state
        if state is None:
            return self

        changed = {
            name: value
            for name, value in former.items()
            if name not in _HOW_IT_RUNS and not _is_same(value, getattr(self, name))
        }
        if changed and not state.history.entries:
            self._state, self._started_with = None, {}
            return self
        settings = {k.removeprefix("encoder__"): v for k, v in params.items() if "__" in k}
        if "cache_dir" in params and not self._is_dry_run:
            settings["cache_dir"] = absolute_folder(self.cache_dir)
        if "device" in params:
            state = state.on_device(self.device)
        self._state, self._started_with = state.with_settings(**settings), changed
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self.classes is not None if self._state is None else self._state.can_answer

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = bool(self.multilabel)
        return tags

    def __getstate__(self) -> Record:
        """Leave out the report, which may name images that were forgotten."""
        return {name: value for name, value in super().__getstate__().items() if name != "report_"}

    def __dir__(self) -> list[str]:
        """A notebook reads each attribute, which before the first use would load the encoder."""
        names = object.__dir__(self)
        return [
            name
            for name in names
            if self._state is not None or not re.fullmatch("[a-z_]+[a-z]_", name)
        ]


def _is_same(a: object, b: object) -> bool:
    """Estimators and arrays are compared by identity, and plain values by equality."""
    return a is b or (
        isinstance(a, str | int | list | tuple | dict | Path) and type(a) is type(b) and a == b
    )


def state_of(model: BaseEstimator) -> ModelState:
    """Describe an `ImageClassifier`, a pipeline or a bare estimator."""
    return model._current() if isinstance(model, ImageClassifier) else ModelState.of(model)
