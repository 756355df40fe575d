"""Changes that a page asks for. Each says what the page showed, and is refused if that is past."""

import unicodedata
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException
from pydantic import BaseModel

from skcl._core import Label, Record
from skcl.classifier import ImageClassifier, as_labels, classes_of, settle_label
from skcl.pipeline import capabilities_of
from skcl.server._served import ServedModel

Text = Annotated[str, Body(embed=True)]
Flag = Annotated[bool, Body(embed=True)]

_RELOAD = "The model has changed since this page was shown. Reload it."


class Shown(BaseModel):
    id: str
    label: str


Images = Annotated[list[Shown], Body(embed=True)]


def label_called(model: ImageClassifier, name: str, may_be_new: bool) -> Label:
    """Return the label for a name. It makes a class only if the person knew that it would."""
    if (label := {str(label): label for label in classes_of(model)}.get(name)) is not None:
        return label
    kinds = {unicodedata.category(character) for character in name.strip()}
    if kinds <= {"Cf", "Zs"} or kinds & {"Cc", "Cs"}:
        raise ValueError(f"A label must be visible text on one line; got {name!r}.")
    [label] = as_labels(model, [name.strip()])
    if label not in classes_of(model) and not may_be_new:
        raise HTTPException(409, f"There is no class {name!r}. {_RELOAD}")
    return label


def _ids_of(model: ImageClassifier, images: list[Shown]) -> list[str]:
    """Return ids that the model has, so that none is ever taken for a path."""
    ids = [image.id for image in images]
    labels = {row.id: str(row.label) for row in capabilities_of(model).rows.having("id", ids)}
    if any(labels.get(image.id) != image.label for image in images):
        raise HTTPException(409, f"That image is gone, or has another label. {_RELOAD}")
    return ids


def editing_routes(served: ServedModel) -> APIRouter:
    routes = APIRouter()

    def gone(images: list[Shown]) -> Record:
        """A relabelled image goes too, if it was a copy of one that has that label."""
        rows = capabilities_of(served.current.model).rows
        return {"gone": [image.id for image in images if not rows.has("id", image.id)]}

    @routes.post("/relabel")
    def relabel(images: Images, label: Text, may_be_new: Flag) -> Record:
        with served.changing() as model:
            for image in _ids_of(model, images):
                settle_label(model, image, label_called(model, label, may_be_new))
        return gone(images)

    @routes.post("/confirm")
    def confirm(images: Images) -> Record:
        with served.changing() as model:
            model.confirm(_ids_of(model, images))
        return gone(images)

    @routes.post("/forget")
    def forget(images: Images) -> Record:
        with served.changing() as model:
            model.forget_images(_ids_of(model, images))
        return gone(images)

    @routes.post("/rename")
    def rename(old: Text, new: Text, merge: Flag) -> None:
        with served.changing() as model:
            label = label_called(model, new, may_be_new=not merge)
            if label in classes_of(model) and not merge:
                raise HTTPException(409, f"There is a class {new!r} already. {_RELOAD}")
            model.rename_classes({label_called(model, old, may_be_new=False): label})

    @routes.post("/undo")
    def undo(version: Text) -> None:
        with served.changing() as model:
            if served.current.name != version:
                raise HTTPException(409, _RELOAD)
            model.undo()

    return routes
