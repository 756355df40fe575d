"""What every classifier promises, on every device."""

import io
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import skcl
from skcl import DUCTClassifier, RAILDual, RAILDualCV, RAILFusion, RAILPrimal, RAILPrimalCV
from skcl.pipeline import IncrementalPipeline, make_pipeline
from tests.helpers import ADAPTERS, assert_same_model, blobs, python

X, Y = blobs()
VOCABULARY = dict(enumerate(np.random.default_rng(0).normal(size=(5, 6)) * 0.1 + blobs(5, 5)[0]))


@pytest.fixture(params=[*ADAPTERS, "fusion", "duct", "tuned"])
def model(request, device):
    if request.param == "fusion":
        return RAILFusion(RAILDual(device=device), VOCABULARY)
    if request.param == "tuned":
        return RAILDualCV(device=device)
    if request.param == "duct":
        return DUCTClassifier(epochs=2, random_state=0, device=device)
    return ADAPTERS[request.param](device=device)


# For what is settled before the rows reach a primal's buffer.
each_kind = pytest.mark.parametrize(
    "model", ["dual", "kept", "fusion", "duct", "tuned"], indirect=True
)


def expected_failures(estimator):
    if isinstance(estimator, IncrementalPipeline):
        reason = "A pipeline fits its steps in place. scikit-learn's own fails this check too."
        checks = "check_estimators_overwrite_params", "check_dont_overwrite_parameters"
        return dict.fromkeys(checks, reason)
    reason = (
        "Copies of unscaled rows make the cubic kernel nearly singular, and leaving them out "
        "amplifies rounding: probabilities agree to 1e-8, where the check asks for 1e-9."
    )
    poly = getattr(estimator, "kernel", None) == "poly"
    return {"check_sample_weight_equivalence_on_dense_data": reason} if poly else {}


@parametrize_with_checks(
    [
        RAILDual(),
        RAILDual(kernel="poly", normalize=False),
        RAILPrimal(n_components=200, buffer_size=0),
        RAILDualCV(n_landmarks=12),
        RAILPrimalCV(n_components=200),
        DUCTClassifier(epochs=3, random_state=0),
        make_pipeline(StandardScaler(), RAILDual()),
    ],
    expected_failed_checks=expected_failures,
)
@pytest.mark.filterwarnings("ignore:DUCT treats")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_valid_tag_types,
    ],
)
def test_fusion_passes_the_checks_that_do_not_choose_its_labels(check):
    check("RAILFusion", RAILFusion(RAILDual(), {"cat": [1, 0], "dog": [0, 1]}))


@each_kind
@pytest.mark.parametrize(
    ("X_bad", "y_bad", "message"),
    [
        (X, Y.astype(str), "labels are numbers|no class embedding"),
        (X[:2], [0, None], "None"),
        (X[:2], [0, np.nan], "NaN"),
        (X[:2], ["a", np.nan], "nan"),
        (X[:2], [0, "a"], "mixes"),
        (X[:2], [0.5, 1.2], "continuous"),
        (X[:2], [0], "inconsistent"),
        (X * np.nan, Y, "NaN"),
        (X * np.inf, Y, "infinity"),
        (X[:, :5], Y, "features"),
        (X[:0], Y[:0], "0 sample"),
    ],
)
def test_bad_batch_is_refused_and_changes_nothing(model, X_bad, y_bad, message):
    before = pickle.dumps(model.fit(X, Y))
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X_bad, y_bad)
    assert_same_model(model, pickle.loads(before), X)
    np.testing.assert_array_equal(model.class_count_, pickle.loads(before).class_count_)


def test_refused_fit_keeps_the_old_model_or_none(model):
    with pytest.raises(ValueError, match="continuous"):
        model.partial_fit(X[:, :4], Y + 0.5)
    assert not hasattr(model, "n_features_in_")
    expected = model.fit(X, Y).decision_function(X)
    with pytest.raises(ValueError, match="continuous"):
        model.fit(X[:, :4], Y + 0.5)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-10)


def _read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


