"""The global state of torch and the random generators: set for a child, kept for the caller."""

import contextlib
import os
import random
from collections.abc import Iterator

import cv2
import numpy as np
import torch
from threadpoolctl import threadpool_limits


def prepare(seeds: np.random.SeedSequence, device: torch.device) -> None:
    """One maths thread, and seeds for the global generators that envs and users' encoders draw from."""
    torch.set_num_threads(1)
    np.finfo(np.float32), np.finfo(np.float64)  # NumPy 1 works these out once, and would warn after the next line
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    threadpool_limits(1, "blas")
    seed = int(seeds.generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


@contextlib.contextmanager
def preserved(*devices: str) -> Iterator[None]:
    """Undoes `prepare`, any drawing from the global generators, and an env's change of the working folder."""
    threads, cv_threads = torch.get_num_threads(), cv2.getNumThreads()
    flushing = torch.tensor(1e-30).mul(1e-10).item() == 0
    python_state, numpy_state, folder = random.getstate(), np.random.get_state(), os.getcwd()
    gpus = [torch.device(name) for name in devices if name != "cpu"]
    try:
        with torch.random.fork_rng(devices=gpus), threadpool_limits(None, "blas"):
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(flushing)
        cv2.setNumThreads(cv_threads)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        with contextlib.suppress(OSError):  # it may have been deleted
            os.chdir(folder)
