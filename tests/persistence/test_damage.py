import json
import os
import pickle
import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from skcl import load, save
from skcl.persistence import ModelFileError
from skcl.persistence._database import Database, write_database
from tests.helpers import assert_same_model
from tests.persistence.models import ROWS
from tests.persistence.test_round_trip import V1, V2

NAMES = ["dual", "folded", "fusion", "duct"]
KINDS = st.sampled_from(NAMES)

whole_model = cache(load)


@settings(max_examples=400)
@given(KINDS, st.sampled_from([V1, V2, None]), st.data())
def test_damaged_bytes_give_the_model_or_a_refusal(saved, tmp_path, kind, old, data):
    folder = old or saved
    whole = (folder / f"{kind}.skcl").read_bytes()
    start = data.draw(st.integers(0, 8) | st.integers(0, len(whole)))
    end = data.draw(st.sampled_from([start, start + 1, start + 4, len(whole)]))
    (tmp_path / "model").write_bytes(whole[:start] + data.draw(st.binary(max_size=4)) + whole[end:])
    try:
        model = load(tmp_path / "model")
    except ModelFileError:
        return
    assert_same_model(model, whole_model(folder / f"{kind}.skcl"), ROWS, atol=0)


def rewrite(file, path, record):
    path.write_bytes(b"")
    write_database(
        path,
        {"model": json.dumps(record), "summary": "{}"},
        file.contents(),
        file.array,
        padded=False,
    )


def places(node, trail=()):
    """Yield every container, key and path of keys in a record."""
    items = (
        node.items() if isinstance(node, dict) else enumerate(node) if type(node) is list else ()
    )
    for key, value in items:
        yield node, key, (*trail, key)
        yield from places(value, (*trail, key))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    for kind in NAMES:
        save(load(V1 / f"{kind}.skcl"), folder / f"{kind}.skcl")
    return folder


# Changing one of these makes another valid model, so its scores may differ.
MEANINGFUL = {"params", "coefficients", "weights", "layer", "values", "heads", "offset"}


@settings(max_examples=400)
@given(
    KINDS,
    st.data(),
    st.sampled_from([None, -1, 0, 10**12, 1e300, "0", "3", "os.system", [], {}, [[]]]),
)
def test_wrong_record_with_a_right_checksum_is_refused_or_harmless(
    saved, tmp_path, kind, data, value
):
    file = Database(saved / f"{kind}.skcl")
    record = json.loads(file.header["model"])
    options = [place for place in places(record["state"]) if not MEANINGFUL & set(place[2])]
    node, key, _ = options[data.draw(st.integers(0, len(options) - 1))]
    node[key] = value
    rewrite(file, tmp_path / "model", record)
    try:
        model = load(tmp_path / "model")
    except ModelFileError:
        return
    assert_same_model(model, whole_model(saved / f"{kind}.skcl"), ROWS, atol=1e-9)


def test_foreign_files_are_refused_and_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "pickle").write_bytes(pickle.dumps(Trap()))
    (tmp_path / "empty").touch()
    save_file({"a": np.ones(2)}, tmp_path / "weights")
    os.mkfifo(tmp_path / "pipe")
    for name in ("pickle", "empty", "weights", "pipe", "."):
        with pytest.raises(ModelFileError, match="not a"):
            load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(statement)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 5", "upgrade skcl"),
        ("PRAGMA application_id = 7", "not a skcl model"),
        ("DROP TABLE header; CREATE VIEW header AS SELECT 1 AS key, 2 AS value", "other tables"),
        ("UPDATE arrays SET shape = '[1000000, 1000000]'", "damaged"),
        ("UPDATE arrays SET dtype = 'object'", "damaged"),
    ],
)
def test_other_databases_are_refused(tmp_path, statement, message):
    save(load(V2 / "dual.skcl"), tmp_path / "model")
    run_sql(tmp_path / "model", statement)
    with pytest.raises(ModelFileError, match=message):
        load(tmp_path / "model")
