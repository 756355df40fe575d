"""All that an `ImageClassifier` is, as one immutable value."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from skcl._core import Data, Label, Reader, Record, TagSet, Writer, learned_labels
from skcl._holdout import Holdout, give_holdout, has_tags, holdout_of
from skcl._images import as_pictures
from skcl._similarity import Patches
from skcl._store import NO_ROWS, Head, Store
from skcl.classifier._history import History
from skcl.duct import DUCTClassifier, backbone_fingerprint
from skcl.embedding import (
    Adaptation,
    Embedder,
    Fingerprint,
    Prompts,
    for_answers,
    giving_patches,
    note_for_models,
    with_adaptation,
)
from skcl.pipeline import (
    IncrementalPipeline,
    completed_fingerprint,
    require_same_encoder,
    same_transformers,
    steps_of,
    tell_parts,
    transformed,
)
from skcl.rail import RAILFusion, adapter_of, has_learned, regroup
from skcl.runtime import absolute_folder, keeping_out


@dataclass(frozen=True, eq=False)
class ModelState:
    """A change never alters a state or its head. It updates a `head_copy` for a new state.

    The table of images is the head's store of rows, so that a row and its image cannot come apart.
    """

    encoder: Embedder | None  # None if the model takes features
    head: Any  # a `Head`, unless this only describes another package's estimator
    transformers: tuple[BaseEstimator, ...] = ()  # between the two, in a user's own pipeline
    fingerprint: Fingerprint | None = None  # of the encoder, once the model depends on that
    prompts: Prompts = field(default_factory=Prompts)
    unasked: frozenset[Label] = frozenset()  # in the vocabulary only because images had them
    renames: Mapping[Label, Label] = field(default_factory=dict)  # what a former label is now
    forgotten: frozenset[str] = frozenset()  # digests, which `learn` passes over
    former_caches: frozenset[str] = frozenset()
    patches: Patches = field(default_factory=Patches)  # if it began with good parts alone
    history: History = field(default_factory=History)

    @classmethod
    def of(cls, model: BaseEstimator) -> Self:
        """Describe a pipeline or a bare estimator. The state has the very same steps."""
        *transformers, head = steps_of(model)
        encoder = getattr(head, "backbone", head)
        if transformers and isinstance(transformers[0], Embedder):
            encoder = transformers.pop(0)
        state = cls(encoder if isinstance(encoder, Embedder) else None, head, tuple(transformers))
        if not isinstance(model, IncrementalPipeline):
            return state
        fingerprint = next(iter(model.state_.encoders or ()), None)
        return replace(state, fingerprint=fingerprint, renames=model.state_.renames)

    @property
    def steps(self) -> list[BaseEstimator]:
        """The estimators of a pipeline that would give the same answers."""
        front = [] if self.encoder is None or self.fine_tunes else [self.encoder]
        return [*front, *self.transformers, self.head]

    @property
    def fine_tunes(self) -> bool:
        """Whether the head takes images, and runs them through the encoder itself."""
        return isinstance(self.head, DUCTClassifier) and self.head.backbone is not None

    @property
    def adaptation(self) -> Adaptation | None:
        """The adapted part of the encoder, which gives the last columns of the features."""
        return None if self.encoder is None else self.encoder.adaptation_

    @property
    def precision(self) -> str | None:
        return None if self.encoder is None else self.encoder.precision

    @property
    def trained_on(self) -> frozenset[str]:
        """The digests of the images that trained the adapted part."""
        return frozenset() if self.adaptation is None else self.adaptation.provenance.trained_on

    @property
    def has_vocabulary(self) -> bool:
        """Whether the head also predicts classes from their names."""
        return isinstance(self.head, RAILFusion)

    @property
    def has_tags(self) -> bool:
        """Whether its classes are tags, and so each row's label is a set of those."""
        return has_tags(self.head)

    def classes_in(self, label: Label) -> list[Label]:
        """Return the classes that a row with `label` has."""
        return [*sorted(TagSet.of(label).present)] if self.has_tags else [label]

    def labels_with(self, classes: Iterable[Label]) -> list[Label]:
        """Return the labels of the rows that have any of `classes`."""
        if not self.has_tags:
            return list(classes)
        names, labels = set(map(str, classes)), set(self.rows.column("label"))
        return [label for label in labels if not names.isdisjoint(self.classes_in(label))]

    @property
    def classes(self) -> list[Label]:
        classes = getattr(self.head, "classes_", None)
        return [] if classes is None else classes.tolist()

    @property
    def learned_classes(self) -> list[Label]:
        """Those that have images."""
        return learned_labels(self.head).tolist()

    @property
    def can_answer(self) -> bool:
        """Whether there is a class with images, or under fusion with a name."""
        if self.has_tags:
            return bool(self.classes) and len(self.rows) > 0
        return bool(self.classes and (self.has_vocabulary or self.head.class_count_.any()))

    def require_classes(self) -> None:
        if not self.can_answer:
            raise NotFittedError("The model has no classes yet. Learn some images or names first.")

    @property
    def rows(self) -> Store:
        return self.head.learned_rows() if isinstance(self.head, Head) else NO_ROWS

    @property
    def holdout(self) -> Holdout | None:
        return holdout_of(self.head)

    @property
    def holdout_rows(self) -> Store:
        return NO_ROWS if self.holdout is None else self.holdout.rows

    @property
    def digests(self) -> set[str]:
        """The images that are learned or in the holdout."""
        return set(filter(None, self.rows.column("digest") + self.holdout_rows.column("digest")))

    @property
    def caches(self) -> frozenset[str]:
        """Each folder that may have embeddings of the model's images."""
        present = None if self.encoder is None else absolute_folder(self.encoder.cache_dir)
        if not isinstance(present, str | os.PathLike):
            return self.former_caches
        return self.former_caches | {os.fspath(present)}

    @property
    def known_encoder(self) -> Fingerprint | None:
        """What the model knows of its encoder without loading that."""
        return self.fingerprint or backbone_fingerprint(self.head)

    def n_images(self, labels: Sequence[Label] | None = None) -> int:
        """Count the learned images, or those of `labels`. Rows that are not listed go by weight."""
        rows = self.rows if labels is None else self.rows.only("label", self.labels_with(labels))
        digests = rows.column("digest")
        n_listed = len(set(digests) - {None}) + digests.count(None)
        return n_listed + self.n_unlisted(labels)

    def n_unlisted(self, labels: Sequence[Label] | None = None) -> int:
        """Count, by their weight, the rows that the head has learned and does not list."""
        if self.head.keeps_rows() or not self.classes:
            return 0
        counts = dict(zip(self.classes, self.head.class_count_.tolist(), strict=True))
        labels = self.classes if labels is None else labels
        listed = sum(row.weight for row in self.rows.having("label", labels))
        return max(0, round(sum(counts.get(label, 0) for label in labels) - listed))

    def require_same_encoder(self) -> None:
        if self.fingerprint is not None and self.encoder is not None:
            require_same_encoder(self.fingerprint, self.encoder)

    def features(self, images: Data, with_patches: bool = False, to_answer: bool = False) -> Any:
        """Return what the head takes for `images`, (n_images, n_features), and then any patches.

        Unless they are only `to_answer` with, they are rounded as the learned ones are.
        """
        if self.encoder is None or self.fine_tunes:
            return transformed(self.transformers, images)
        self.require_same_encoder()
        pictures = as_pictures(images)
        embedder = giving_patches(self.encoder) if with_patches else self.encoder
        if to_answer:
            embedder = for_answers(embedder, len(pictures))
        with keeping_out(embedder.cache_dir, self.forgotten, pictures):
            embeddings = embedder.transform(pictures)
        if self.fingerprint is not None:
            note_for_models(embedder, self.fingerprint.identity)
        return transformed(self.transformers, embeddings)

    def adapted_like(self, other: "ModelState") -> bool:
        """Say whether two models have the same adapted part, or neither has one."""
        ours, theirs = self.adaptation, other.adaptation
        return (ours and ours.provenance.name) == (theirs and theirs.provenance.name)

    def computes_like(self, other: "ModelState") -> bool:
        """Say whether two heads are given the same features."""
        if not self.adapted_like(other):
            return False
        ours, theirs = self.tied_to_encoder().fingerprint, other.tied_to_encoder().fingerprint
        if ours is None or theirs is None:
            same_encoder = ours is theirs
        else:
            same_encoder = ours.agrees_with(theirs)
        return same_encoder and same_transformers(self.transformers, other.transformers)

    def head_copy(self) -> Any:
        return copy.copy(self.head)

    def with_head(self, head: Head) -> Self:
        return replace(self, head=head)

    def with_cells(self, changes: Mapping[str, Mapping[str, object]]) -> Self:
        """Give the rows with some ids other values in columns that the head does not learn from."""
        if not changes:
            return self
        return self.with_head(self.head_copy().describe_rows(self.rows.updated(changes)))

    def with_groups(self, group_of_id: Mapping[str, str]) -> Self:
        if not group_of_id:
            return self
        head = self.head_copy()
        regroup(head, group_of_id)
        return self.with_head(head)

    def with_holdout(self, holdout: Holdout | None) -> Self:
        head = self.head_copy()
        give_holdout(head, holdout)
        return self.with_head(head)

    def with_encoder(self, encoder: Embedder) -> Self:
        """Take another embedder of the same features."""
        head = self.head_copy().set_params(backbone=encoder) if self.fine_tunes else self.head
        return replace(self, encoder=encoder, head=head, former_caches=self.caches)

    def with_adaptation(self, adaptation: Adaptation | None) -> Self:
        """Change the encoder alone. The head is still that of the former features."""
        if self.encoder is None or adaptation is self.adaptation:
            return self
        return replace(self, encoder=with_adaptation(self.encoder, adaptation))

    def with_settings(self, **settings: object) -> Self:
        """Run on a copy of the encoder that has other `settings`."""
        if self.encoder is None:
            return self
        return self.with_encoder(copy.copy(self.encoder).set_params(**settings))

    def on_device(self, device: str) -> Self:
        head = self.head_copy()
        adapter_of(head).device = device
        return self.with_head(head).with_settings(device=device)

    def with_caches(self, folders: Iterable[str]) -> Self:
        return replace(self, former_caches=self.caches.union(folders))

    def tied_to_encoder(self) -> Self:
        """Record the encoder, as the model is about to depend on it."""
        if self.encoder is None or self.fine_tunes:
            return self
        head = self.head
        if not has_learned(head):
            head = self.head_copy()
            tell_parts([self.encoder, *self.transformers], head)
        fingerprint = completed_fingerprint(self.fingerprint, self.encoder)
        return replace(self, head=head, fingerprint=fingerprint)

    def to_record(self, out: Writer) -> Record:
        return {
            "steps": [out.estimator(step) for step in self.with_adaptation(None).steps],
            "adaptation": self.adaptation and self.adaptation.to_record(out),
            "encoder": None if self.fingerprint is None else self.fingerprint.to_record(out),
            "prompts": self.prompts.to_record(out),
            "unasked": out.table(sorted(self.unasked, key=repr)),
            "renames": out.table(list(self.renames.items())),
            "forgotten": out.table(sorted(self.forgotten)),
            "patches": self.patches.to_record(out),
            "caches": sorted(self.caches),
        }

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> Self:
        """Read a state without its history."""
        steps = [("", file.estimator(step)) for step in record["steps"]]
        known, prompts = record["encoder"], record["prompts"]
        adaptation = record["adaptation"] and Adaptation.from_record(record["adaptation"], file)
        return replace(
            cls.of(IncrementalPipeline(steps)).with_adaptation(adaptation),
            fingerprint=None if known is None else Fingerprint.from_record(known, file),
            prompts=Prompts.from_record(prompts, file),
            unasked=frozenset(file.table(record["unasked"])),
            renames=dict(file.table(record["renames"])),
            forgotten=frozenset(file.table(record["forgotten"])),
            patches=Patches.from_record(record["patches"], file),
            former_caches=frozenset(map(os.fspath, record["caches"])),
        )
