"""What each kind of change says of itself. The commands print these."""

import reprlib
from dataclasses import dataclass

from skcl._core import Label, Record


class _Report:
    def __repr__(self) -> str:
        """Show the fields that have something to say, and the start of a long list."""
        fields = [f"{name}={reprlib.repr(value)}" for name, value in vars(self).items() if value]
        return f"{type(self).__name__}({', '.join(fields)})"


@dataclass(frozen=True, kw_only=True, repr=False)
class LearnReport(_Report):
    """What `ImageClassifier.learn` did. An image is given by its path, or else by its digest.

    Attributes
    ----------
    n_new, n_known, n_held_out : int
        How many images it learned, had learned already, and left out as marked val or test.
    new_classes, new_names : list of labels
        Those that got their first images, and those that are new and have only a name.
    moved : list of (image, label, label)
        The images that the source now has under another label: from the first to the second.
    corrected : list of images
        Those that keep the label that they were given, whatever the source says.
    forgotten : list of images
        Those that it left out, because they had been forgotten.
    disputed : list of lists of (image, label)
        For each image that has two labels, where it has each. A new one is not learned, and a
        learned one keeps its label. To settle it, remove the wrong copy or row, and learn again.
    in_holdout : list of images
        Those that it left out, because the model is calibrated on them.
    renamed : dict of label to label
        The source's labels that stand for a class that has since been renamed.
    n_regrouped : int
        How many of the images that it had learned are now in another group.
    removed_adapted_part : bool
        Whether the encoder's adapted part is gone, because nearly all groups had trained it.
    n_scored, n_right : int
        How many of the new images it predicted before learning them, and how many rightly. Those
        are the ones whose class it knew and whose group it did not, up to 10,000. With tags, an
        image is right if every tag is that the model had learned.
    unlearned_tags : list of labels
        The tags that have not been seen both present and absent, and so are never given.
    unknown_tags : dict of label to int
        For how many of the source's learned images each tag is unknown, if for any.
    """

    n_new: int
    n_known: int
    n_held_out: int
    new_classes: list[Label]
    new_names: list[Label]
    moved: list[tuple[str, Label, Label]]
    corrected: list[str]
    forgotten: list[str]
    disputed: list[list[tuple[str, Label]]]
    in_holdout: list[str]
    renamed: dict[Label, Label]
    n_regrouped: int
    removed_adapted_part: bool
    n_scored: int
    n_right: int
    unlearned_tags: list[Label]
    unknown_tags: dict[Label, int]

    @property
    def accuracy_before(self) -> float | None:
        """The share of the scored images that were right, if there were any."""
        return self.n_right / self.n_scored if self.n_scored else None


class BatchRefused(ValueError):
    """`ImageClassifier.learn` has learned nothing, as the model disagrees with too many labels.

    Attributes
    ----------
    n_right, n_scored : int
        As in `LearnReport`.
    """

    def __init__(self, n_right: int, n_scored: int, minimum: float) -> None:
        super().__init__(n_right, n_scored, minimum)
        self.n_right, self.n_scored, self._minimum = n_right, n_scored, minimum

    def __str__(self) -> str:
        return (
            f"The model agrees with {self.n_right} of {self.n_scored} new labels, which is below "
            f"the minimum of {self._minimum:g}. Nothing is learned. The labels may be wrong, or "
            "the images of a new kind."
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class RelabelReport(_Report):
    """What `relabel`, `relabel_from` or `confirm` did.

    Attributes
    ----------
    relabelled : list of dicts
        The ``id``, ``label``, ``path`` and ``new_label`` of each row that has another label.
    confirmed : list of str
        The ids of the rows whose labels are now marked as checked.
    n_relabelled, n_confirmed : int
        How many images those rows are of.
    """

    relabelled: list[Record]
    confirmed: list[str]
    n_relabelled: int
    n_confirmed: int


@dataclass(frozen=True, kw_only=True, repr=False)
class ForgetReport(_Report):
    """What one of the ``forget`` methods did.

    Attributes
    ----------
    forgotten : list of dicts
        The ``id``, ``label`` and ``path`` of each learned row that is gone.
    n_images, from_holdout : int
        How many learned images are gone, and how many of the holdout.
    not_in_model : int
        How many other images were cleared from the caches, or from the steps for `undo`.
    earlier_images_at : list of str
        The paths at which an earlier image was learned too, and remains.
    spared : int
        How many images `forget_missing` kept, although their files are gone.
    notes : list of str
        Why it kept them.
    removed_adapted_part : bool
        Whether the encoder's adapted part is gone too: one of the images trained it, or too few
        are left that did not.
    """

    forgotten: list[Record]
    n_images: int
    from_holdout: int
    not_in_model: int
    earlier_images_at: list[str]
    spared: int = 0
    notes: list[str]
    removed_adapted_part: bool


@dataclass(frozen=True, kw_only=True, repr=False)
class RenameReport(_Report):
    """What `rename_classes` did.

    Attributes
    ----------
    n_images : int
        How many images had one of the old labels.
    joined : list of labels
        The classes that were there already, and that others have joined.
    """

    n_images: int
    joined: list[Label]


@dataclass(frozen=True, kw_only=True, repr=False)
class MergeReport(_Report):
    """What `merge` did.

    Attributes
    ----------
    added, shared, left_out : int
        How many images it added, had already, and left out because a model had forgotten them.
    new_classes : list of labels
        Those that only the other models had.
    removed_adapted_part : bool
        Whether an adapted part was dropped: the models did not all have the same one, or one had
        forgotten an image that trained it.
    """

    added: int
    shared: int
    left_out: int
    new_classes: list[Label]
    removed_adapted_part: bool


@dataclass(frozen=True, kw_only=True)
class RefitReport:
    """What `refit` did.

    Attributes
    ----------
    before, after : dict
        The method, the encoder and the settings that were in use, and those that now are.
    """

    before: Record
    after: Record


@dataclass(frozen=True, kw_only=True)
class AdaptReport:
    """What `adapt` did.

    Attributes
    ----------
    kept : bool
        Whether the model has a new adapted part. If not, it is unchanged.
    reason : str or None
        Why not.
    n_trained : int
        How many images trained the part. It is 0 if training could not have shown a gain.
    n_checked : int
        How many other learned images it was checked on, each left out with its group.
    n_right_before : int
        How many of those the model had right as it stood.
    n_right_after : int or None
        The same with the new part, if one was trained.
    """

    kept: bool
    reason: str | None
    n_trained: int
    n_checked: int
    n_right_before: int
    n_right_after: int | None

    @property
    def accuracy_before(self) -> float | None:
        """The share of the checked images that were right, if there are any."""
        return self.n_right_before / self.n_checked if self.n_checked else None

    @property
    def accuracy_after(self) -> float | None:
        """The same with the new part, if one was trained."""
        return None if self.n_right_after is None else self.n_right_after / self.n_checked
