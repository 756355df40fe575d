"""Changes that a page asks for. Each says what the page showed, and is refused if that is past."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException
from pydantic import BaseModel

from skcl._core import Label, Record, TagSet
from skcl.classifier import (
    ImageClassifier,
    as_labels,
    classes_in,
    classes_of,
    has_tags,
    rows_of,
    settle_label,
)
from skcl.server._responses import JSON
from skcl.server._served import ServedModel, Version
from skcl.server._undoing import effects_of_undo

Text = Annotated[str, Body(embed=True)]
Texts = Annotated[list[str], Body(embed=True)]
Flag = Annotated[bool, Body(embed=True)]

_RELOAD = "The model has changed since this page was shown. Reload it."


class Shown(BaseModel):
    id: str
    label: str


Images = Annotated[list[Shown], Body(embed=True)]


def class_called(model: ImageClassifier, name: str, may_be_new: bool) -> Label:
    """Return the class for a name. It makes one only if the person knew that it would."""
    for label in classes_of(model):
        if str(label) == name:
            return label
    kinds = {unicodedata.category(character) for character in name.strip()}
    if kinds <= {"Cf", "Zs"} or kinds & {"Cc", "Cs"}:
        raise ValueError(f"A label must be visible text on one line; got {name!r}.")
    [label] = as_labels(classes_of(model), [name.strip()])
    if label not in classes_of(model) and not may_be_new:
        raise HTTPException(409, f"There is no class {name!r}. {_RELOAD}")
    return label


def label_called(
    model: ImageClassifier, text: str, may_be_new: bool, tags_shown: Collection[str] | None = None
) -> Label:
    """As `class_called`, or for a model of tags of each that `text` names.

    Nobody has looked for a tag that came after a page had shown its `tags_shown`.
    """
    if not has_tags(model):
        return class_called(model, text, may_be_new)
    tags = TagSet.of(text)
    tags = tags.renamed({name: class_called(model, name, may_be_new) for name in tags.names})
    unseen = () if tags_shown is None else set(map(str, classes_of(model))).difference(tags_shown)
    return str(tags.with_unknown(unseen))


def _ids_of(model: ImageClassifier, images: list[Shown]) -> list[str]:
    """Return ids that the model has, so that none is ever taken for a path."""
    ids = [image.id for image in images]
    labels = {row.id: str(row.label) for row in rows_of(model).having("id", ids)}
    if any(labels.get(image.id) != image.label for image in images):
        raise HTTPException(409, f"That image is gone, or has another label. {_RELOAD}")
    return ids


def class_states(version: Version) -> list[Record]:
    """Return each class's label and count, and a stamp that changes when its images do."""
    rows = rows_of(version.model)
    ids: dict[Label, list[str]] = defaultdict(list)
    for label, row_id in zip(rows.column("label"), rows.column("id"), strict=True):
        for name in classes_in(version.model, label):
            ids[str(name)].append(row_id)
    states = []
    for entry in version.summary["classes"]:
        label = entry["label"]
        count = round(entry["count"])
        stamp = hashlib.sha256(ascii([count, sorted(ids[str(label)])]).encode()).hexdigest()[:16]
        states.append({"label": label, "count": count, "stamp": stamp})
    return states


def _forget_one(model: ImageClassifier, row_id: str) -> None:
    """The first copy's id is also the digest of all, and `forget_images` would take them all."""
    rows = rows_of(model)
    [row] = rows.having("id", [row_id])
    if row.digest is not None and len(rows.having("digest", [row.digest])) > 1:
        model.forget_ids([row_id])
    else:
        model.forget_images([row_id])


def _require_version(version: Version, name: str) -> None:
    if version.name != name:
        raise HTTPException(409, _RELOAD)


def editing_routes(served: ServedModel) -> APIRouter:
    routes = APIRouter()

    def gone(images: list[Shown]) -> Record:
        """A relabelled image goes too, if it was a copy of one that has that label."""
        rows = rows_of(served.current.model)
        return {"gone": [image.id for image in images if not rows.has("id", image.id)]}

    @routes.post("/relabel")
    def relabel(images: Images, label: Text, may_be_new: Flag) -> Record:
        with served.changing() as model:
            ids, new_label = _ids_of(model, images), label_called(model, label, may_be_new)
            for image in ids:
                settle_label(model, image, new_label)
        return gone(images) | ({"tags": new_label} if has_tags(model) else {})

    @routes.post("/confirm")
    def confirm(images: Images) -> Record:
        with served.changing() as model:
            model.confirm(_ids_of(model, images))
        return gone(images)

    @routes.post("/forget")
    def forget(images: Images) -> Record:
        with served.changing() as model:
            for image in _ids_of(model, images):
                _forget_one(model, image)
        return gone(images)

    @routes.post("/rename")
    def rename(old: Text, new: Text, merge: Flag, stamps: Texts) -> JSON:
        """Unless the classes have the `stamps` that were shown, return what they are now."""
        with served.changing() as model:
            label = class_called(model, new, may_be_new=not merge)
            if label in classes_of(model) and not merge:
                raise HTTPException(409, f"There is a class {new!r} already. {_RELOAD}")
            former = class_called(model, old, may_be_new=False)
            states = {state["label"]: state for state in class_states(served.current)}
            concerned = [states[former], states[label]] if merge else [states[former]]
            if [state["stamp"] for state in concerned] != stamps:
                return JSON({"changed": concerned})
            model.rename_classes({former: label})
        return JSON({"changed": None})

    @routes.get("/undo/effects")
    def undo_effects(version: str) -> JSON:
        current = served.current
        _require_version(current, version)
        return JSON(current.result_of(effects_of_undo))

    @routes.post("/undo")
    def undo(version: Text) -> None:
        with served.changing() as model:
            _require_version(served.current, version)
            model.undo()

    return routes
