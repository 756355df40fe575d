"""A device that calls itself CUDA, and refuses what CUDA refuses. It computes on the CPU.

A tensor is on it if its storage is marked, so views and parameters follow. It shows mixed devices
and a missing ``.cpu()``, and nothing of a GPU's kernels, memory or speed. It holds for one thread.
"""

from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

HAS_REAL_GPU = torch.cuda.is_available()
GPU = torch.device("cuda", 0)
_MEMORY = 1 << 34
# These take tensors of two devices, and what they give is where their first one is.
_MIXING = {"copy_", "__deepcopy__", "expand_as", "view_as", "_has_compatible_shallow_copy_type"}
_INDEXING = {"__getitem__", "__setitem__"}
_CUDA = {
    "is_available": lambda: True,
    "device_count": lambda: 1,
    "current_device": lambda: 0,
    "get_device_capability": lambda index=None: (9, 0),
    "get_arch_list": lambda: ["sm_90"],
    "is_bf16_supported": lambda **options: True,
    "is_current_stream_capturing": lambda: False,
    "mem_get_info": lambda device=None: (_MEMORY, _MEMORY),
    "memory_reserved": lambda device=None: 0,
    "memory_allocated": lambda device=None: 0,
    "device": nullcontext,
}


def _tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    is_nested = isinstance(value, list | tuple)
    return [tensor for item in value for tensor in _tensors_in(item)] if is_nested else []


def _devices_in(args, options):
    return [one for one in (*args, options.get("device")) if isinstance(one, str | torch.device)]


def _is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _put_on_gpu(result, but=()):
    staying = [tensor.untyped_storage() for tensor in but]
    for tensor in _tensors_in(result):
        if not any(tensor.untyped_storage() is storage for storage in staying):
            tensor.untyped_storage().on_gpu = True
    return result


def _moved(tensor, to_gpu):
    if _is_on_gpu(tensor) == to_gpu:
        return tensor
    return _put_on_gpu(tensor.clone()) if to_gpu else tensor.clone()


def _to(tensor, *args, **options):
    to_gpu, dtype = _is_on_gpu(tensor), None
    for value in (*args, *options.values()):
        if isinstance(value, Tensor):
            to_gpu, dtype = _is_on_gpu(value), value.dtype
        elif isinstance(value, str | torch.device):
            to_gpu = torch.device(value).type == "cuda"
        elif isinstance(value, torch.dtype):
            dtype = value
    moved = _moved(tensor, to_gpu).to(dtype=dtype, copy=options.get("copy", False))
    return _put_on_gpu(moved) if to_gpu else moved


def _must_agree(name, args, options):
    """Return the tensors that must share a device. A CPU's scalars and indices go with any."""
    if name in _MIXING:
        return args[:1]
    if name in _INDEXING:
        return [args[0], *filter(_is_on_gpu, _tensors_in(args[1]))]
    tensors = _tensors_in([args, options])
    return [tensor for tensor in tensors if tensor.ndim or _is_on_gpu(tensor)]


class PretendGPU(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        options, name = dict(kwargs or {}), function.__name__
        if "meta" in map(str, _devices_in(args, options)):
            return function(*args, **options)
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "type_as"):
            return _to(*args, **options)
        if name in ("cpu", "cuda"):
            return _moved(args[0], to_gpu=name == "cuda")
        if name in ("__set__", "_parse_to", "device"):
            return function(*args, **options)
        if name in ("numpy", "__array__") and _is_on_gpu(args[0]):
            if not options.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy.")
            return function(*args, **options).copy()
        if options.get("device") is not None:
            to_gpu = torch.device(options["device"]).type == "cuda"
            result = function(*args, **options | {"device": "cpu"})
            return _moved(result, to_gpu)

        places = {_is_on_gpu(tensor) for tensor in _must_agree(name, args, options)}
        if len(places) > 1:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}.")
        given = _tensors_in([args, options])
        result = function(*args, **options)
        return _put_on_gpu(result, but=given) if True in places else result

    def _attribute(self, getter, tensor):
        value = getter(tensor)
        if not _is_on_gpu(tensor):
            return value
        answers = {Tensor.device: GPU, Tensor.is_cuda: True, Tensor.is_cpu: False}
        return answers.get(getter.__self__, _put_on_gpu(value))


@contextmanager
def pretending():
    with pytest.MonkeyPatch.context() as patch, PretendGPU():
        for name, answer in _CUDA.items():
            patch.setattr(torch.cuda, name, answer)
        # Or an optimiser would ask the driver whether a graph is being captured.
        patch.setattr(torch.accelerator, "current_accelerator", lambda **options: None)
        yield
