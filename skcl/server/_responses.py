"""JSON, and errors as JSON."""

import json
from collections.abc import Mapping

import torch
from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response

from skcl.persistence import ModelFileError

OUT_OF_MEMORY = (MemoryError, torch.OutOfMemoryError)
EXPLAINED_ERRORS = (HTTPException, ValueError, OSError, *OUT_OF_MEMORY)  # any other is a bug


class JSON(JSONResponse):
    """In ASCII, which can also spell a file name that is not UTF-8."""

    def render(self, content: object) -> bytes:
        return json.dumps(content).encode()


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSON({"detail": message}, status, headers)


def busy(cause: str) -> HTTPException:
    return HTTPException(503, f"The server is busy: {cause}.", {"Retry-After": "1"})


async def explain_invalid(request: Request, error: RequestValidationError) -> Response:
    causes = (f"{cause['loc'][-1]}: {cause['msg']}." for cause in error.errors())
    return refusal(422, " ".join(causes))


def refusal_for(error: Exception) -> Response:
    """The package raises ValueError for bad input. Its other errors are not the caller's fault."""
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    if isinstance(error, OUT_OF_MEMORY):
        message = f"The server is out of memory. {error}".strip()
        return refusal(503, message, {"Retry-After": "5"})
    bad_input = isinstance(error, ValueError) and not isinstance(error, ModelFileError)
    return refusal(400 if bad_input else 503, str(error) or type(error).__name__)


async def explain_error(request: Request, error: Exception) -> Response:
    return refusal_for(error)
