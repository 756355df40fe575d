"""The one class that a user holds, and that the command line holds too."""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from skcl._core import ByLabel, Data, FilePath, Label, Record, check_labels, inner_has
from skcl._holdout import holdout_of
from skcl._store import Store
from skcl.classifier import _calibrating, _correcting, _forgetting
from skcl.classifier._base import Change, RecordedPipeline
from skcl.classifier._history import History, HistoryEntry, count_images, total_of
from skcl.classifier._labels import as_renamed, classes_of
from skcl.classifier._learning import LearnReport, learn
from skcl.classifier._names import add_names
from skcl.classifier._refitting import refitted
from skcl.classifier._sources import examples_of
from skcl.classifier._traces import delete_copies_read_again, digests_in
from skcl.embedding import Embedder
from skcl.pipeline import (
    IncrementalPipeline,
    as_pipeline,
    caches_of,
    capabilities_of,
    copy_of,
    embedder_of,
    fingerprint_of,
    remember_caches,
    restored_on_failure,
)

Templates = str | Sequence[str] | Mapping[str, str | Sequence[str]]
Classes = FilePath | Sequence[Label] | ByLabel[str | Sequence[str]]


def _with_names(model: IncrementalPipeline, y: Any, classes: Data | None = None) -> Data:
    """Embed the labels that fusion lacks, and return `y` in a form that can be read again."""
    y = list(y) if isinstance(y, Iterator) else y
    labels, known = check_labels(y).tolist(), classes_of(model)
    # cross_val_predict numbers the classes, which fusion understands.
    if not (known and labels and isinstance(known[0], str) != isinstance(labels[0], str)):
        asked = check_labels([] if classes is None else classes, "classes").tolist()
        add_names(model, labels, asked=asked)
    return y


