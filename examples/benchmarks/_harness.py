"""What the benchmarks share: options, synthetic rows, and measuring in a new process."""

import argparse
import multiprocessing
import platform
import re
import sys
import time
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

XTAIL_CLASSES = (100, 101, 47, 10, 102, 101, 10, 37, 196, 397)


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return platform.processor()
    facts = dict(re.findall(r"(.+?)\s*: (.*)", info.read_text()))
    family = f"family {facts.get('cpu family')}, model {facts.get('model')}"
    return f"{facts.get('model name', platform.machine())} ({family})"


def options(description: str | None, cases: Collection[str] = ()) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", default="cpu", help="skcl's device (default: cpu)")
    parser.add_argument("--small", action="store_true", help="tiny sizes, to check that it runs")
    if cases:
        parser.add_argument("--only", nargs="+", choices=list(cases), default=list(cases))
    print(f"{cpu_name()}, {psutil.cpu_count()} cores")
    return parser


def make_rows(labels: np.ndarray, seed: int, columns: int = 512) -> np.ndarray:
    """Return unit rows scattered around one centre for each label."""
    centres = np.random.default_rng(0).standard_normal((labels.max() + 1, columns))
    X = centres[labels] + 2 * np.random.default_rng(seed + 1).standard_normal(
        (len(labels), columns)
    )
    return X / np.linalg.norm(X, axis=1, keepdims=True)


@dataclass
class Run:
    seconds: float
    gigabytes: float  # peak resident memory of the whole process, imports included
    result: Any

    def __str__(self) -> str:
        return f"{self.seconds:8.3f} s {self.gigabytes:5.2f} GB"


def _peak_bytes() -> int:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def _timed(
    prepare: Callable[..., Callable[[], Any]], arguments: tuple[Any, ...], repeats: int
) -> Run:
    work, times = prepare(*arguments), []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return Run(float(np.median(times)), _peak_bytes() / 1e9, result)


def measure(
    prepare: Callable[..., Callable[[], Any]],
    *arguments: Any,
    repeats: int = 1,
    small: bool = False,
) -> Run:
    """Time the function that ``prepare(*arguments)`` returns, in a new process unless `small`."""
    if small:
        return _timed(prepare, arguments, repeats)
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_timed, prepare, arguments, repeats).result()


def compare(title: str, ours: Run, peer: Run, tolerance: float = 1e-6) -> None:
    """Check that two runs gave the same scores, and print their ratios."""
    np.testing.assert_allclose(ours.result, peer.result, atol=tolerance, rtol=0)
    print(
        f"{title}\n  skcl {ours}\n  peer {peer}\n  {peer.seconds / ours.seconds:.2f}x as fast, "
        f"{ours.gigabytes / peer.gigabytes:.2f} of the memory, scores within "
        f"{np.abs(ours.result - peer.result).max():.0e}",
        flush=True,
    )
