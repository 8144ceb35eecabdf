from benchmarks.sealing import seal

seal()  # first, while there is one thread

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # tests run side by side, and waiting threads spin

import hypothesis
import pytest
import torch

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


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
