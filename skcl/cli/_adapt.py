"""``skcl adapt``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._figures import share_right
from skcl.cli._options import add_model
from skcl.cli._output import counted

if TYPE_CHECKING:
    from skcl.classifier import ImageClassifier

SUMMARY = "fine-tune the encoder's last blocks on the learned images, and keep that if it helps"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add_editing(command)


def _adapt(model: ImageClassifier, args: Namespace) -> Outcome:
    report = model.adapt()
    lines = []
    if report.n_right_after is not None:
        lines += [
            f"Trained on {counted(report.n_trained, 'image')}. Accuracy on the others, each left "
            "out in turn (%, with a 95% interval):",
            f"  before: {share_right(report.n_right_before, report.n_checked)}",
            f"  after:  {share_right(report.n_right_after, report.n_checked)}",
        ]
    if report.kept:
        lines.append("Kept the adapted part.")
        if (report.n_right_after or 0) <= report.n_right_before:
            lines.append(
                "It clearly raised the scores of the right classes, though so few images are "
                "too coarse a count to show that. Score it on a holdout; skcl undo takes it back."
            )
    else:
        lines.append(f"The model is unchanged: {report.reason}.")
    accuracies = {
        "accuracy_before": report.accuracy_before,
        "accuracy_after": report.accuracy_after,
    }
    return Outcome(lines, asdict(report) | accuracies)


def run(args: Namespace) -> None:
    edit(args, _adapt)
