import multiprocessing

import psutil
import pytest
import torch

from skcl._linalg import memory


@pytest.mark.parametrize(
    ("line", "top", "limit", "key"),
    [
        ("0::/jobs/mine", ".", "memory.max", "anon"),
        ("4:cpu,memory:/jobs/mine", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_the_limit_of_an_outer_cgroup_counts(tmp_path, monkeypatch, line, top, limit, key):
    (tmp_path / "own").write_text(line)
    for group, value in [("jobs", "5000"), ("jobs/mine", "max")]:
        (tmp_path / top / group).mkdir(parents=True)
        (tmp_path / top / group / limit).write_text(value)
        (tmp_path / top / group / "memory.stat").write_text(f"file 7\n{key} 1000\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.available_bytes(torch.device("cpu")) == 4000


def test_ulimit_counts():
    """In a fork, so that the limit ends with it."""
    resource = pytest.importorskip("resource")
    context = multiprocessing.get_context("fork")
    available = context.Value("q")

    def measure():
        limit = psutil.Process().memory_info().vms + 10**8
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        available.value = memory.available_bytes(torch.device("cpu"))

    child = context.Process(target=measure)
    child.start()
    child.join(30)
    child.kill()
    assert 0.9e8 < available.value <= 1e8
