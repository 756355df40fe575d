"""A torch network as an ONNX graph, and the folder in which converted encoders are kept."""

import logging
import os
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from filelock import FileLock
from torch import Tensor, nn

from skcl._compute import tracing_network, view_of
from skcl.embedding._encoder import Encoder, first_line
from skcl.runtime import GRAPH, Run, conversions_folder, identity_of, is_installed, version_of

_RETRY_AFTER = 24 * 3600  # seconds; what failed may have lacked memory, or been half installed


class NotConverted(RuntimeError):
    """The network does not export."""


class EngineFailed(RuntimeError):
    """An engine does not load the graph, or does not compute from it what torch does."""


def require_installed(what: str, *packages: str) -> None:
    missing = [package for package in packages if not is_installed(package)]
    if missing:
        # On some machines the extra leaves OpenVINO out.
        install = "openvino" if missing == ["openvino"] else '"skcl[fast]"'
        raise RuntimeError(f"{what} needs {' and '.join(missing)}: pip install {install}.")


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the exporter's remarks on its own workings. Its result is checked instead."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)


def to_onnx(
    network: nn.Module,
    example: Tensor,
    names: tuple[str, ...],
    any_batch: bool,
    opset: int | None = None,
) -> "torch.onnx.ONNXProgram":
    """Return the graph of `network`, with `names` for its input and its outputs."""
    try:
        with tracing_network(), _quietly(), torch.inference_mode(False), torch.no_grad():
            program = torch.onnx.export(
                network,
                (example.clone(),),
                input_names=names[:1],
                output_names=names[1:],
                dynamic_shapes=({0: "batch"},) if any_batch else None,
                opset_version=opset,
                dynamo=True,
                verbose=False,
            )
    except MemoryError:
        raise
    except Exception as error:  # the exporter's stages come from three libraries
        raise NotConverted(
            f"it does not export to ONNX ({first_line(error.__cause__ or error)})"
        ) from error
    assert program is not None
    return program


def graph_of(cache_key: str) -> Path:
    """Return where the graph of an encoder is, once it has been converted."""
    exporter = {package: version_of(package) for package in ("torch", "onnxscript")}
    return conversions_folder() / identity_of([cache_key], exporter)[:32] / GRAPH


def is_converted(encoder: Encoder) -> bool:
    return os.path.exists(graph_of(encoder.cache_key))


def _failure_note(encoder: Encoder, package: str) -> Path:
    return graph_of(encoder.cache_key).parent.with_suffix(f".{package}.failed")


def note_failure(encoder: Encoder, package: str, error: Exception) -> None:
    """Tell later processes that the exporter or an engine failed on `encoder`."""
    with suppress(OSError):
        _failure_note(encoder, package).write_text(str(error), encoding="utf-8")


def has_failed(encoder: Encoder, package: str) -> bool:
    """Say whether a failure has been noted lately."""
    note = _failure_note(encoder, package)
    return os.path.exists(note) and time.time() - os.path.getmtime(note) < _RETRY_AFTER


def _convert(encoder: Encoder, graph: Path) -> None:
    """Write the graph. What a killed process leaves of it fails the check of whoever loads it."""
    network = view_of(encoder.network)
    example = encoder.probe_pixels[:1]
    program = to_onnx(network, example, ("pixels", "features"), any_batch=False)
    shutil.rmtree(graph.parent, ignore_errors=True)  # another process may have the old files open
    graph.parent.mkdir()
    try:
        if encoder.provenance is not None:
            encoder.provenance.note_in(graph.parent)
        program.save(graph, external_data=True)
    except OSError:  # such as a full disk
        shutil.rmtree(graph.parent, ignore_errors=True)
        raise


def _load_or_convert(encoder: Encoder, graph: Path, load: Callable[[Path], Run]) -> Run:
    lock = graph.parent.with_suffix(".lock")
    lock.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock):
        if graph.exists():
            with suppress(EngineFailed):  # the files may be damaged
                return load(graph)
        _convert(encoder, graph)
        return load(graph)


def load_converted(encoder: Encoder, load: Callable[[Path], Run]) -> Run:
    """Call `load` on the encoder's graph for one image, which one process makes for all."""
    try:
        return _load_or_convert(encoder, graph_of(encoder.cache_key), load)
    except OSError as error:
        warnings.warn(
            f"Cannot keep the converted encoder in {conversions_folder()}: {error.strerror}. Set "
            "SKCL_CONVERSIONS to a folder that can be written.",
            stacklevel=1,
        )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        return _load_or_convert(encoder, Path(scratch, "converted", GRAPH), load)
