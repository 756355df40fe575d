"""Sharing networks between threads, of which one may be tracing a network for ONNX.

While torch traces, it replaces that network's weights with stand-ins. It also patches the call of
every module, turns off cuDNN and oneDNN, and tells libraries that it is compiling, all for the
whole process. So a trace is made of a view, and no other network runs meanwhile.
"""

import copy
import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import nn

from skcl._compute._precision import full_precision


class _Turns:
    """Many may run at once, and one may trace. Neither Ctrl-C nor a fork leaves it locked."""

    def __init__(self) -> None:
        self.reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self._gate, self._changed = threading.RLock(), threading.Condition()
        self._running = Counter[int]()  # how deep each thread is

    @contextmanager
    def running(self) -> Iterator[None]:
        me = threading.get_ident()
        with nullcontext() if me in self._running else self._gate, self._changed:
            self._running[me] += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= Counter([me])
                self._changed.notify_all()

    @contextmanager
    def tracing(self) -> Iterator[None]:
        with self._gate:
            with self._changed:
                self._changed.wait_for(lambda: self._running.keys() <= {threading.get_ident()})
            yield


_TURNS = _Turns()
running_network, tracing_network = _TURNS.running, _TURNS.tracing


@contextmanager
def running_exactly(device: torch.device) -> Iterator[None]:
    """As `running_network`, without gradients and in full precision."""
    with running_network(), torch.no_grad(), full_precision(cudnn=device.type == "cuda"):
        yield


def view_of(network: nn.Module) -> nn.Module:
    """Copy the modules and share their parameters."""
    return copy.deepcopy(network, {id(parameter): parameter for parameter in network.parameters()})
