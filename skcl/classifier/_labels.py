"""From names that were typed, or read from folders and files, to a model's labels."""

import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from sklearn.base import BaseEstimator

from skcl._core import Label
from skcl.datasets import LIST_FILES, ImageSet, plain_name, without_point
from skcl.pipeline import IncrementalPipeline, capabilities_of, classifier_of

_PAIRS_SHOWN = 10
_LONGEST_TYPED = 100  # the slips of a label take the square of its length


def classes_of(model: BaseEstimator) -> list[Label]:
    classes = getattr(classifier_of(model), "classes_", None)
    return [] if classes is None else classes.tolist()


def can_answer(model: BaseEstimator) -> bool:
    """Say whether the model has a class with images, or under fusion with a name."""
    able = capabilities_of(model)
    return bool(classes_of(model) and (able.fused or able.model.class_count_.any()))


def renames_of(model: BaseEstimator) -> dict[Label, Label]:
    """Return today's label for each former one, unless a class has that name again."""
    if not isinstance(model, IncrementalPipeline) or not model.state_.renames:
        return {}
    known = set(classes_of(model))
    return {old: now for old, now in model.state_.renames.items() if old not in known}


def as_renamed(model: BaseEstimator, labels: Iterable[Label]) -> list[Label]:
    """Return what `labels` stand for today. A former number may have been read as text."""
    renames = {str(old): now for old, now in renames_of(model).items()}
    return [renames.get(str(label), label) for label in labels]


def as_labels(model: BaseEstimator, names: Sequence[str]) -> list[Label]:
    """Return the model's labels for names typed or read as text. New ones take their type."""
    labels = classes_of(model)
    known = {plain_name(str(label)): label for label in labels}
    if labels and not isinstance(labels[0], str):
        new = [name for name in dict.fromkeys(names) if name not in known]
        if text := [name for name in new if not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name)]:
            raise ValueError(
                f"The model's labels are numbers, and {text[0]!r} is not a plain integer. "
                "Use numbers, or give the model names with rename_classes."
            )
        known |= {name: int(name) for name in new}
    return [known.get(plain_name(name), plain_name(name)) for name in names]


def labels_from_file(model: BaseEstimator, names: Sequence[str]) -> list[Label]:
    """As `as_labels`, with "1" and "1.0" as one class, under the spelling that came first."""
    known = list(map(str, classes_of(model)))
    first = {without_point(name): name for name in reversed([*known, *names])}
    spellings = {name: first[without_point(name)] for name in set(names).difference(known)}
    return as_labels(model, [spellings.get(name, name) for name in names])


def labels_for(model: BaseEstimator, images: ImageSet) -> list[Label]:
    """As `labels_from_file`. A class with a name and a number keeps the one that the model has."""
    names, known = images.labels.tolist(), set(map(str, classes_of(model)))
    others = [images.class_numbers.get(name) for name in names]
    if LIST_FILES in images.kind:
        folders = (plain_name(Path(path).parent.name) for path in images.paths)
        others = [v if v in known else folder for v, folder in zip(others, folders, strict=True)]
    pairs = zip(names, others, strict=True)
    names = [other if other in known and name not in known else name for name, other in pairs]
    if not all(isinstance(label, str) for label in classes_of(model)):  # it can take no names
        names = [images.class_numbers.get(name, name) for name in names]
    return labels_from_file(model, names)


def _bare(label: str) -> str:
    """Take away case and spacing, but not the sign of a number."""
    return re.sub(r"[\s_]|(?<!^)-|-(?!\d)", "", label).casefold() or label


def _slips(label: str) -> list[str]:
    """Return a label without case and spacing, and that without each of its letters in turn."""
    bare = _bare(label)
    if not 2 < len(bare) <= _LONGEST_TYPED:
        return [bare]
    return [bare, *(bare[:i] + bare[i + 1 :] for i, letter in enumerate(bare) if letter.isalpha())]


def warn_of_look_alikes(classes: Iterable[Label], labels: Iterable[Label]) -> None:
    """Point out new `labels` that differ from one of `classes` by case, spacing or a letter."""
    known, pairs = dict.fromkeys(classes), []
    if not (new := [v for v in dict.fromkeys(labels) if isinstance(v, str) and v not in known]):
        return
    spellings = {slip: v for v in known if isinstance(v, str) for slip in _slips(v)}
    others: dict[str, str] = {}  # two new labels are often a letter apart, and meant to be
    for label in new:
        near = next((spellings[slip] for slip in _slips(label) if slip in spellings), None)
        if (near := near or others.setdefault(_bare(label), label)) != label:
            pairs.append(f"{label!r} looks like {near!r}")
    if pairs:
        more = f", and {len(pairs) - _PAIRS_SHOWN} more" if len(pairs) > _PAIRS_SHOWN else ""
        warnings.warn(
            f"The new label {'; '.join(pairs[:_PAIRS_SHOWN])}{more}. If that is a slip, undo this "
            "or rename the class.",
            stacklevel=2,
        )
