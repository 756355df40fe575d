"""``skcl serve``."""

from __future__ import annotations

import datetime
import logging
import os
import socket
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import skcl
from skcl.cli._models import given_for_this_run, new_model, reading_images, refuse_other_options
from skcl.cli._options import (
    DEFAULT_ENCODER,
    add_bands_and_range,
    add_encoder,
    add_json,
    add_model,
    add_multilabel,
    name,
    positive,
)
from skcl.cli._output import print_outcome, say

if TYPE_CHECKING:
    import uvicorn

    from skcl.classifier import ImageClassifier

SUMMARY = "answer programs over HTTP, and label and mend the model in a browser"


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"expected a number from 0 to 65535, got {text!r}")
    return int(text)


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_argument
    add("--inbox", metavar="DIR", help="a folder of unlabelled images, for the Label page")
    add("--edit", action="store_true", help="let the pages change the model, or make a new one")
    add("--batch", type=name, metavar="NAME", help="for the answers (default: the inbox and date)")
    add("--host", default="127.0.0.1", help="any other than the default, 127.0.0.1, needs a token")
    add("--port", type=_port, default=8000, help="0 takes any that is free (default: 8000)")
    add("--token", type=name, help="that each request must have (default: $SKCL_TOKEN)")
    add("--max-upload", type=positive, default=32, metavar="MB", help="a request (default: 32)")
    add("--max-queue", type=positive, default=64, metavar="N", help="images waiting (default: 64)")
    add_encoder(command, f"for a new model, by default {DEFAULT_ENCODER}; or if its own has moved")
    add_json(command, "the url as one JSON object")
    add_multilabel(command)
    add_bands_and_range(command)


def _create(path: Path, args: Namespace) -> None:
    if not (args.edit and args.inbox):
        raise FileNotFoundError(
            f"There is no model file {args.model}. To label images for a new one, give --inbox DIR "
            "and --edit."
        )
    with skcl.persistence.locked(path):
        if not path.exists():
            model = new_model(args)
            skcl.save(model, path)
            say(f"made {args.model}, a new model on {model.encoder}")


def make_server(args: Namespace) -> tuple[uvicorn.Server, socket.socket]:
    """Return the server with its model loaded, and the socket on which to run it."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "python_multipart"))):
        raise RuntimeError('The server needs more packages: pip install "skcl[serve]".')
    inbox = None if args.inbox is None else Path(args.inbox).expanduser().resolve()
    if inbox is not None and not inbox.is_dir():
        raise FileNotFoundError(f"There is no folder {args.inbox} for --inbox.")
    token = args.token or os.environ.get("SKCL_TOKEN", "").strip() or None
    listener = skcl.server.listening(args.host, args.port, token)
    path = Path(args.model).expanduser().absolute()
    if not path.exists():
        _create(path, args)
    settings = given_for_this_run(args)
    settings.pop("cache_dir", None)  # the model keeps it, so that forgetting can clear it

    def prepare(model: ImageClassifier) -> None:
        refuse_other_options(model, args)
        with reading_images(model, args, keep_cache=True):
            pass  # it checks the options, and follows --encoder

    options = skcl.server.Options(
        inbox=inbox,
        batch=args.batch or f"{inbox.name if inbox else ''} {datetime.date.today()}",
        edit=args.edit,
        token=token,
        most_bytes=args.max_upload * 10**6,
        most_images=args.max_queue,
    )
    served = skcl.server.ServedModel(path, args.device, prepare, settings)
    return skcl.server.make_server(served, options, listener.getsockname()[1]), listener


def run(args: Namespace) -> None:
    server, listener = make_server(args)
    host, port = listener.getsockname()[:2]
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
    line = f"Serving {args.model}{'' if args.edit else ', read-only,'} at {url}"
    print_outcome(args, {"url": url}, [line])
    logging.disable(logging.WARNING)  # a request that fails is logged as an error
    skcl.server.run_until_signal(server, listener)
