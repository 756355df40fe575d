"""``skcl info``."""

import json
from argparse import ArgumentParser, Namespace

import skcl
from skcl.cli._figures import figure_line, limit_line, promise_line
from skcl.cli._options import add_json, add_model

SUMMARY = "describe a model"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add_json(command)


def _shown(value: object) -> object:
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    if isinstance(value, dict):
        return ", ".join(f"{key}={item}" for key, item in value.items())
    return value


def run(args: Namespace) -> None:
    facts = skcl.persistence.read_summary(args.model)
    if facts["method"] is None:
        kind = facts["estimator"].partition("(")[0]
        raise ValueError(f"The file holds a {kind}, which is not a classifier.")
    if args.json:
        print(json.dumps(facts))
        return
    figures, holdout = facts.pop("figures", []), facts.pop("holdout", None)
    for name, value in (facts | {"classes": len(facts["classes"])}).items():
        print(f"{name.replace('_', ' ') + ':':18}{_shown(value)}")
    for entry in facts["classes"]:
        note = "" if entry["count"] else "  (not learned)"
        if "threshold" in entry:
            given = "not learned" if entry["threshold"] == 1 else f"from {entry['threshold']:.2f}"
            note = f"  (known for {entry['n_known']}; {given})"
        print(f"{entry['count']:10.10g}  {entry['label']}{note}")
    if figures:
        print("\nAccuracy (%, with a 95% interval):", *map(figure_line, figures), sep="\n  ")
    if not holdout:
        return
    if holdout["n_left_out"]:
        print(f"Left out of the holdout, as they were learned: {holdout['n_left_out']}.")
    if holdout["max_error"] is not None:
        print(promise_line(holdout))
    for limit in holdout.get("limits", []):
        print(limit_line(limit))
