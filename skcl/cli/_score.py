"""``skcl score``."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from itertools import compress
from typing import TYPE_CHECKING

import skcl
from skcl.cli._figures import drift_warnings, figure_line, limit_line, with_interval
from skcl.cli._html import add_html, write_page
from skcl.cli._models import open_model, read_split, reading_images
from skcl.cli._options import add_encoder, add_json, add_model, add_reading, fraction
from skcl.cli._output import BelowMinimum

if TYPE_CHECKING:
    from skcl._core import Label, Record
    from skcl.classifier import ImageClassifier
    from skcl.inspection import ScoreReport, TagComparison

SUMMARY = "measure a model's accuracy, on labelled images or by leave-one-out"
_LINES = 20  # of each list
_RIGHT_ONES = 8  # pictures of each class
_ON_DRIFT = (
    "The accuracy on these images does. skcl calibrate on them would make the confidences honest, "
    "and skcl learn on more like them would make the model better."
)


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_argument
    add("source", nargs="?", metavar="SOURCE", help="labelled images (default: leave-one-out)")
    add("--against", metavar="OLD", help="another model, to see which images it gets differently")
    add(
        "--min-accuracy",
        type=fraction,
        metavar="A",
        help="exit with status 3 unless a holdout, new images or whole groups that "
        "are left out show this accuracy, such as 0.9",
    )
    add("--group-by", metavar="COLUMN", help="as in learn, to leave out visits that were learned")
    add_html(command)
    add_json(command)
    add_encoder(command)
    add_reading(command)


def _gallery(title: str, images: list[Record], n_shown: int) -> Record:
    return {"title": title, "count": len(images), "images": images[:n_shown]}


def _galleries(report: ScoreReport) -> dict[Label, list[Record]]:
    """Return the pictures of each class: those of each of its confusions, then some right ones."""
    result, most = report.comparison, skcl._pages.MOST_ITEMS
    if isinstance(result, skcl.inspection.TagComparison):
        return _tag_galleries(report, result)
    by_answer = defaultdict(list)
    for at, image in enumerate(report.images):
        by_answer[result.labels[at].item(), result.predicted[at].item()].append(image)

    galleries, confusions = defaultdict(list), result.confusions
    n_of_each = most if len(result.mistakes) <= most else 1 + most // len(confusions)
    for number, (label, predicted, _) in enumerate(confusions[:most], 1):
        gallery = _gallery(f"Taken for {predicted}", by_answer[label, predicted], n_of_each)
        galleries[label].append(gallery | {"confusion": number})
    classes = result.class_accuracy
    n_of_each = min(_RIGHT_ONES, 1 + most // len(classes))
    for label in classes:
        right = by_answer[label, label]
        if right:
            galleries[label].append(_gallery("Right", right, n_of_each))
    return galleries


def _tag_galleries(report: ScoreReport, result: TagComparison) -> dict[Label, list[Record]]:
    """Return the pictures of each tag: its misses, its false alarms, and some right ones."""
    n_of_each, galleries = 1 + skcl._pages.MOST_ITEMS // (2 * len(result.tags)), defaultdict(list)
    kinds = [
        ("Missed", 1, 0, n_of_each),
        ("False alarms", 0, 1, n_of_each),
        ("Found", 1, 1, _RIGHT_ONES),
    ]
    for tag, cells, answers in zip(result.tags, result.cells.T, result.answers.T, strict=True):
        for title, cell, answer, n_shown in kinds:
            images = list(compress(report.images, (cells == cell) & (answers == answer)))
            if images:
                galleries[tag].append(_gallery(title, images, n_shown))
    return galleries


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def _tag_lines(entries: list[Record]) -> list[str]:
    titles = {"precision": "precision", "recall": "recall", "f1": "F1", "f1_before": "F1 was"}
    titles |= {"average_precision": "AP", "threshold": "threshold"}
    names = [name for name in titles if any(name in entry for entry in entries)]
    lines = ["images" + "".join(f"{titles[name]:>11}" for name in names)]
    for entry in entries:
        shares = "".join(f"{_percent(entry[name]):>11}" for name in names)
        lines.append(f"{entry['count']:6}{shares}  {entry['label']}")
    return lines


def _figure(entry: Record) -> str:
    before = f", was {100 * entry['accuracy_before']:.1f}" if "accuracy_before" in entry else ""
    return with_interval(entry) + before


def _print_list(title: str, lines: list[str], limit: int | None = _LINES) -> None:
    if lines:
        print(f"\n{title}:", *lines[:limit], sep="\n  ")
    if limit is not None and len(lines) > limit:
        print(f"  and {len(lines) - limit} more, which --json and --html have")


def _print(facts: Record, title: str) -> None:
    print(f"{title} (%, with a 95% interval): {_figure(facts).strip()}")
    print(f"Measured on {facts['measured_on']}.")
    if "macro_f1" in facts:
        print(
            f"Mean average precision {_percent(facts['mean_average_precision'])}, and macro F1 "
            f"{_percent(facts['macro_f1'])}. The accuracy is of images with every tag right."
        )
    if "mean_grade_error" in facts:
        print(
            f"An answer is off by {facts['mean_grade_error']:.2f} grades on average, and "
            f"{facts['off_by_two']:.1%} are off by two or more."
        )
    _print_list("The model's own figures", list(map(figure_line, facts["figures"])))
    _print_list("Limits on misses", [limit["in_words"] for limit in facts.get("limits", [])])
    unscored = [f"{entry['count']:5}  {entry['label']}" for entry in facts.get("unscored", [])]
    _print_list(
        "Not scored, as each has too few images or groups, or only those that trained the encoder",
        unscored,
    )
    if "macro_f1" in facts:
        _print_list("Tags, worst first (%)", _tag_lines(facts["classes"]), None)
    else:
        classes = [f"{_figure(entry):44}{entry['label']}" for entry in facts["classes"]]
        _print_list("Classes, worst first", classes, None)
    confusions = [f"{c['count']:5}  {c['label']} -> {c['predicted']}" for c in facts["confusions"]]
    _print_list("Confusions", confusions, 10)
    for name in ("fixed", "broken"):
        rows = facts.get(name, [])
        lines = [
            f"{r['path'] or r['id']}: {r['predicted_before']} -> {r['predicted']}" for r in rows
        ]
        _print_list(f"{name.title()} {len(rows)}", lines)


def _report(model: ImageClassifier, args: Namespace) -> ScoreReport:
    old = None if args.against is None else open_model(args.against, args.device)
    if args.source is None:
        return skcl.inspection.score_report(model, against=old)
    images = read_split(args, skcl.classifier.scored_images, "scoring")
    with reading_images(model, args):
        return skcl.inspection.score_report(model, images, against=old)


def run(args: Namespace) -> None:
    model = open_model(args.model, args.device)
    try:
        report = _report(model, args)
    except skcl.classifier.NoFairFigure as error:
        if args.min_accuracy is None:
            raise
        raise BelowMinimum(f"the minimum cannot be checked. {error}") from error

    facts = report.to_dict()
    facts["warnings"] = [f"Warning: {text}." for text in report.warnings]
    facts["warnings"] += drift_warnings(report.drift, _ON_DRIFT)
    where = "On the holdout" if args.source is None else "On these images"
    for limit in report.limits:
        limit["in_words"] = limit_line(limit, where)
    title = "Leave-one-out accuracy" if report.is_leave_one_out else "Accuracy"
    if args.html is not None:
        write_page(
            args.html,
            "score",
            model,
            title=f"{title} of {args.model}",
            galleries=_galleries(report),
            against=args.against,
            **facts,
        )
    if args.json:
        print(json.dumps(facts))
    else:
        _print(facts, title)

    reason = None if args.min_accuracy is None else report.why_below(args.min_accuracy)
    if reason is not None:
        raise BelowMinimum(reason)
