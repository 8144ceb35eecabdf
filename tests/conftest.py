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
