"""Stopping within a known time, whatever the clients and the encoder are doing."""

import asyncio
import signal
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skcl.server._responses import refusal

SECONDS_FOR_REQUESTS = 5
_SECONDS_FOR_FOLLOWERS = 2

Follower = Callable[[threading.Event], None]  # works until the event is set


@asynccontextmanager
async def in_background(followers: Sequence[Follower]) -> AsyncIterator[None]:
    """Run each follower in a thread. One that is slow to stop is left behind."""
    stop = threading.Event()
    threads = [threading.Thread(target=follow, args=[stop], daemon=True) for follow in followers]
    for thread in threads:
        thread.start()
    yield
    stop.set()
    deadline = time.monotonic() + _SECONDS_FOR_FOLLOWERS
    for thread in threads:
        await asyncio.to_thread(thread.join, deadline - time.monotonic())


class RefuseWhenCutOff:
    """Answers the requests that uvicorn cancels as it stops. It would log a traceback for each."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_answered = False

        async def noting_send(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            await send(message)

        try:
            await self._app(scope, receive, noting_send)
        except asyncio.CancelledError:
            if scope["type"] != "http":
                raise
            if not has_answered:
                await refusal(503, "The server is stopping.")(scope, receive, send)


def run_until_signal(server: uvicorn.Server, listener: socket.socket) -> None:
    """Serve until SIGTERM or Ctrl+C, which then ends the process.

    Once it has stopped, uvicorn raises the signal again. As a KeyboardInterrupt it would make
    Python wait for every thread. A save that is cut off leaves the file whole.
    """
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        server.run([listener])
    finally:
        signal.signal(signal.SIGINT, handler)
