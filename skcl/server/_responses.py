"""JSON, and errors as JSON."""

import json
from collections.abc import Mapping

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response

from skcl.persistence import ModelFileError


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


async def explain_error(request: Request, error: Exception) -> Response:
    """The package raises ValueError for bad input. Its other errors are not the caller's fault."""
    bad_input = isinstance(error, ValueError) and not isinstance(error, ModelFileError)
    return refusal(400 if bad_input else 503, str(error) or type(error).__name__)