class ImageClassifier(RecordedPipeline):
    """A classifier of images that learns batch by batch, keeps corrections, and can undo.

    It is the model that the command line makes, and an :class:`~skcl.pipeline.IncrementalPipeline`
    of an embedder and a classifier: ``model[-1]`` is the latter. If the encoder embeds text, a RAIL
    method also predicts classes from their names.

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
    resize : {"whole", "published"}, default=None
        Whether the encoder sees all of each image, or what its own preprocessing leaves, which is
        often the middle. By default ``"auto"`` sees the whole, unless an embedder says otherwise.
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

    Examples
    --------
    >>> from skcl import ImageClassifier
    >>> model = ImageClassifier("clip")
    >>> model.learn("week1/", batch="week1").new_classes  # doctest: +SKIP
    ['elm', 'oak']
    >>> model.relabel(["week1/oak/7.jpg"], ["elm"]).undo().history()  # doctest: +SKIP
    """

    def __init__(
        self,
        encoder: str | Embedder = "clip",
        method: str = "auto",
        classes: Classes | None = None,
        *,
        templates: Templates | None = None,
        resize: str | None = None,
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
        self.resize = resize
        self.keep_rows = keep_rows
        self.tune = tune
        self.width = width
        self.epochs = epochs
        self.trainable_blocks = trainable_blocks
        self.cache_dir = cache_dir
        self.device = device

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
            One label for all the images, or one for each.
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

        Returns
        -------
        report : LearnReport
            What was learned, and what was passed over.
        """
        if batch is not None and not (isinstance(batch, str) and batch.strip()):
            raise ValueError(f"batch must be a name; got {batch!r}.")
        with self._changing("learn", batch) as change:
            examples = examples_of(change.model, source, labels, groups, group_by)
            total = total_of(change.model)
            report, change.made = learn(change.model, examples, batch, classes, templates, relearn)
            change.n_images = report.n_new + len(report.moved) + report.n_regrouped
            if report.n_scored:
                change.score = {
                    "accuracy_before": report.accuracy_before,
                    "n_scored": report.n_scored,
                    "n_learned_before": total,
                }
        if isinstance(source, str | os.PathLike):
            delete_copies_read_again(self, [picture.path for picture in examples.pictures])
        return report

    def calibrate(
        self, X: Any = None, y: Data | Label | None = None, max_error: float | None = None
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

        Returns
        -------
        self : object
            The model. Its ``calibration_`` has the figures, and `is_sure` marks the answers.
        """
        with self._changing("calibrate") as change:
            _calibrating.calibrate(change.model, X, y, max_error)
            change.n_images = change.model.calibration_.n_images
        return self

    def score(
        self, X: Data, y: Data | None = None, sample_weight: Data | None = None, **params: object
    ) -> float:
        """Return the accuracy on the images `X`. A label that has been renamed since follows."""
        return super().score(X, as_renamed(self, check_labels(y).tolist()), sample_weight, **params)

    def images(self) -> list[Record]:
        """Return the ``id``, ``label``, ``path``, ``date`` and ``batch`` of each learned image."""
        names = "id", "label", "path", "date", "batch"
        return [{name: getattr(row, name) for name in names} for row in capabilities_of(self).rows]

    def history(self) -> list[HistoryEntry]:
        """Return an entry for each change that stands, oldest first."""
        return list(self._started().entries)

    def undo(self) -> Self:
        """Reverse the last change, and drop its entry.

        It can be repeated, back to the last change that removed an image: the model keeps nothing
        of such an image, so that is refused. Images whose learning is undone leave the cache.
        Returns the model.
        """
        history, now = self._started(), self._plain()
        with restored_on_failure(self, self.steps):
            model, earlier = history.undone(now)
            ours, theirs = fingerprint_of(now), fingerprint_of(model)
            present, former = embedder_of(now), embedder_of(model)
            if theirs is None or (ours is not None and ours.agrees_with(theirs)):
                _give_embedder(model, present)  # which may have moved since
            elif present is not None and former is not None:
                former.cache_dir = present.cache_dir  # and so may the cache
            remember_caches(model, caches_of(now))
            self._follow(model, earlier)
        if history.entries[-1].action in ("learn", "label", "calibrate"):
            self._clear_caches(digests_in(now))
        return self

    def relabel(self, ids: Data, labels: Data) -> Self:
        """Give images, by path or id, other labels that last. Returns the model."""
        with self._changing("relabel") as change:
            change.n_images = _correcting.relabel(change.model, ids, labels)
            change.made = change.n_images > 0
        return self

    def relabel_from(
        self, file: FilePath, *, encoding: str | None = None, label_column: str | None = None
    ) -> Self:
        """As `relabel`, from the audit's CSV or a table of paths or ids and labels.

        A row of the audit's CSV whose ``suggested`` is its own ``label`` confirms that label.
        `label_column` is the header of the right labels, if that is not a usual one.
        """
        with self._changing("relabel") as change:
            path = Path(file).expanduser()
            counts = _correcting.relabel_from(change.model, path, encoding, label_column)
            change.n_images, n_confirmed = counts
            if not change.n_images:
                change.action, change.n_images = "confirm", n_confirmed
            change.made = change.n_images > 0
        return self

    def confirm(self, images: Data) -> Self:
        """Mark the labels of images, by path or id, as checked. Returns the model.

        The audit no longer lists them as suspects, nor two of them as duplicates.
        """
        with self._changing("confirm") as change:
            change.n_images = _correcting.confirm(change.model, images)
            change.made = change.n_images > 0
        return self

    def rename_classes(self, mapping: ByLabel[Label]) -> Self:
        """Rename or join classes, all at once. Later images under an old name follow."""
        with self._changing("rename") as change:
            change.n_images = _correcting.rename(change.model, mapping)
            change.made = any(old != new for old, new in mapping.items())
        return self

    def merge(self, other: IncrementalPipeline, *more: IncrementalPipeline) -> Self:
        """Add other models. A shared image counts once, and one that any forgot stays out."""
        with self._changing("merge") as change:
            ours = capabilities_of(change.model).rows
            kept = [ours, _calibrating.holdout_rows(change.model), *self._former_holdouts()]
            for model in (other, *more):
                if not isinstance(model, IncrementalPipeline):
                    raise ValueError(f"Cannot merge a {type(model).__name__} into a pipeline.")
                _correcting.merge(change.model, model)
            banned = change.model.state_.banned
            change.erased = [row for rows in kept for row in rows.having("digest", banned)]
            change.final = bool(change.erased)
            added = capabilities_of(change.model).rows.without("id", ours.column("id"))
            added = added.without("digest", filter(None, ours.column("digest")))
            if len(added):
                change.n_images = count_images(added)
        return self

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
            ``balance`` fixes that setting. ``layers`` and ``resize`` are the embedder's, so a
            change to them needs the images.

        Returns
        -------
        self : object
            The model.
        """
        with restored_on_failure(self, self.steps):
            # What set_params has asked for since the model learned is done now.
            method = method or (self.method if "method" in self._former else None)
            encoder = encoder or (self.encoder if "encoder" in self._former else None)
            if "resize" in self._former:
                params.setdefault("resize", self.resize)
            done = "method", "encoder", "resize"
            self._former = {k: v for k, v in self._former.items() if k not in done}
            with self._changing("refit") as change:
                change.model = refitted(change.model, method, encoder, params)
                change.n_images = total_of(change.model)
        return self

    def _former_holdouts(self) -> list[Store]:
        """Return the rows of those that `undo` could bring back."""
        return list(map(_calibrating.holdout_rows, self._started().models_before("calibrate")))

    @contextmanager
    def _forgetting(self) -> Iterator[Change]:
        with self._changing("forget") as change:
            able = capabilities_of(change.model)
            rows, holdout, banned = able.rows, holdout_of(able.model), change.model.state_.banned
            yield change
            same = able.rows is rows and holdout_of(able.model) is holdout
            erased_anew = any(row.digest not in banned for row in change.erased)
            change.made = not same or erased_anew or change.model.state_.banned != banned

    def forget_images(self, images: Data) -> Self:
        """Remove images for good, by path, id or folder. The files need not exist.

        `learn` passes over them from now on. They also leave the holdout and every cache that the
        model has used. A copy that skcl unpacked from Parquet is deleted when the model is saved.
        If several images were learned at one path, each call removes the latest that is left.
        """
        with self._forgetting() as change:
            change.erased = _forgetting.forget_images(change.model, images, self._former_holdouts())
        return self

    def forget_from(self, file: FilePath, *, encoding: str | None = None) -> Self:
        """As `forget_images`, from a file with a path or an id on each line, or in a column."""
        path, former = Path(file).expanduser(), self._former_holdouts()
        with self._forgetting() as change:
            change.erased = _forgetting.forget_from(change.model, path, encoding, former)
        return self

    def forget_missing(self) -> Self:
        """Remove the images whose files are gone, or in whose place `learn` has seen another.

        That goes for the holdout too. An image stays if its whole source folder is gone, since that
        may only have moved; `forget_images` takes such a folder. Where the files leave it unclear,
        as an empty mount point does, the call is refused.
        """
        with self._forgetting() as change:
            change.erased = _forgetting.forget_missing(change.model, self._former_holdouts())
        return self

    def forget_batch(self, name: str) -> Self:
        """Remove the images that were new in the batch `name`. `learn` may take them again."""
        with self._forgetting() as change:
            _forgetting.forget_batch(change.model, name)
        return self

    def forget_holdout(self) -> Self:
        """Drop the holdout and its error rate. Like any forgetting, it cannot be undone."""
        with self._forgetting() as change:
            change.erased = _forgetting.forget_holdout(change.model, self._former_holdouts())
        return self

    def forget_classes(self, labels: Data) -> Self:
        """Remove every image of `labels`, from the holdout too.

        Under fusion those labels are then predicted from their names.
        """
        former = self._former_holdouts()
        with self._forgetting() as change:
            change.erased = _forgetting.forget_classes(change.model, labels, former)
        return self

    def forget(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """As :meth:`skcl.pipeline.IncrementalPipeline.forget`."""
        with self._forgetting() as change:
            change.model.forget(X, y, sample_weight)
        return self

    @available_if(inner_has("forget_ids"))
    def forget_ids(self, ids: Data) -> Self:
        """Remove rows by id or path. Unlike after `forget_images`, `learn` may take them again."""
        with self._forgetting() as change:
            change.model.forget_ids(ids)
        return self

    def _fit(self, method: str, X: Data, y: Data | None, params: Record) -> Any:
        with restored_on_failure(self, self._steps or ()):
            self._start_afresh()
            with self._changing("learn") as change:
                y = _with_names(change.model, y)
                unasked = change.model.state_.unasked
                result = getattr(change.model, method)(X, y, **params)
                change.model.state_ = replace(change.model.state_, unasked=unasked)
        return result

    def fit(self, X: Data, y: Data | None = None, **params: object) -> Self:
        """Start again, history included, and learn the images `X` with the labels `y`."""
        self._fit("fit", X, y, params)
        return self

    @available_if(inner_has("transform"))
    def fit_transform(self, X: Data, y: Data | None = None, **params: object) -> np.ndarray:
        """As `fit`, and return DUCT's features of `X`."""
        return self._fit("fit_transform", X, y, params)

    def partial_fit(self, X: Data, y: Data, classes: Data | None = None, **params: object) -> Self:
        """Learn every one of `X`, also those that the model has. `learn` passes over those."""
        with self._changing("learn") as change:
            change.model.partial_fit(X, _with_names(change.model, y, classes), classes, **params)
        return self

    def _pass_on(self, action: str, method: str, *arguments: object) -> Self:
        with self._changing(action) as change:
            getattr(change.model, method)(*arguments)
        return self

    @available_if(inner_has("retune"))
    def retune(self) -> Self:
        """Choose the settings again, as :meth:`skcl.RAILDualCV.retune` does."""
        return self.refit()

    @available_if(inner_has("add_classes"))
    def add_classes(self, mapping: ByLabel[Data]) -> Self:
        """Grow the vocabulary by class embeddings. `learn` takes names."""
        return self._pass_on("edit", "add_classes", mapping)

    @available_if(inner_has("remove_classes"))
    def remove_classes(self, labels: Data) -> Self:
        """Take labels that have no images out of the vocabulary."""
        return self._pass_on("edit", "remove_classes", labels)

    @available_if(inner_has("rename_ids"))
    def rename_ids(self, mapping: Mapping[str, str]) -> Self:
        """Give rows that are not images other ids."""
        return self._pass_on("edit", "rename_ids", mapping)


def _give_embedder(model: IncrementalPipeline, embedder: Embedder | None) -> None:
    if embedder is not None and model[0] is embedder_of(model):
        model.steps[0] = (model.steps[0][0], embedder)
    elif embedder is not None:
        model[0].backbone = embedder


def image_classifier(model: BaseEstimator, history: History | None = None) -> ImageClassifier:
    """Return an `ImageClassifier` of the very steps of a pipeline, or of one classifier."""
    if isinstance(model, ImageClassifier):
        return model
    model = as_pipeline(model)
    able = capabilities_of(model)
    if able.method is None:
        raise ValueError(
            f"The file holds a {type(able.learner).__name__}, which is not a classifier."
        )
    new = ImageClassifier("", device=able.learner.device)
    new.keep_rows = getattr(able.learner, "keep_rows", True)
    new.cache_dir = getattr(embedder_of(model), "cache_dir", None)
    if able.backbone is not None:
        new.trainable_blocks = able.learner.trainable_blocks or "all"
    new._follow(model, history or History.of(model))
    new._take(model, new._history)
    return new


def as_loaded(model: ImageClassifier, loaded: BaseEstimator) -> BaseEstimator:
    """Return `model` as the kind of object that `image_classifier` made it from."""
    return model._plain() if isinstance(loaded, IncrementalPipeline) else model[-1]


def working_copy(model: ImageClassifier, **settings: object) -> ImageClassifier:
    """Return a model that shares what `model` has learned, and is changed on its own.

    `settings` are for its embedder.
    """
    plain, history = pipeline_and_history(model)
    new = copy_of(plain)
    if (embedder := embedder_of(new)) is not None:
        _give_embedder(new, copy.copy(embedder).set_params(**settings))
    return image_classifier(new, history)


def pipeline_and_history(model: ImageClassifier) -> tuple[IncrementalPipeline, History]:
    """Return what `image_classifier` takes."""
    history = model._started()
    return model._plain(), history
