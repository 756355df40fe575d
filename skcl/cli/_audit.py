"""``skcl audit``."""

from __future__ import annotations

import json
import os
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

import skcl
from skcl.cli._html import add_html, write_page
from skcl.cli._models import open_model
from skcl.cli._options import add_device, add_json, add_model
from skcl.cli._output import counted, print_csv, say

SUMMARY = "find labels that look wrong, duplicates, and classes that look like one, as CSV"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add_html(command, "a report with the picture of each finding")
    add_json(command)
    add_device(command)


def _quoted_for_shell(model: str) -> str:
    path = str(Path(model).expanduser().absolute())
    return f'"{path}"' if os.name == "nt" else shlex.quote(path)


def run(args: Namespace) -> None:
    model = open_model(args.model, args.device)
    audit = skcl.inspection.audit(model)
    facts = audit.to_dict()
    if args.html is not None:
        title, quoted_model = f"Audit of {args.model}", _quoted_for_shell(args.model)
        write_page(args.html, "audit", model, title=title, quoted_model=quoted_model, **facts)
    if args.json:
        print(json.dumps(facts))
    else:
        print_csv(skcl.inspection.AUDIT_COLUMNS, audit)
    say(
        f"{counted(len(audit.issues), 'suspect label')}, "
        f"{counted(len(audit.conflicts), 'image')} under two labels, "
        f"{counted(len(audit.duplicates), 'near duplicate')}, "
        f"{counted(len(audit.alike_classes), 'pair')} of classes that look like one"
    )
