import os
import signal
import time

import dask
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from PIL import Image

from skcl import ImageClassifier, RAILPrimal, load
from skcl.cli import main
from skcl.datasets import load_images
from skcl.embedding import ViTEmbedder
from tests.helpers import assert_same_model, blobs, picture
from tests.persistence.processes import START_METHOD, exit_status_of

X, Y = blobs(4000, 5, 40, noise=2)


def primal(**params):
    return RAILPrimal(n_components=80, device="cpu", **params)


LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client():
    assert exit_status_of("") == 0  # so that the workers, too, are forked with the imports done
    with (
        dask.config.set({"distributed.worker.multiprocessing-method": START_METHOD}),
        LocalCluster(n_workers=2, threads_per_worker=1, **LOCAL) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_shards_equal_one_process(backend):
    weights = np.arange(4000) % 3
    with joblib.parallel_config(backend=backend):
        model = (
            primal(n_jobs=2)
            .fit(X[:9], Y[:9], weights[:9])
            .partial_fit(X[9:], Y[9:], None, weights[9:])
        )
    assert_same_model(model, primal().fit(X, Y, weights), X)


def test_a_cluster_of_one_thread_does_the_work(vit, photos, monkeypatch):
    monkeypatch.setattr("skcl.embedding._base._SHARD_IMAGES", 2)
    paths = load_images(photos).paths[::7]
    in_this_process = {"processes": False, "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **LOCAL, **in_this_process) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        features = ViTEmbedder(vit, n_jobs=-1).transform(paths)
        (worker,) = cluster.workers.values()
        assert worker.state.executed_count == 4
    np.testing.assert_allclose(features, ViTEmbedder(vit).transform(paths), atol=1e-5)


def test_each_worker_loads_the_encoder_once(client, vit, photos, monkeypatch):
    monkeypatch.setattr("skcl.embedding._base._SHARD_IMAGES", 4)
    paths = load_images(photos).paths
    with joblib.parallel_config(backend="dask"):
        features = ViTEmbedder(vit, n_jobs=-1).transform(paths)
    np.testing.assert_allclose(features, ViTEmbedder(vit).transform(paths), atol=1e-5)

    def loads():
        from skcl.embedding._encoder import _load

        return _load.cache_info()[:2]

    hits, misses = zip(*client.run(loads).values(), strict=True)
    assert max(misses) == 1
    assert sum(hits) + sum(misses) == 12


def test_workers_see_the_whole_image(client, hub_clip):
    images = [picture("red", seed, (60, 20)) for seed in range(2)]
    squares = [image.resize((16, 16), Image.Resampling.BICUBIC) for image in images]
    expected = ViTEmbedder(hub_clip).transform(squares)
    for backend in ("dask", "threading"):
        with joblib.parallel_config(backend=backend):
            features = ViTEmbedder(hub_clip, resize="whole", n_jobs=2).transform(images)
        np.testing.assert_allclose(features, expected, atol=1e-4)


def test_learn_embeds_on_the_workers_and_outlasts_one(client, vit, photos, tmp_path, monkeypatch):
    """The workers are in another folder, and one dies at its fifth image."""
    monkeypatch.setattr("skcl.embedding._base._SHARD_IMAGES", 6)
    monkeypatch.chdir(photos)
    log, model = tmp_path / "decoded", tmp_path / "model"

    def log_and_die():
        from skcl._images import Picture

        pixels, calls = Picture.pixels, []

        def logged(picture, *args):
            calls.append(1)
            if len(calls) >= 5 and not log.with_name("killed").exists():
                log.with_name("killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            if picture.path:
                with log.open("a") as file:
                    print(picture.path, file=file)
            return pixels(picture, *args)

        Picture.pixels = logged

    client.run(log_and_die)
    arguments = "learn", str(model), ".", "--encoder", vit, "--scheduler", client.scheduler.address
    assert main([*arguments, "--method", "dual"]) == 0
    assert log.with_name("killed").exists()
    assert log.read_text()
    expected = ImageClassifier(vit, "dual")
    expected.learn(photos)
    assert load(model).encoder_.n_jobs is None
    assert_same_model(load(model), expected, load_images(photos).paths, atol=1e-3)
    client.wait_for_workers(2)


def test_fit_survives_a_killed_worker(client, tmp_path, monkeypatch):
    monkeypatch.setattr("skcl.rail._shards._SHARD_BYTES", 250 * X[0].nbytes)
    marker = tmp_path / "killed"

    def die_at_the_third_shard():
        from skcl._linalg.moments import Moments

        add, calls = Moments.add_rows_, []

        def add_or_die(*args):
            calls.append(1)
            time.sleep(0.05)
            if len(calls) == 3 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return add(*args)

        Moments.add_rows_ = add_or_die

    client.run(die_at_the_third_shard)
    with joblib.parallel_config(backend="dask"):
        model = primal(n_jobs=-1).fit(X, Y)
    assert marker.exists()
    assert_same_model(model, primal().fit(X, Y), X)