@each_kind
@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a.astype(np.float16),
        lambda a: a.astype(np.float32),
        lambda a: a.astype(np.int8),
        _read_only,
        np.asfortranarray,
        lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
        lambda a: pd.DataFrame(a, columns=list("abcdef")),
        lambda a: torch.tensor(a, requires_grad=True),
        lambda a: torch.tensor(a, dtype=torch.bfloat16),
        np.ndarray.tolist,
    ],
)
def test_any_array_gives_the_float64_result(model, convert):
    whole = np.round(10 * X)
    expected = clone(model).fit(whole, Y).decision_function(whole)
    scores = model.fit(convert(whole), torch.tensor(Y)).decision_function(convert(whole))
    assert type(scores) is np.ndarray
    np.testing.assert_allclose(scores, expected, atol=1e-9)


def test_callers_data_is_neither_changed_nor_kept(model):
    rows, labels = X.copy(), Y.copy()
    expected = clone(model).fit(X, Y).partial_fit(X[:30], Y[:30])
    model.fit(rows, labels)
    np.testing.assert_array_equal(rows, X)
    rows[:], labels[:] = 0, 1
    assert_same_model(model.partial_fit(X[:30], Y[:30]), expected, X)


def test_memory_mapped_model_goes_on_learning(model, tmp_path):
    path = tmp_path / "model.joblib"
    joblib.dump(model.fit(X[:30], Y[:30]), path)
    before = path.read_bytes()
    loaded = joblib.load(path, mmap_mode="r").partial_fit(X[30:], Y[30:])
    assert_same_model(loaded, model.partial_fit(X[30:], Y[30:]), X)
    assert path.read_bytes() == before


def test_pickle_holds_no_tensor(model):
    class NoTensors(pickle.Pickler):
        def persistent_id(self, value):
            assert not isinstance(value, torch.Tensor)

    model.fit(X, Y).predict_proba(X)
    NoTensors(io.BytesIO()).dump(model)


def test_probabilities_keep_the_ranking(model):
    model.fit(*blobs(100, 5, noise=1.5))
    scores, probabilities = model.decision_function(X), model.predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities >= 0).all()
    np.testing.assert_array_equal(probabilities.argsort(axis=1), scores.argsort(axis=1))


def test_no_tensor_is_made_on_the_default_device(model):
    """A tensor made without naming its device would land on meta, and fail or give no values."""

    def use(model):
        model.partial_fit(X[:30], Y[:30]).partial_fit(X[30:], Y[30:])
        if not isinstance(model, DUCTClassifier):
            model.merge(clone(model).fit(X[:9], Y[:9])).forget(X[:3], Y[:3])
        return model.rename_classes({0: 1, 1: 0}).predict_proba(X)

    expected = use(clone(model))
    with torch.device("meta"):
        np.testing.assert_allclose(use(model), expected, atol=1e-8)


def test_no_global_is_set(model):
    def snapshot():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()  # noqa: NPY002
        return (
            generators,
            torch.get_num_threads(),
            torch.get_default_dtype(),
            torch.is_grad_enabled(),
        )

    before = snapshot()
    model.fit(X, Y).predict_proba(X)
    assert snapshot() == before


def test_works_under_inference_mode(model):
    expected = clone(model).fit(X, Y).partial_fit(X, Y)
    with torch.inference_mode():
        model.fit(X, Y).predict(X)
    assert_same_model(model.partial_fit(X, Y), expected, X)


@pytest.mark.parametrize("name", ["cuda:99", "tpu", "meta", 3])
@pytest.mark.parametrize("kind", [RAILDual, RAILPrimal, DUCTClassifier])
def test_absent_device_is_a_clear_error(kind, name):
    with pytest.raises(ValueError, match='"auto"'):
        kind(device=name).fit(X, Y)


def test_unfitted_classifier_says_so():
    with pytest.raises(NotFittedError):
        RAILPrimal().components_  # noqa: B018


def test_import_is_light():
    code = (
        "import sys, skcl, skcl.cli; assert 'torch' not in sys.modules\n"
        "from skcl import *; import skcl.embedding, skcl.plotting, skcl.datasets\n"
        "print({'open_clip', 'transformers', 'ot', 'matplotlib'} & set(sys.modules))"
    )
    assert python("-c", code).strip() == "set()"
    assert "RAILDual" in dir(skcl)
