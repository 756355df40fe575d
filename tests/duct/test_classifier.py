import copy
import pickle

import numpy as np
import pytest
import sklearn
import torch
from sklearn.base import clone
from sklearn.model_selection import cross_validate
from sklearn.preprocessing import normalize
from torch import nn
from torchvision.transforms import v2

from skcl import DUCTClassifier
from skcl._training import _blocks, _inputs, _trainer
from skcl.datasets import load_images
from skcl.duct import _backbone, _frozen
from skcl.embedding import CLIPEmbedder, ViTEmbedder, encoder_of
from skcl.model_selection import SequentialDomainSplit, evaluate_orders
from tests.helpers import assert_same_model, blobs

X, Y = blobs(90)
GROUPS = np.repeat(["z", "a", "m"], 30)


def duct(backbone=None, **params):
    return DUCTClassifier(backbone, **{"epochs": 2, "random_state": 0} | params)


@pytest.fixture(scope="module")
def images(photos):
    return load_images(photos)


@pytest.fixture(params=["vit", "clip"])
def embedder(request, vit, clip):
    return ViTEmbedder(vit) if request.param == "vit" else CLIPEmbedder(clip)


def test_fit_replays_domains_in_order_of_appearance():
    model = duct()
    for domain in "zam":
        model.partial_fit(X[domain == GROUPS], Y[domain == GROUPS])
    assert_same_model(duct().fit(X, Y, groups=GROUPS), model, X, atol=0)
    assert not np.allclose(
        duct(random_state=1, batch_size=8).fit(X, Y).transform(X),
        duct(batch_size=8).fit(X, Y).transform(X),
    )


@pytest.mark.parametrize("routing", [True, False])
def test_groups_reach_fit_in_cross_validation(routing):
    passed = {"params": {"groups": GROUPS}} | ({} if routing else {"groups": GROUPS})
    with sklearn.config_context(enable_metadata_routing=routing):
        result = cross_validate(
            duct(), X, Y, cv=SequentialDomainSplit(), return_estimator=True, **passed
        )
    assert [len(model.similarities_) for model in result["estimator"]] == [1, 2, 3]


@pytest.mark.parametrize("method", ["duct", "finetune", "class_means"])
def test_domains_may_lack_and_bring_classes(method):
    rows, y = blobs(120, 4, noise=0.2)
    y = np.array(["dog", "emu", "cat", "ant"])[y]
    model = duct(method=method).partial_fit(rows[y != "ant"], y[y != "ant"], classes=["yak"])
    model.partial_fit(rows[y != "dog"], y[y != "dog"])
    assert model.classes_.tolist() == ["ant", "cat", "dog", "emu", "yak"]
    assert model.class_count_.tolist() == [30, 60, 30, 60, 0]
    assert model.score(rows, y) > 0.95


@pytest.mark.parametrize("rows", [Y == 0, slice(4)])
def test_tiny_domain_warns_and_points_to_rail(rows):
    with pytest.warns(UserWarning, match="RAILDual"):
        duct().partial_fit(X[rows], Y[rows])


def test_coefs_are_the_heads_that_score():
    first = np.not_equal(Y, Y[0])
    model = duct().partial_fit(X[first], Y[first]).partial_fit(X, Y)
    assert np.isnan(model.coefs_[0]).any(axis=1).tolist() == (model.classes_ == Y[0]).tolist()
    heads = [coef / np.linalg.norm(coef, axis=1, keepdims=True) for coef in model.coefs_]
    scores = np.nanmax([normalize(model.transform(X)) @ head.T for head in heads], axis=0)
    np.testing.assert_allclose(model.decision_function(X), scores, atol=1e-12)


