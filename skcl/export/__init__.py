"""A finished model as one ONNX graph, which runs without torch."""

from skcl.export._api import export_onnx, exported

__all__ = ["export_onnx"]
