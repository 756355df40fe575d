import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from skcl import DUCTClassifier, ImageClassifier, RAILDual, RAILMultiLabel, inspection, plotting
from skcl.classifier import HistoryEntry
from skcl.datasets import load_images
from skcl.model_selection import SequentialResult
from tests.helpers import blobs

RESULT = SequentialResult(["z", "a"], np.array([[0.9, np.nan], [0.5, 0.7]]), np.array([30, 10]))


def test_accuracy_matrix():
    ax = Figure().subplots()
    display = plotting.AccuracyMatrixDisplay.from_result(RESULT, ax=ax)
    assert display.ax_ is ax
    assert [text.get_text() for text in ax.texts] == ["90.0", "-", "50.0", "70.0"]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["z", "a"]


def test_accuracy_by_step():
    for domain, expected in ((None, [90, 55]), ("z", [90, 50])):
        display = plotting.AccuracyByStepDisplay.from_results({"one": RESULT}, domain=domain)
        assert display.lines_[0].get_ydata() == pytest.approx(expected)
    other = SequentialResult(["a", "z"], RESULT.scores, RESULT.n_test)
    with pytest.raises(ValueError, match="same order"):
        plotting.AccuracyByStepDisplay.from_results({"one": RESULT, "two": other})


def test_domain_correlation():
    weights = np.random.default_rng(0).normal(size=(3, 9))
    display = plotting.DomainCorrelationDisplay.from_weights(weights, ["z", "a", "z"])
    assert display.domains == ["z", "a"]
    assert display.im_.get_array()[0, 1] == pytest.approx(
        np.corrcoef(weights[0] + weights[2], weights[1])[0, 1]
    )


def test_features_before_and_after():
    (X, y), groups = blobs(), np.repeat([0, 1], [40, 20])
    model = DUCTClassifier(random_state=0).fit(X, y, groups)
    display = plotting.FeatureDisplay.from_estimator(model, X, y, groups)
    assert [len(points.get_offsets()) for ax in display.ax_ for points in ax.collections] == [
        40,
        20,
    ] * 2
    assert not np.allclose(display.before, display.after)


def test_displays_of_inspection(photos, vit):
    day = load_images(photos / "day")
    y = ["$red$", *day.labels[1:]]
    model = ImageClassifier(vit, "dual").fit(day.paths, y).relabel(day.paths[1:2], ["red"])
    result = inspection.compare(model, day.paths[2:], ["green"] * 2 + [*day.labels[4:]], model)
    ax = plotting.ClassAccuracyDisplay.from_result(result, limit=2).ax_
    assert (ax.get_yticklabels()[0].get_text(), ax.lines[0].get_xdata().tolist()) == (
        "green",
        [80, 100],
    )
    ax = plotting.ConfusionsDisplay.from_result(result).ax_
    assert (ax.get_yticklabels()[0].get_text(), ax.patches[0].get_width()) == (
        "green taken for blue",
        2,
    )
    first = plotting.LabelIssuesDisplay.from_result(inspection.label_issues(model)).ax_.flat[0]
    assert first.get_title() == "red\n-> blue"
    np.testing.assert_array_equal(first.images[0].get_array(), Image.open(day.paths[1]))
    examples = inspection.nearest_examples(model, day.paths[-2:], k=2)
    display = plotting.NearestExamplesDisplay.from_result(examples, day.paths[-2:])
    assert (display.ax_.shape, display.ax_[0, 1].get_title()) == ((2, 3), "red\n1.00")
    ax = plotting.FamiliarityDisplay.from_result([0.01, 0.02, 0.5, 0.9]).ax_
    assert (ax.patches[0].get_height(), ax.get_legend().texts[0].get_text()) == (2, "50% rejected")
    plt.close("all")


def test_the_accuracy_of_classes_refuses_tags():
    X, y = blobs()
    result = inspection.leave_one_out(RAILMultiLabel().fit(X, np.column_stack([y == 0, y == 1])))
    with pytest.raises(ValueError, match="is for classes"):
        plotting.ClassAccuracyDisplay.from_result(result)


def test_reliability_by_hand():
    display = plotting.ReliabilityDisplay([0.9, 0.2, 1.0, 0.4], [True, False, True, True])
    display.plot(n_bins=2)
    np.testing.assert_allclose(display.ax_.lines[1].get_xydata(), [[30, 50], [95, 100]])


def test_the_learning_curve_has_the_batches_that_were_scored():
    entries = [
        HistoryEntry("learn", None, None, 10),
        HistoryEntry("learn", "$5 or $6", None, 8, 0.5, 4, 10),
        HistoryEntry("relabel", None, None, 1),
        HistoryEntry("learn", None, None, 8, 0.75, 8, 18),
    ]
    display = plotting.HistoryDisplay.from_result(entries)
    np.testing.assert_allclose(display.ax_.lines[0].get_xydata(), [[10, 50], [18, 75]])
    assert [text.get_text() for text in display.ax_.texts] == ["$5 or $6"]
    with pytest.raises(ValueError, match="No batch has been scored"):
        plotting.HistoryDisplay.from_result(entries[:1])


@pytest.mark.filterwarnings("error:Glyph")
def test_names_are_drawn_in_any_installed_font_that_has_them():
    name = "\N{HIRAGANA LETTER NO}"  # of the fonts that come with matplotlib, only STIX has it
    result = SequentialResult([name, "a"], RESULT.scores, RESULT.n_test)
    left_out = inspection.leave_one_out(RAILDual().fit(np.eye(4), [name, name, "a", "a"]))
    entry = HistoryEntry("learn", name, None, 8, 0.5, 8, 8)
    for display in (
        plotting.HistoryDisplay([entry]).plot(),
        plotting.ClassAccuracyDisplay.from_result(left_out),
        plotting.AccuracyMatrixDisplay.from_result(result),
        plotting.AccuracyByStepDisplay.from_results({name: result}),
    ):
        display.figure_.draw_without_rendering()
        plt.close(display.figure_)