def test_retraining_and_transport_change_only_heads():
    whole, first = duct().fit(X, Y, GROUPS), duct().fit(X[:30], Y[:30])
    unmoved = duct(use_transport=False).fit(X, Y, GROUPS)
    np.testing.assert_array_equal(unmoved.coefs_[0], first.coefs_[0])
    np.testing.assert_array_equal(unmoved.coefs_[-1], whole.coefs_[-1])
    means = duct(use_retraining=False, use_transport=False).fit(X, Y, GROUPS)
    np.testing.assert_array_equal(means.transform(X), whole.transform(X))


def test_only_heads_grow_and_no_row_is_kept():
    rows, y = blobs(30, width=64)
    model, sizes = duct(), []
    for _ in range(4):
        sizes.append(len(pickle.dumps(model.partial_fit(rows, y))))
    assert max(np.diff(sizes)) < 2 * 3 * 64 * 8 + 30 * 3 * 8 + 1000 < 64 * 64 * 8
    assert not any(row.tobytes() in pickle.dumps(model) for row in rows)


@pytest.mark.parametrize("target", ["torch.optim.SGD.step", "ot.emd"])
def test_interrupted_update_changes_nothing(target, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    model, expected = duct().fit(X, Y), duct().fit(X, Y)
    with monkeypatch.context() as patch:
        patch.setattr(target, interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(X, Y + 1)
    assert_same_model(model, expected, X, atol=0)
    assert_same_model(model.partial_fit(X, Y + 1), expected.partial_fit(X, Y + 1), X, atol=0)


def test_refusals():
    model = duct().fit(X, Y)
    for update in (
        lambda: model.forget(X, Y),
        lambda: model.forget_classes([0]),
        lambda: model.merge(model),
        lambda: model.rename_classes({0: 1}),
    ):
        with pytest.raises(ValueError, match="exactly"):
            update()
    assert_same_model(model.rename_classes({0: 5}), duct().fit(X, np.where(Y, Y, 5)), X)
    with pytest.raises(ValueError, match="alpha_phi"):
        model.set_params(alpha_phi=0.1).partial_fit(X, Y)
    with pytest.raises(ValueError, match="learning_rate"):
        duct(learning_rate=1e300).fit(X, Y)


@pytest.mark.parametrize(
    ("embedder", "blocks"), [("vit", None), ("vit", 2), ("clip", None)], indirect=["embedder"]
)
def test_fine_tunes_a_copy_of_an_embedder(embedder, images, blocks, device):
    before = embedder.transform(images.paths)
    model = duct(embedder, trainable_blocks=blocks, device=device)
    model.fit(images.paths, images.labels, groups=images.domains)
    features = model.transform(images.paths)
    assert model.score(images.paths, images.labels) > 0.9
    assert np.abs(features - before).max() > 1e-4
    np.testing.assert_array_equal(embedder.transform(images.paths), before)
    again = clone(model).fit(images.paths, images.labels, groups=images.domains)
    for same in (again, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(
            same.transform(images.paths), features, atol=0 if device == "cpu" else 0.05
        )


def test_only_the_last_blocks_change(vit, images):
    model = duct(ViTEmbedder(vit), trainable_blocks=1).fit(images.paths, images.labels)
    backbone, merged = model.state_.networks(model.get_params())
    pairs = zip(merged.named_parameters(), backbone.network.parameters(), strict=True)
    changed = [name for (name, new), old in pairs if not torch.equal(new, old)]
    assert changed
    assert all(".2." in name for name in changed)


def test_frozen_part_runs_once_and_changes_no_result(embedder, images, monkeypatch, decoded):
    model = duct(embedder, trainable_blocks=2, epochs=3, learning_rate=0.05, device="cpu")
    features = clone(model).fit(images.paths, images.labels).transform(images.paths)
    assert len(decoded) == 2 * len(images)
    monkeypatch.setattr(_backbone.Backbone, "frozen_outputs", lambda *_: None)
    whole = model.fit(images.paths, images.labels).transform(images.paths)
    assert np.abs(whole - embedder.transform(images.paths)).max() > 0.1
    np.testing.assert_allclose(features, whole, atol=1e-4)


def test_the_last_block_skips_only_the_tokens_that_are_not_read(vit):
    def skipped(pooling):
        encoder = encoder_of(ViTEmbedder(vit, pooling=pooling, device="cpu"))
        cut = _blocks.find_cut(encoder.network, 1, encoder.probe_pixels)
        last = _blocks.Back(encoder.network, cut).blocks[-1]
        layers = map(last.get_submodule, cut.first_token_only)
        return sum(p.numel() for layer in layers for p in layer.parameters() if p.ndim > 1)

    assert skipped("first") == 2 * 16 * 16 + 2 * 16 * 24  # all but the keys and the values
    assert skipped("mean") == 0


def test_patch_dropout_trains_on_the_class_token_and_some_patches(vit, images):
    model = duct(ViTEmbedder(vit), trainable_blocks=2, learning_rate=0.01, device="cpu")
    start = model.backbone.transform(images.paths)
    whole = clone(model).fit(images.paths, images.labels).transform(images.paths)
    shuffled = clone(model).set_params(patch_dropout=1e-6, batch_size=1000)
    in_order = clone(model).set_params(batch_size=1000)
    np.testing.assert_allclose(
        *(m.fit(images.paths, images.labels).transform(images.paths) for m in (shuffled, in_order)),
        atol=1e-4,
    )
    some = model.set_params(patch_dropout=0.5).fit(images.paths, images.labels)
    moved = some.transform(images.paths) - start
    assert 1e-3 < np.linalg.norm(moved - (whole - start)) / np.linalg.norm(whole - start) < 1

    cut = _blocks.Cut(1, torch.zeros(1), torch.Size([9, 1]), any_order=True)
    kept = cut.drop_patches(torch.arange(9.0).repeat(20, 1), 0.75, np.random.RandomState(0))
    assert kept.shape == (20, 3)
    assert (kept[:, 0] == 0).all()
    assert (kept[:, 1] != kept[:, 2]).all()
    assert set(kept[:, 1:].flatten().tolist()) == set(range(1, 9))


def test_patch_dropout_is_refused_where_it_cannot_work(vit, images):
    with pytest.raises(ValueError, match="patch_dropout needs trainable_blocks"):
        duct(ViTEmbedder(vit), patch_dropout=0.5).fit(images.paths, images.labels)
    blocks = nn.Sequential(*(nn.Linear(4, 4) for _ in range(2)))
    by_place = nn.Sequential(blocks, nn.Flatten())
    X = np.random.default_rng(0).normal(size=(12, 5, 4))
    with pytest.raises(ValueError, match="in any order"):
        duct(by_place, trainable_blocks=1, patch_dropout=0.5).fit(X, np.arange(12) % 2)


def test_frozen_part_on_another_engine(vit, images, vnni):
    model = duct(ViTEmbedder(vit, backend="torch"), trainable_blocks=1, device="cpu")
    expected = model.fit(images.paths, images.labels).transform(images.paths)
    converted = model.set_params(backbone__backend="openvino").transform(images.paths)
    np.testing.assert_allclose(converted, expected, atol=1e-4)
    rounded = model.set_params(backbone__precision="fast").transform(images.paths)
    assert 1e-4 < np.abs(rounded - expected).max() < 0.3


@pytest.mark.parametrize("room", [True, False])
def test_an_evaluation_decodes_each_image_once_if_the_disk_has_room(
    vit, images, decoded, monkeypatch, room
):
    if not room:
        monkeypatch.setattr(_frozen, "_ROOM_FOR_AN_IMAGE", 1e18)
    model = duct(ViTEmbedder(vit), trainable_blocks=1, epochs=1)
    evaluate_orders(model, images.paths, images.labels, images.domains, orders=2)
    assert (len(decoded) == len(images)) == room
    assert model.backbone.cache_dir is None


def test_a_cpu_with_bfloat16_trains_in_it_and_predicts_in_float32(vit, images, monkeypatch):
    model = duct(ViTEmbedder(vit), trainable_blocks=2, learning_rate=0.01, device="cpu")
    start = model.backbone.transform(images.paths)
    monkeypatch.setattr(_trainer, "half_type", lambda device: torch.bfloat16)
    exact = clone(model).fit(images.paths, images.labels).transform(images.paths)
    monkeypatch.setattr(_trainer, "_WORTH_HALVING", 0)
    mixed = model.fit(images.paths, images.labels).transform(images.paths)
    assert 1e-4 < np.linalg.norm(mixed - exact) / np.linalg.norm(exact - start) < 0.1


def test_other_encoder_is_refused(vit, other_vit, images):
    model = duct(ViTEmbedder(vit), epochs=1).fit(images.paths, images.labels)
    with pytest.raises(ValueError, match="another encoder"):
        model.set_params(backbone__model=other_vit).partial_fit(images.paths, images.labels)


def test_any_module_with_its_buffers_left_alone(images):
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.AdaptiveAvgPool2d(1)
    network = nn.Sequential(*layers).train()
    before = copy.deepcopy(network.state_dict())
    preprocess = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    model = duct(network, preprocess=preprocess).fit(images.paths, images.labels, images.domains)
    torch.testing.assert_close(network.state_dict(), before, atol=0, rtol=0)
    assert network.training
    assert all(parameter.grad is None for parameter in network.parameters())
    merged = model.state_.networks(model.get_params())[1].cpu().state_dict()
    assert torch.equal(merged["1.running_mean"], before["1.running_mean"])
    assert not torch.equal(merged["0.weight"], before["0.weight"])


def test_module_on_arrays_is_independent_of_the_callers_copy():
    network = nn.Linear(6, 8)
    network.bias.requires_grad_(False)
    model = duct(network).fit(torch.tensor(X), Y)
    assert len(model.state_.learned.offset) == 1
    expected = model.decision_function(X)
    nn.init.zeros_(network.weight)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(X), expected)
    with pytest.raises(ValueError, match="needs a transformer"):
        duct(network, trainable_blocks=1).fit(X, Y)


def test_passes_add_up_to_the_batch(monkeypatch):
    network = nn.Linear(6, 8).double()
    split = duct(network, batch_size=30).fit(X, Y)
    monkeypatch.setattr(_backbone.Backbone, "pass_rows", 1000)
    assert_same_model(split, duct(network, batch_size=30).fit(X, Y), X)


def test_augmentation_crops_inside_the_image_and_flips_half():
    ramp = torch.linspace(0, 1, 32).expand(200, 1, 32, 32)
    rows = _inputs.crop_and_flip(ramp, np.random.RandomState(0))[:, 0, 0]
    span = rows[:, -1] - rows[:, 0]
    assert 80 < (span < 0).sum() < 120
    assert 0.45 < span.abs().min() < 0.7
    assert (rows.diff().abs() > 0).all()  # padding would repeat a value


def test_another_module_or_preprocess_is_refused():
    model = duct(nn.Linear(6, 4)).fit(X, Y)
    with pytest.raises(ValueError, match="another encoder"):
        copy.copy(model).set_params(backbone=nn.Linear(6, 4)).partial_fit(X, Y)
    with pytest.raises(ValueError, match="preprocess"):
        copy.copy(model).set_params(preprocess=v2.ToImage()).partial_fit(X, Y)
    model.set_params(backbone=copy.deepcopy(model.backbone)).partial_fit(X, Y)
    assert len(model.similarities_) == 2


def test_predicting_under_inference_mode_does_not_spoil_the_next_update():
    module = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 8).requires_grad_(False))
    model = duct(module).partial_fit(X, Y)
    with torch.inference_mode():
        model.predict(X)
    assert_same_model(model.partial_fit(X, Y), duct(module).fit(X, Y).partial_fit(X, Y), X)
