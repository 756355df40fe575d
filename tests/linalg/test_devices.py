import copy
import warnings

import joblib
import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from skcl import DUCTClassifier, ImageClassifier, RAILDual, RAILPrimal, load, save
from skcl._compute import CPU, full_precision, resolve_device
from skcl._linalg import cholesky
from skcl._linalg.dual import DualSolver
from skcl._linalg.kernels import Kernel
from skcl._linalg.landmarks import Landmarks
from skcl._linalg.primal import PrimalSolver
from skcl._linalg.rows import Rows
from skcl.embedding import ViTEmbedder, encoder_of
from skcl.persistence import read_summary
from skcl.rail import _shards
from skcl.runtime import probe_images
from tests.helpers import assert_same_model, blobs, python, save_tiny


class OnlyMeta(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        tensors = [v for v in (*args, result) if isinstance(v, torch.Tensor)]
        assert all(tensor.is_meta for tensor in tensors), function
        return result


@pytest.mark.usefixtures("small_strips")
@pytest.mark.parametrize("kind", ["rbf", "poly", "primal", "landmarks"])
def test_solvers_stay_on_their_device_and_never_read_a_value(kind, monkeypatch):
    """A meta tensor has no values, so any round trip to the host fails."""
    checks = []
    monkeypatch.setattr(cholesky, "check_factor", checks.append)
    x = torch.empty(40, 6, dtype=torch.float64, device="meta")
    rows = Rows(x, x.new_empty(40, dtype=torch.int64), x.new_empty(40))
    with OnlyMeta():
        if kind == "primal":
            solver = PrimalSolver.start(0.1, x.new_empty(50, 6), rows[:0])
        elif kind == "landmarks":
            landmarks = Landmarks(Kernel("rbf"), x[:30], *[rows.weights] * 4, n_rows=40)
            solver = PrimalSolver.start(0.1, landmarks, rows[:0]).widened(30).folding([rows])
        else:
            solver = DualSolver.start(0.1, Kernel(kind), rows[:0])
        solver = solver.widened(30).appended(rows).appended(rows[:1])
        assert solver.scores_by_solve(x[:1]).shape == (1, 30)
        if kind != "landmarks":
            assert solver.solution.scores(x).shape == (40, 30)
        if kind == "primal":
            assert sum(map(len, solver.moments().factorised(0.1))) == 50
    assert len(checks) == 2 + (kind in ("primal", "landmarks"))  # once an update, not once a strip


@pytest.fixture(params=["overall", "per backend"])
def reduced_precision(request):
    switches = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    before = [switch.fp32_precision for switch in switches]
    if request.param == "overall":
        torch.set_float32_matmul_precision("medium")
    else:
        switches[0].fp32_precision, switches[1].fp32_precision = "tf32", "bf16"
    yield lambda: [switch.fp32_precision for switch in switches]
    torch.set_float32_matmul_precision("highest")
    switches[0].fp32_precision, switches[1].fp32_precision = before


def test_reduced_precision_never_reaches_the_solvers(make, device, reduced_precision):
    seen = set()

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in ("addmm_", "mm", "matmul"):
                seen.add((*reduced_precision(), torch.is_autocast_enabled(device)))
            return function(*args, **(kwargs or {}))

    X, y = blobs()
    with torch.autocast(device, torch.bfloat16), Watch():
        scores = make(dtype="float32").fit(X, y).decision_function(X)
    assert seen == {("ieee", "ieee", False)}
    assert scores.dtype == np.float32
    assert reduced_precision() == ["tf32", "bf16"]


def test_convolutions_are_exact_and_their_switches_are_left_as_they_were():
    """In a new process, because cuDNN's switch starts in a state that cannot be set."""
    script = """
import torch
from skcl._compute import full_precision
cudnn, onednn = torch.backends.cudnn, torch.backends.mkldnn
def follows():
    with torch.backends.flags(fp32_precision="ieee"):
        return cudnn.conv.fp32_precision == "ieee"
def show():
    print(cudnn.conv.fp32_precision, onednn.conv.fp32_precision)
followed = follows()
for _ in range(2):
    with full_precision(cudnn=True):
        show()
    show()
    print(cudnn.allow_tf32, follows() == followed)
    cudnn.conv.fp32_precision, onednn.conv.fp32_precision, followed = "tf32", "bf16", False
"""
    by_default, when_set = np.reshape(python("-c", script).splitlines(), (2, 3)).tolist()
    assert by_default == ["ieee none", "tf32 none", "True True"]
    assert when_set == ["ieee ieee", "tf32 bf16", "True True"]


def test_convolutions_agree_with_float64(device, tmp_path):
    import transformers

    config = transformers.ResNetConfig(hidden_sizes=[64, 64], depths=[1, 1], layer_type="basic")
    embedder = ViTEmbedder(save_tiny(transformers.ResNetModel(config), tmp_path, 64), device=device)
    encoder = encoder_of(embedder)
    in_float64 = copy.deepcopy(encoder.network).cpu().double()(encoder.probe_pixels.double())
    duct = DUCTClassifier(embedder, epochs=1, learning_rate=1e-20, device=device)
    images = probe_images()
    with warnings.catch_warnings(action="ignore"):  # of so few rows
        duct.fit(images, [0, 1, 1])
    for features in (embedder.transform(images), duct.transform(images)):
        assert np.abs(features - in_float64.numpy()).max() < 1e-5 * in_float64.max().item()


def test_a_switch_that_followed_the_general_one_goes_on_following_it():
    switch = torch.backends.cuda.matmul
    switch.fp32_precision = "none"
    with torch.backends.flags(fp32_precision="tf32"):
        assert switch.fp32_precision == "tf32"
        with full_precision():
            assert switch.fp32_precision == "ieee"
    assert switch.fp32_precision != "tf32"


def test_loading_and_describing_a_model_leave_a_gpu_alone(tmp_path, monkeypatch):
    """Any use of the GPU that is claimed here would fail, unless there is one."""
    save(RAILDual(device="cpu").fit(*blobs()), tmp_path / "m.skcl")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in ("is_available", "current_device", "get_device_capability", "mem_get_info"):
        monkeypatch.setattr(torch.cuda, name, lambda *_: pytest.fail("started CUDA"))
    for device in ("auto", "cuda", "cuda:0"):
        assert load(tmp_path / "m.skcl", device).state_.solver.device.type == "cpu"
    assert read_summary(tmp_path / "m.skcl")["rows_held"] == 60


@pytest.fixture
def claim_gpu(monkeypatch):
    """Give torch's answers for a GPU of some capability, and a build for some architectures."""

    def claim(capability, architectures):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", architectures.split)

    return claim


@pytest.mark.parametrize(
    ("capability", "architectures"),
    [((6, 1), "sm_75 sm_120 compute_120"), ((12, 0), "sm_80 sm_90a"), ((7, 0), "sm_75")],
)
def test_a_gpu_that_torch_has_no_code_for(claim_gpu, capability, architectures):
    claim_gpu(capability, architectures)
    with pytest.warns(
        UserWarning, match="on the CPU.*capability is {}.{}".format(*capability)
    ) as w:
        assert RAILDual().fit(*blobs()).score(*blobs()) > 0.9
    assert len(w) == 1
    with pytest.raises(ValueError, match=r"no code for the GPU.*--device cpu"):
        RAILDual(device="cuda").fit(*blobs())


@pytest.mark.parametrize(
    ("capability", "architectures"),
    [((8, 9), "sm_75 sm_86"), ((12, 0), "sm_90 compute_90"), ((9, 4), "gfx90a gfx942")],
)
def test_a_gpu_that_torch_has_code_for(claim_gpu, capability, architectures):
    claim_gpu(capability, architectures)
    assert resolve_device("auto") == resolve_device("cuda") == torch.device("cuda:1")


def test_a_forked_worker_that_cannot_start_cuda_takes_the_cpu(claim_gpu, monkeypatch):
    def refuse():
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess.")

    claim_gpu((9, 0), "sm_90")
    monkeypatch.setattr(torch.cuda, "current_device", refuse)
    with pytest.warns(UserWarning, match="on the CPU.*forked"):
        assert resolve_device("auto") == CPU


def test_each_shard_finds_its_own_device(monkeypatch):
    asked = []
    monkeypatch.setattr(_shards, "resolve_device", lambda name: asked.append(name) or CPU)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with joblib.parallel_config(backend="threading"):
        RAILPrimal(n_components=20, buffer_size=0, n_jobs=2).fit(*blobs(4000))
    assert asked == ["auto", "auto"]


def test_a_step_that_float16_skips_is_taken_again(monkeypatch):
    def fitted():
        return DUCTClassifier(epochs=2, random_state=0, device="cpu").fit(*blobs())

    expected, scaler, scalers = fitted(), torch.amp.GradScaler, []

    class Overflowing(scaler):
        """Gradients overflow until the scale has been halved three times."""

        def __init__(self, *arguments, **options):
            super().__init__("cpu", init_scale=8.0)
            scalers.append(self)

        def scale(self, loss):
            return super().scale(loss) * (torch.inf if self.get_scale() > 1 else 1)

    monkeypatch.setattr(torch.amp, "GradScaler", Overflowing)
    assert_same_model(fitted(), expected, blobs()[0])
    assert {scaler.get_scale() for scaler in scalers} == {1}


def test_undo_outlasts_a_move_between_devices(vit, photos, monkeypatch):
    model = ImageClassifier(vit, "primal", keep_rows=False, width=20, device="cpu")
    model.learn(photos / "day")
    # To torch this is another device, and so it copies each tensor.
    monkeypatch.setattr("skcl.rail._learner.resolve_device", lambda _: torch.device("cpu", 0))
    assert "red" in model.rename_classes({"red": "rose"}).undo().classes_
    model.learn(photos / "night")
    with pytest.raises(ValueError, match="sums of a primal"):
        model.undo()
