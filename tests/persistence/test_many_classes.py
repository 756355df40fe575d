"""One more row changes every coefficient, and yet a save writes little."""

import sys

import numpy as np
import psutil
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge

from skcl import RAILDual, RAILFusion, RAILPrimal, load, save
from skcl.persistence import editing
from tests.helpers import assert_same_model

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(330, 300)), np.arange(330) % 300
VOCABULARY = dict(enumerate(RANDOM.normal(size=(300, 300))))
MODELS = {
    "dual": RAILDual(),
    "primal": RAILPrimal(n_components=400),
    "folded": RAILPrimal(n_components=280, keep_rows=True),
    "landmarks": RAILDual(n_landmarks=300),
    "fusion": RAILFusion(RAILDual(), VOCABULARY),
}


@pytest.mark.skipif(sys.platform != "linux", reason="counts bytes as Linux does")
@pytest.mark.parametrize("kind", MODELS)
def test_one_more_row_writes_less_than_the_coefficients(kind, tmp_path):
    expected, path = clone(MODELS[kind]).fit(X[:310], Y[:310]), tmp_path / "model.skcl"
    save(expected, path)
    labels = [3] if kind == "landmarks" else [3, 300]  # a new class would change the landmarks
    for row, label in zip(X[310:], labels, strict=False):
        before = psutil.Process().io_counters().write_chars
        with editing(path) as model:
            for each in (model, expected):
                if kind == "fusion":
                    each.add_classes({300: X[0]})
                each.partial_fit([row], [label])
        assert psutil.Process().io_counters().write_chars - before < 300 * 280 * 8
        assert_same_model(load(path), expected, X[-9:])


def test_a_file_follows_updates_and_corrections_exactly(tmp_path):
    """The same few rows pass through the tail, its joins, the base and the sums."""
    model = RAILPrimal(alpha=0.5, n_components=None, normalize=False, keep_rows=True, balance=0)
    rows, path = X[:, :40], tmp_path / "model.skcl"
    labels = {str(row): row % 32 for row in range(32)}
    model.fit(rows[:32], list(labels.values()), ids=list(labels))
    for row in range(32, 62):
        labels[str(row)] = row % 34
        model.partial_fit([rows[row]], [row % 34], ids=[str(row)])
        if row % 7 == 0:
            del labels[str(row - 1)]
            model.forget_ids([str(row - 1)])
        if row % 9 == 0:
            labels[str(row)] = 0
            model.relabel([str(row)], [0])
        save(model, path)
        model = load(path)
        targets = np.array(list(labels.values()))[:, None] == model.classes_
        ridge = Ridge(0.5, fit_intercept=False).fit(rows[list(map(int, labels))], targets)
        np.testing.assert_allclose(
            model.decision_function(rows[-9:]), ridge.predict(rows[-9:]), atol=1e-9
        )


def test_a_row_is_not_taken_for_a_forgotten_one_with_the_same_factor(tmp_path):
    rows, path = np.eye(17), tmp_path / "model.skcl"
    model = RAILPrimal(n_components=None, buffer_size=20).fit(rows[:16], range(16))
    save(model.partial_fit([rows[16]], [0], ids=["first"]), path)
    save(model.forget_ids(["first"]).partial_fit([-rows[16]], [0]), path)
    assert load(path).decision_function([-rows[16]])[0, 0] > 0
