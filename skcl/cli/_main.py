"""Choosing a command, running it, and turning its errors into one message.

Each command is a module with ``SUMMARY``, ``add_options`` and ``run``. All are imported for
``--help``, so they reach the rest of the package through ``skcl``'s lazy attributes.
"""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr

import skcl
from skcl.cli import (
    _adapt,
    _audit,
    _calibrate,
    _evaluate,
    _export,
    _forget,
    _history,
    _info,
    _learn,
    _list,
    _merge,
    _predict,
    _refit,
    _relabel,
    _rename,
    _score,
    _serve,
    _suggest,
    _undo,
)
from skcl.cli._models import leaving_no_forgotten_copies
from skcl.cli._options import StoreOnce, with_named_range_twice
from skcl.cli._output import BelowMinimum, say

_COMMANDS = {
    "evaluate": _evaluate,
    "learn": _learn,
    "predict": _predict,
    "suggest": _suggest,
    "serve": _serve,
    "score": _score,
    "calibrate": _calibrate,
    "audit": _audit,
    "info": _info,
    "list": _list,
    "history": _history,
    "undo": _undo,
    "relabel": _relabel,
    "forget": _forget,
    "rename": _rename,
    "merge": _merge,
    "refit": _refit,
    "adapt": _adapt,
    "export": _export,
}


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    # No abbreviations: a new option must not break a script that used one.
    parser = argparse.ArgumentParser(
        prog="skcl",
        description="Keep an image classifier up to date as classes and domains arrive.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"skcl {skcl.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        summary = module.SUMMARY
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.register("action", None, StoreOnce)  # for each option that names no other action
        command.set_defaults(run=module.run)
        module.add_options(command)
        command.add_argument(
            "--quiet", action="store_true", help="print only results, warnings and errors"
        )
    args, rest = parser.parse_known_args(argv)
    # An optional argument that comes after an option is found only by the second kind of parsing.
    return commands.choices[args.command].parse_intermixed_args(argv[1:]) if rest else args


class _Nowhere(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)


@contextmanager
def _messages(quiet: bool) -> Iterator[None]:
    """Show each warning as one line. If `quiet`, nothing else gets to standard error."""
    stream = sys.stderr

    def show(message: object, *details: object, **more: object) -> None:
        print(f"skcl: warning: {message}", file=stream)

    with warnings.catch_warnings(), redirect_stderr(_Nowhere()) if quiet else nullcontext():
        warnings.showwarning = show
        yield


def _set_up_own_process() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The same bytes under any locale, with a file name that is not UTF-8 as it is on the disk.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    # Searching the libraries' objects for cycles, as they are imported and again at the end, would
    # take a quarter of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line on `argv`, and return its exit status."""
    args = _parse(with_named_range_twice(sys.argv[1:] if argv is None else argv))
    if argv is None:
        _set_up_own_process()
    disabled = logging.root.manager.disable
    try:
        # Libraries log a failure and then raise it; the user should read it once.
        logging.disable(logging.ERROR)
        with _messages(args.quiet), leaving_no_forgotten_copies(args):
            args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as head, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except BelowMinimum as reason:
        say(reason)
        return 3
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    except (ValueError, OSError, MemoryError, RuntimeError) as error:
        say(f"error: {str(error) or type(error).__name__}")
        return 1
    finally:
        logging.disable(disabled)
    return 0
