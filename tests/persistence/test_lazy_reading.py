"""A large file is read in parts, and a compact one leaves parts out."""

import json
import pickle
import shutil

import numpy as np
import pytest

from skcl import RAILDual, RAILFusion, RAILPrimal, load, save
from skcl.persistence import ModelFileError, _files, editing
from skcl.persistence._database import Database
from tests.helpers import assert_same_model, blobs, python
from tests.persistence.test_damage import rewrite, run_sql
from tests.persistence.test_round_trip import V2

X, Y = blobs(200)
MODELS = {
    "dual": RAILDual,
    "primal": lambda: RAILPrimal(n_components=300),
    "folded": lambda: RAILPrimal(n_components=100),
    "fusion": lambda: RAILFusion(RAILDual(), dict(enumerate(X[:4]))),
}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(_files, "READ_WHOLE", 0)
    return tmp_path / "model.skcl"


def damage_a_factor(path):
    state = json.loads(Database(path).header["model"])["state"]
    state = state["estimator"]["state"] if "estimator" in state else state
    name = (state.get("folded") or state)["factor"][0]["diagonal"]
    run_sql(path, f"UPDATE pieces SET bytes = zeroblob(length(bytes)) WHERE name = '{name}'")


@pytest.mark.parametrize("kind", MODELS)
def test_predicting_needs_no_factor_and_an_update_checks_it(kind, path, monkeypatch):
    model = MODELS[kind]().fit(X, Y)
    save(model, path)
    expected = model.predict_proba(X)
    damage_a_factor(path)
    monkeypatch.delattr("skcl.rail._state.fit_calibration")
    loaded = load(path)
    np.testing.assert_allclose(loaded.predict_proba(X), expected, atol=1e-9)
    with pytest.raises(ModelFileError, match="damaged"):
        loaded.partial_fit(X[:1], Y[:1])


@pytest.mark.parametrize("kind", ["dual", "primal"])
@pytest.mark.parametrize("fate", ["deleted", "replaced", "overwritten", "pickled"])
def test_loaded_model_outlives_its_file(kind, fate, path, tmp_path):
    save(MODELS[kind]().fit(X[:150], Y[:150]), path)
    save(RAILDual(), tmp_path / "other")
    loaded = pickle.loads(pickle.dumps(load(path))) if fate == "pickled" else load(path)
    if fate == "overwritten":
        shutil.copyfile(tmp_path / "other", path)
    elif fate == "replaced":
        save(RAILDual(), path)
    else:
        path.unlink()
    if (kind, fate) == ("primal", "overwritten"):  # it has not read its rows yet
        with pytest.raises(ModelFileError, match="overwritten while in use"):
            loaded.partial_fit(X[150:], Y[150:])
        return
    assert_same_model(loaded.partial_fit(X[150:], Y[150:]), MODELS[kind]().fit(X, Y), X)


def test_a_large_file_of_version_2_is_read_in_parts(path):
    lazy = load(shutil.copy(V2 / "folded.skcl", path))
    save(lazy, path)
    assert_same_model(
        lazy.partial_fit(X[:3, :5], ["red"] * 3),
        load(path).partial_fit(X[:3, :5], ["red"] * 3),
        X[:, :5],
    )


def test_compact_file_grows_with_the_rows_and_stays_compact(path):
    X, y = blobs(1000, 10, 48)
    save(RAILDual().fit(X[:999], y[:999]), path, compact=True)
    with editing(path) as model:
        model.partial_fit(X[999:], y[999:])
    assert path.stat().st_size < 1000 * (8 * (48 + 10) + 48) + 50_000  # the last for SQLite
    assert_same_model(load(path), RAILDual().fit(X, y), X)


def test_info_needs_no_torch(path):
    save(RAILDual().fit(X, Y), path)
    code = (
        f"import sys, skcl.cli; skcl.cli.main(['info', r'{path}']); print('torch' in sys.modules)"
    )
    printed = python("-c", code).splitlines()
    assert "rows held:        200" in printed
    assert printed[-1] == "False"


def test_a_setting_that_a_record_lacks_does_not_take_todays_default(path):
    save(RAILDual().fit(X, Y), path)
    file = Database(shutil.copy(path, path.with_name("copy")))
    record = json.loads(file.header["model"])
    del record["params"]["gamma"]
    rewrite(file, path, record)
    with pytest.raises(ModelFileError, match="a parameter of RAILDual is missing"):
        load(path)
