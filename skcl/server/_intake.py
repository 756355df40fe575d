"""Receiving the whole body of a request, within limits of size and time, before any route runs."""

import asyncio
from collections.abc import AsyncIterator

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skcl.server._responses import busy, refusal_for

_SECONDS_OF_SILENCE = 20.0
_SECONDS_IN_ALL = 600.0


async def _next_chunk(chunks: AsyncIterator[bytes]) -> bytes:
    """Return the next bytes of a body, or none at its end."""
    async with asyncio.timeout(_SECONDS_OF_SILENCE):
        return await anext(chunks, b"")


class Intake:
    """An upload that is under way holds only the bytes that it has sent, and these in memory.

    Together they may hold as many as `most_requests` of the largest size.
    """

    def __init__(self, app: ASGIApp, most_bytes: int, most_requests: int) -> None:
        self._app = app
        self._most_bytes = most_bytes
        self._free_bytes = most_bytes * most_requests

    def _check_size(self, n_bytes: int) -> None:
        if n_bytes > self._most_bytes:
            raise HTTPException(413, f"A request may have at most {self._most_bytes / 1e6:g} MB.")

    async def _body_of(self, request: Request) -> bytes:
        self._check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        chunks = request.stream()
        try:
            async with asyncio.timeout(_SECONDS_IN_ALL):
                while chunk := await _next_chunk(chunks):
                    self._check_size(len(body) + len(chunk))
                    if len(chunk) > self._free_bytes:
                        raise busy("too many uploads are under way")
                    self._free_bytes -= len(chunk)
                    body += chunk
            return bytes(body)
        except TimeoutError:
            message = (
                f"An upload may pause for {_SECONDS_OF_SILENCE:g} seconds, and take "
                f"{_SECONDS_IN_ALL:g} in all."
            )
            raise HTTPException(408, message, {"Connection": "close"}) from None
        finally:
            self._free_bytes += len(body)
            body.clear()
            await chunks.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        try:
            body = await self._body_of(Request(scope, receive))
        except ClientDisconnect:
            return
        except HTTPException as error:
            await refusal_for(error)(scope, receive, send)
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_body_first() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, receive_body_first, send)
