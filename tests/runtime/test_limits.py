import contextlib
import functools
from dataclasses import replace

import pytest
import torch
from fakes import Clock, Dial, Spaces
from gymnasium.spaces import Dict, Discrete
from support import children_of, column, train_inline

import a3c
from a3c.backends import backend_of
from a3c.config import machine
from a3c.config.run import Run
from a3c.planning import NewRun
from a3c.runtime.launcher import Traits
from a3c.runtime.limits import check_resources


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


def nested(depth):
    return functools.reduce(lambda inner, _: Dict(a=inner), range(depth), Discrete(2))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: a3c.Network(hidden_size=1e6), "at most 8,192"),
        (lambda: a3c.Network(layers=1e6), "at most 100"),
        (lambda: a3c.train(Clock, envs_per_worker=1e6), "at most 65,536"),
        (lambda: a3c.train(Clock, eval_episodes=1e9), "at most 100,000"),
        (lambda: a3c.train(Clock, workers=10**400), "whole number"),
        (lambda: a3c.train(Clock, run_dir="x" * 300), "at most 255"),
        (lambda: a3c.load("x" * 300), "at most 255"),
        (lambda: train_inline(lambda: Spaces(actions=Discrete(10**7))), "10,000,000 options.*MultiDiscrete"),
        (lambda: train_inline(lambda: Spaces(Discrete(10**7))), "10,000,000 options"),
        (lambda: train_inline(lambda: Spaces(nested(400))), "more than 32 deep"),
        (lambda: train_inline(Clock, network=a3c.Network(hidden_size=8192, layers=100)), "MB of (shared )?memory"),
        (lambda: train_inline(Clock, a3c.A3C(rollout_length=10**6), envs_per_worker=60_000), "MB of memory"),
    ],
)
def test_a_size_past_its_limit_is_refused_before_anything_large_is_built(mistake, message, monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "free_memory", lambda: 2**34)
    monkeypatch.setattr("a3c.runtime.setup.Policy", None)
    with pytest.raises(a3c.ConfigError, match=message):
        mistake()
    assert not list(tmp_path.iterdir())


def set_up(algorithm="a3c", **settings):
    with contextlib.ExitStack() as held:
        setup = NewRun(Dial, algorithm, settings).set_up(held)
    setup.folder.release()
    return setup


def test_a_default_that_the_machine_cannot_hold_is_lowered_with_a_note(monkeypatch):
    monkeypatch.setattr(machine, "usable_cores", lambda: 64)
    monkeypatch.setattr(machine, "free_memory", lambda: 2**30 - 1)
    monkeypatch.setattr(machine, "free_shared_memory", lambda: 8 << 20)
    few, small = set_up(), set_up("sac", backend="inline")
    assert few.plan.workers in (4, 5) and f"workers is {few.plan.workers}" in few.notes[0]
    assert 50_000 < small.plan.agent.replay.capacity < 200_000 and "replay_size is" in small.notes[0]


def test_each_process_on_a_gpu_needs_memory_for_its_context_and_on_ray_calls_it_the_first(monkeypatch):
    plan = set_up(backend="inline", workers=4).plan
    on_gpu = replace(plan, run=replace(plan.run, device="cuda:2"), traits=Traits())
    monkeypatch.setattr(machine, "free_memory", lambda: 2**31)
    check_resources(replace(plan, traits=Traits()))
    with pytest.raises(a3c.ConfigError, match=r"needs 5,\d+ MB of memory"):
        check_resources(on_gpu)
    assert (on_gpu.device(0), replace(on_gpu, traits=backend_of(Run(backend="ray")).traits).device(0)) == (
        "cuda:2",
        "cuda:0",
    )


def test_a_small_limit_on_file_sizes_is_named(monkeypatch):
    monkeypatch.setattr(machine, "largest_file", lambda: 1024)
    with pytest.raises(a3c.ConfigError, match="ulimit -f"):
        train_inline(Clock)


def test_workers_default_to_the_usable_cores(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert set(column(train_inline(Clock, workers=None, steps=1600).run_dir, "worker")) == {0}
