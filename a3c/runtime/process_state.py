"""The global state of torch and the random generators: set for a child, kept for the caller."""

import contextlib
import random
from collections.abc import Iterator

import cv2
import numpy as np
import torch
from gymnasium.utils import seeding
from threadpoolctl import threadpool_limits

_np_random = seeding.np_random


def _from_global_generator(seed: int | None = None) -> tuple[np.random.Generator, int]:
    """Gymnasium would seed a space, or an env that draws before its first reset, from the system's entropy."""
    return _np_random(int(np.random.randint(2**31)) if seed is None else seed)


def prepare(seeds: np.random.SeedSequence, device: torch.device) -> None:
    """One maths thread, and seeds for the global generators that envs and users' encoders draw from."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    threadpool_limits(1, "blas")
    seed = int(seeds.generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    seeding.np_random = _from_global_generator
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


@contextlib.contextmanager
def preserved(*devices: str) -> Iterator[None]:
    """Undoes `prepare`, and any drawing from the global generators."""
    threads, cv_threads = torch.get_num_threads(), cv2.getNumThreads()
    flushing = torch.tensor(1e-30).mul(1e-10).item() == 0
    python_state, numpy_state, np_random = random.getstate(), np.random.get_state(), seeding.np_random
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
        seeding.np_random = np_random
