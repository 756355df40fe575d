"""The routes for programs."""

import asyncio
from collections.abc import Coroutine
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from skcl._core import Record
from skcl.classifier import has_tags
from skcl.server._batching import Batcher
from skcl.server._forms import uploads_in
from skcl.server._responses import JSON, refusal
from skcl.server._served import ServedModel

AnyLabel = str | int | float


class Guess(BaseModel):
    label: AnyLabel
    confidence: float | None


class Example(BaseModel):
    id: str
    path: str | None
    label: AnyLabel
    similarity: float


class Spot(BaseModel):
    x: int
    y: int
    heat: float
    labels: list[AnyLabel] = Field(description="What it speaks for. Empty if it is only strange.")


class AnyAnswer(BaseModel):
    path: str | None = Field(description="The name of the uploaded file, if it had one.")
    confidence: float | None
    sure: bool | None = Field(description="Null unless the model has a promised error rate.")
    familiarity: float | None = Field(None, description="Only with unknown.")
    nearest: list[Example] | None = Field(None, description="Only with explain.")
    hottest: Spot | None = Field(None, description="Only with heat_maps, in the image's pixels.")
    heat_map: list[list[float | None]] | None = Field(
        None, description="Only with heat_maps: rows that span the image, with null where unseen."
    )
    version: str = Field(description="Of the model that answered.")


class Answer(AnyAnswer):
    label: AnyLabel | None = Field(description="Null if the image is unknown.")
    top: list[Guess]


class TagAnswer(AnyAnswer):
    labels: list[AnyLabel] | None = Field(description="Null if the image is unknown.")
    probabilities: dict[str, float]
    thresholds: dict[str, float]


class Health(BaseModel):
    status: Literal["ok", "stale"] = Field(description="Stale if the file cannot be used.")
    version: str
    problem: str | None


_FILE = {"type": "string", "format": "binary"}
_FILES = {"type": "object", "properties": {"images": {"type": "array", "items": _FILE}}}
_BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {"schema": _FILES},
    },
}
_REFUSALS: dict[int | str, Record] = {
    400: {"description": "An image cannot be read. `detail` names it and the cause."},
    408: {"description": "The upload stalled."},
    413: {"description": "The request has too many bytes or images."},
    422: {"description": "An option is not valid."},
    503: {"description": "The server is busy or out of memory, or the model has learned nothing."},
}


async def _unless_aborted(request: Request, answering: Coroutine[None, None, Response]) -> Response:
    """Await the response. A request whose client leaves first gives up its place in the queue."""
    response = asyncio.create_task(answering)
    leaving = asyncio.ensure_future(request.receive())  # after the body, only that can come
    try:
        await asyncio.wait([response, leaving], return_when=asyncio.FIRST_COMPLETED)
        return response.result() if response.done() else refusal(400, "The client has left.")
    finally:
        response.cancel()
        leaving.cancel()


def api_routes(served: ServedModel, batcher: Batcher) -> APIRouter:
    routes = APIRouter()

    @routes.post(
        "/predict",
        response_model=list[TagAnswer] if has_tags(served.current.model) else list[Answer],
        responses=_REFUSALS,
        openapi_extra={"requestBody": _BODY},
    )
    async def predict(
        request: Request,
        top_k: Annotated[int, Query(ge=1, description="How many labels.")] = 1,
        explain: Annotated[
            int | None, Query(ge=1, description="How many of the nearest learned images.")
        ] = None,
        unknown: Annotated[
            float | None, Query(ge=0, le=1, description="The least familiarity for a label.")
        ] = None,
        heat_maps: Annotated[bool, Query(description="Also show where.")] = False,
        heat_label: Annotated[
            str | None, Query(description="What the heat maps are for, if not the answer.")
        ] = None,
    ) -> Response:
        """Label one image that is the body, or several files in a form, in their order."""
        options: Record = {"top_k": top_k, "explain": explain, "unknown": unknown}
        options |= {"heat_maps": heat_maps, "heat_label": heat_label}
        for name in request.query_params:
            if name not in options:
                raise ValueError(f"There is no option {name!r}. Use {', '.join(options)}.")
        content_type = request.headers.get("content-type", "")
        uploads = uploads_in(await request.body(), content_type, batcher.most_images)
        if not uploads:
            raise ValueError("There is no image. Send one as the body, or files in a form.")
        return await _unless_aborted(request, batcher.answer(uploads, options))

    @routes.get("/health", response_model=Health)
    async def health() -> JSON:
        """Say which version is serving, and why if it is not the one in the file."""
        problem = served.problem
        status = "ok" if problem is None else "stale"
        return JSON({"status": status, "version": served.current.name, "problem": problem})

    @routes.get("/model")
    async def model() -> JSON:
        """Describe the model as `skcl info --json` does, with its version."""
        version = served.current
        return JSON(version.summary | {"version": version.name})

    return routes
