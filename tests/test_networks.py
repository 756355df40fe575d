"""Taking turns between threads that run networks and one that traces."""

import multiprocessing
import threading

import pytest

from skcl._compute import _networks, running_network, tracing_network


@pytest.fixture
def busy():
    """Another thread is running a network, until this event is set."""
    inside, done = threading.Event(), threading.Event()

    def run():
        with running_network():
            inside.set()
            done.wait(60)

    (thread := threading.Thread(target=run)).start()
    inside.wait(60)
    yield done
    done.set()
    thread.join()


def enter(turn):
    with turn():
        pass


def test_a_trace_waits_for_those_that_run(busy):
    (tracer := threading.Thread(target=enter, args=[tracing_network])).start()
    tracer.join(0.05)
    assert tracer.is_alive()
    busy.set()
    tracer.join(60)
    assert not tracer.is_alive()


def test_an_interrupted_wait_blocks_nobody(busy, monkeypatch):
    def interrupt(predicate):
        raise KeyboardInterrupt

    monkeypatch.setattr(_networks._TURNS._changed, "wait_for", interrupt)
    with pytest.raises(KeyboardInterrupt):
        enter(tracing_network)
    (other := threading.Thread(target=enter, args=[running_network], daemon=True)).start()
    other.join(30)
    assert not other.is_alive()


def test_a_forked_process_does_not_wait_for_its_parents_threads(busy):
    child = multiprocessing.get_context("fork").Process(target=enter, args=[tracing_network])
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0
