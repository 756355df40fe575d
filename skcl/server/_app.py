"""Putting the server together."""

import socket
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from fastapi import Depends, FastAPI, HTTPException
from fastapi.exceptions import RequestValidationError

from skcl._version import VERSION
from skcl.server._answers import check_can_label
from skcl.server._api import api_routes
from skcl.server._batching import Batcher
from skcl.server._editing import editing_routes
from skcl.server._guard import Guard, is_this_machine
from skcl.server._inbox import Inbox
from skcl.server._intake import Intake
from skcl.server._labelling import Labelling, labelling_routes
from skcl.server._responses import EXPLAINED_ERRORS, explain_error, explain_invalid
from skcl.server._served import ServedModel
from skcl.server._stopping import SECONDS_FOR_REQUESTS, Follower, RefuseWhenCutOff, in_background
from skcl.server._views import view_routes


@dataclass(frozen=True)
class Options:
    inbox: Path | None
    batch: str
    edit: bool
    token: str | None
    most_bytes: int
    most_images: int


def listening(host: str, port: int, token: str | None) -> socket.socket:
    """Take the address, so that a wrong one is refused before a model is loaded."""
    if token is None and not is_this_machine(host):
        raise ValueError(
            f"On {host or 'every address'} other machines can reach the server, so it needs a "
            "token. Set SKCL_TOKEN to a long random text, such as openssl rand -hex 16 prints."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise OSError(f"Cannot listen: {error.strerror}. Give another --port or --host.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
    return listener


def make_server(served: ServedModel, options: Options, port: int) -> uvicorn.Server:
    followers: list[Follower] = [served.follow_file, served.close_replaced_files]
    changing_routes = [editing_routes(served)]
    labelling = None
    if options.inbox is not None:
        check_can_label(served.current.model)
        labelling = Labelling(served, Inbox(served, options.inbox), options.batch)
        followers.append(labelling.inbox.follow_folder)
        changing_routes.append(labelling_routes(labelling))

    async def require_edit() -> None:
        if not options.edit:
            raise HTTPException(403, "The server is read-only. Start it with --edit.")

    app = FastAPI(
        title="skcl",
        version=VERSION,
        lifespan=lambda app: in_background(followers),
        exception_handlers=dict.fromkeys(EXPLAINED_ERRORS, explain_error),
        # The pages of documentation load from the network, and telemetry would send to it.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.exception_handler(RequestValidationError)(explain_invalid)
    # A request passes these from the last to the first.
    app.add_middleware(Intake, options.most_bytes, options.most_images)
    app.add_middleware(RefuseWhenCutOff)
    app.add_middleware(Guard, options.token, port)
    app.include_router(api_routes(served, Batcher(served, options.most_images)))
    app.include_router(view_routes(served, labelling, options.edit), include_in_schema=False)
    for routes in changing_routes:
        app.include_router(routes, dependencies=[Depends(require_edit)], include_in_schema=False)
    config = uvicorn.Config(
        app,
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        timeout_graceful_shutdown=SECONDS_FOR_REQUESTS,
    )
    return uvicorn.Server(config)
