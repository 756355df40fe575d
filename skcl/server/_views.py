"""The pages for people, and their pictures. Nothing here changes the model."""

import threading
from collections import defaultdict
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from PIL import Image

from skcl._core import Label, Record
from skcl._images import thumbnail, with_heat
from skcl._pages import as_jpeg, render
from skcl._store import Row
from skcl.classifier import (
    ImageClassifier,
    classes_in,
    classes_of,
    figures_on_new_images,
    has_tags,
    head_of,
    how_left_out,
    labels_with,
    reading_of,
    rows_of,
    with_answers_joined,
)
from skcl.inspection import audit, heat_maps, leave_one_out
from skcl.rail import corrects_rows
from skcl.server._editing import class_states
from skcl.server._labelling import Labelling
from skcl.server._served import ServedModel, Version

_SMALL, _LARGE = 256, 1280  # the sides of pictures
_OF_EACH_CLASS, _ON_A_PAGE = 6, 200


def _image(row: Row) -> Record:
    return {"id": row.id, "label": row.label, "path": None if row.replaced else row.path}


def _place_of(row: Row) -> str:
    """Return a key by which to page. No change to other images moves it, as it would a count."""
    return f"{row.date or ''} {row.id}"


def _findings(model: ImageClassifier) -> Record:
    if not len(rows_of(model)) and corrects_rows(head_of(model)):
        return {"nothing": "There is nothing to review until the model has learned some images."}
    try:
        return audit(model).to_dict()
    except ValueError as error:
        return {"nothing": str(error)}


def _classes(model: ImageClassifier) -> Record:
    figures = figures_on_new_images(model)
    pictures: dict[Label, list[Record]] = defaultdict(list)
    for row in rows_of(model):
        for name in map(str, classes_in(model, row.label)):
            if len(pictures[name]) < _OF_EACH_CLASS:
                pictures[name].append(_image(row))
    try:
        left_out = leave_one_out(model).to_dict()
    except ValueError as error:
        return {"pictures": pictures, "scores": {}, "figures": figures, "unscored": str(error)}
    scores = {entry["label"]: entry for entry in left_out["classes"]}
    left_out["measured_on"] = how_left_out(model)
    return {"pictures": pictures, "scores": scores, "figures": [left_out, *figures]}


def view_routes(served: ServedModel, labelling: Labelling | None, editable: bool) -> APIRouter:
    routes, one_map_at_a_time = APIRouter(), threading.Lock()

    def page(template: str, title: str, version: Version, **values: object) -> HTMLResponse:
        rows = rows_of(version.model)

        def url_of(image: Record) -> str | None:
            digest = rows.having("id", [image["id"]])[0].digest
            return f"/images/{digest}" if digest and image["path"] else None

        stale = f"The file cannot be used, so this is the last good model. {served.problem}"
        common = {
            "title": title,
            "model_name": served.path.name,
            "version": version.name,
            "labels": classes_of(version.model),
            "has_tags": has_tags(version.model),
            "editable": editable,
            "trained": {row.id for row in rows.having("trained_encoder", [True])},
            "warnings": [] if served.problem is None else [stale],
        }
        return HTMLResponse(render(f"server/{template}", url_of, **common | values))

    @routes.get("/")
    def home() -> Response:
        return RedirectResponse("/classes" if labelling is None else "/label")

    @routes.get("/label")
    def label() -> Response:
        # Its script follows the file's problem.
        return page("label", "Label", served.current, labelling=labelling, warnings=[])

    @routes.get("/label/state")
    def label_state(tab: str) -> Response:
        if labelling is None:
            raise HTTPException(404, "The server has no inbox.")
        return labelling.state(tab)

    @routes.get("/review")
    def review() -> Response:
        version = served.current
        return page("review", "Review", version, **version.result_of(_findings))

    @routes.get("/classes")
    def classes() -> Response:
        version = served.current
        facts = version.result_of(_classes) | {"classes": class_states(version)}
        return page("classes", "Classes", version, **facts)

    @routes.get("/class")
    def one_class(label: str, before: str | None = None) -> Response:
        version = served.current
        own = [known for known in classes_of(version.model) if str(known) == label]
        rows = rows_of(version.model).having("label", labels_with(version.model, own))
        to_come = sorted(p for p in map(_place_of, rows) if before is None or p < before)
        places = set(to_come[-_ON_A_PAGE:])
        images = [_image(row) for row in reversed(rows) if _place_of(row) in places]
        more = None
        if len(to_come) > _ON_A_PAGE:
            more = f"/class?{urlencode({'label': label, 'before': min(places)})}"
        return page("class", label, version, images=images, count=len(rows), more=more)

    @routes.get("/history")
    def history() -> Response:
        version = served.current
        entries = version.model.history()
        last = entries[-1] if entries else None
        return page("history", "History", version, entries=with_answers_joined(entries), last=last)

    def picture_of(digest: str, model: ImageClassifier, large: bool) -> tuple[str, Image.Image]:
        """Return the first file that still has an image, and a picture of that."""
        rows = rows_of(model).having("digest", [digest])
        in_inbox = None if labelling is None else labelling.inbox.path_of(digest)
        for path in filter(None, (in_inbox, *(row.path for row in rows))):
            picture = thumbnail(path, _LARGE if large else _SMALL, reading_of(model), digest)
            if picture is not None:
                return path, picture
        raise HTTPException(404, "No image has that id, or its file is gone or replaced.")

    @routes.get("/images/{digest}")
    def image(digest: str, large: bool = False) -> Response:
        _, picture = picture_of(digest, served.current.model, large)
        return Response(
            as_jpeg(picture), 200, {"Cache-Control": "private, max-age=600"}, "image/jpeg"
        )

    @routes.get("/images/{digest}/heat")
    def heat(digest: str, label: str | None = None, large: bool = False) -> Response:
        model = served.current.for_uploads
        path, picture = picture_of(digest, model, large)
        with one_map_at_a_time:
            [cells] = heat_maps(model, [path], label)
        jpeg = as_jpeg(with_heat(picture, cells))
        return Response(jpeg, 200, {"Cache-Control": "no-store"}, "image/jpeg")

    return routes
