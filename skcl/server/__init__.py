"""What ``skcl serve`` runs: answers for programs, and pages for people."""

from skcl.server._app import Options, listening, make_server
from skcl.server._served import ServedModel
from skcl.server._stopping import run_until_signal

__all__: list[str] = []
