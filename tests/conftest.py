from benchmarks.sealing import seal

seal()  # first, while there is one thread

import multiprocessing
import os
import sys

for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(name, "1")  # tests run side by side, and waiting threads spin

import hypothesis
import pytest
import torch

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def fork_server():
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(["a3c.runtime.worker"])
    forkserver.ensure_running()  # now, before a test changes the environment that it inherits
    return multiprocessing.get_context("forkserver")


@pytest.fixture(autouse=True)
def warm_start(request, monkeypatch):
    """A spawned child takes 2 s to import torch. So most tests fork theirs from a clean process that has done so."""
    spawned = request.node.get_closest_marker("spawned") or "capfd" in request.fixturenames
    if sys.platform == "linux" and not spawned:
        monkeypatch.setattr("a3c.backends.local._CONTEXT", request.getfixturevalue("fork_server"))


@pytest.fixture(autouse=True)
def no_closing_curve(request, monkeypatch):
    """Drawing it takes longer than most of the tests' runs do."""
    if request.path.stem not in ("test_trainer", "test_commands", "test_curves", "test_docs", "test_real_world_envs"):
        monkeypatch.setattr("a3c.runtime.recorder.plot", lambda *_: None)


@pytest.fixture(autouse=True)
def brief_cloning(request, monkeypatch):
    """Only one file tests how good a clone is."""
    if request.path.stem != "test_imitation":
        monkeypatch.setattr("a3c.agents.cloning._MOST_UPDATES", 60)
