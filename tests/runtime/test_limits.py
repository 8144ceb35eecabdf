import pytest
import torch
from fakes import Clock
from support import children_of, column, train_inline

import a3c
from a3c.config import machine


@pytest.mark.parametrize(
    ("resource", "free", "message"),
    [
        ("free_shared_memory", 2**20, r"needs \d+ MB of shared memory, and 1 MB are free.*--shm-size"),
        ("free_memory", 2**29, r"needs [\d,]+ MB of memory, and 512 MB are free.*fewer workers"),
        ("free_descriptors", 40, r"needs \d+ file descriptors, and 40 are free.*ulimit"),
    ],
)
def test_a_request_past_a_limit_is_refused_with_need_supply_and_remedy(resource, free, message, monkeypatch, tmp_path):
    monkeypatch.setattr(machine, resource, lambda: free)
    with pytest.raises(a3c.ConfigError, match=message):
        a3c.train(Clock, workers=8, network=a3c.Network(hidden_size=256))
    assert not children_of() and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 6),
    ],
)
def test_workers_default_to_the_cores_that_affinity_and_the_container_allow(
    membership, files, cores, monkeypatch, tmp_path
):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(6)), raising=False)
    assert set(column(train_inline(Clock, workers=None, steps=800).run_dir, "worker")) == set(range(cores))


def test_a_containers_memory_limit_counts(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text("5000")
    (tmp_path / "memory.stat").write_text("anon 1000\nfile 3000\nshmem 500\n")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    assert machine.free_memory() == 3500


@pytest.mark.parametrize("name", ["device", "eval_device"])
def test_a_gpu_that_is_not_there_is_refused_before_anything_starts(name, tmp_path):
    device = f"cuda:{torch.cuda.device_count()}" if torch.cuda.is_available() else "cuda"
    with pytest.raises(a3c.ConfigError, match=f"{name}='cpu'"):
        a3c.Trainer(Clock, **{name: device})
    assert not children_of() and not list(tmp_path.iterdir())
