"""Refusing, before anything starts, a run that the machine cannot hold."""

import math

import torch

from a3c.config import machine
from a3c.errors import ConfigError
from a3c.networks.spec import Model
from a3c.runtime.plan import Plan

_MEGABYTE = 2**20
_PROCESS_BYTES = 170 * _MEGABYTE  # what a child that has imported torch does not share with the others
_DESCRIPTORS_A_CHILD, _DESCRIPTORS_A_RUN = 3, 32


def check_device(name: str, value: str) -> None:
    """Counting devices does not start CUDA in this process."""
    device = torch.device(value)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        found = f"{count} GPUs" if torch.backends.cuda.is_built() else "no GPU: it is a CPU-only build"
        raise ConfigError(f"{name} is '{device}', but torch sees {found}. Use {name}='cpu'.")


def check_resources(plan: Plan, model: Model) -> None:
    run, preprocessor = plan.run, plan.spec.preprocessor()
    workers = plan.workers if plan.traits.workers_here else 0
    children = workers + plan.learners + (run.eval_every is not None) if plan.traits.concurrent else 0
    weights = sum(tensor.nbytes for tensor in model.state_dict().values())
    shared = 3 * weights + 2 * (plan.workers + 1) * preprocessor.normalizer.moments.nbytes
    smaller = "a smaller network or fewer workers"
    if replay := plan.agent.replay:
        shared += replay.capacity * (replay.row.itemsize + 8)
        smaller = "a smaller replay_size"
    _require(
        "shared memory",
        shared,
        machine.free_shared_memory(),
        f"Enlarge /dev/shm (in Docker: --shm-size), or use {smaller}.",
    )
    inputs = 4 * (preprocessor.width + sum(map(math.prod, preprocessor.image_shapes)))
    rollout = inputs * run.envs_per_worker * (plan.agent.rollout_length + 1)
    _require(
        "memory",
        shared + children * _PROCESS_BYTES + workers * 2 * (weights + rollout),
        machine.free_memory(),
        f"Use {smaller}. With env_threads=True, one worker serves many envs that wait.",
    )
    need, free = _DESCRIPTORS_A_RUN + children * _DESCRIPTORS_A_CHILD, machine.free_descriptors()
    if free is not None and need > free:
        raise ConfigError(
            f"this run needs {need} file descriptors, and {free} are free. "
            "Raise the limit (ulimit -n), or use fewer workers."
        )


def _require(resource: str, need: int, free: int, remedy: str) -> None:
    if need > free:
        raise ConfigError(
            f"this run needs {math.ceil(need / _MEGABYTE):,} MB of {resource}, "
            f"and {max(free, 0) // _MEGABYTE:,} MB are free. {remedy}"
        )
