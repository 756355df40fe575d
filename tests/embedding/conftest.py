from types import SimpleNamespace

import pytest
import torch

from skcl._compute import tensor_digest
from skcl.embedding import _conversion, _shortcut, to_onnx


@pytest.fixture(scope="session")
def exported():
    return {}


@pytest.fixture(autouse=True)
def exports(exported, monkeypatch):
    """The networks that a test converts. Tracing is slow, so each is traced once for all tests."""
    networks = []

    def export(network, example, *arguments, **options):
        networks.append(network)
        ramp = torch.linspace(-1, 1, example.numel()).reshape(example.shape)
        key = tuple(map(tensor_digest, [network(ramp), *network.parameters()]))
        if key not in exported:
            exported[key] = to_onnx(network, example, *arguments, **options)
        return exported[key]

    monkeypatch.setattr(_conversion, "to_onnx", export)
    return networks


@pytest.fixture
def libraries_not_imported(monkeypatch):
    """Hide from the shortcut that this process has imported transformers and open_clip."""
    monkeypatch.setattr(_shortcut, "sys", SimpleNamespace(modules={}))
