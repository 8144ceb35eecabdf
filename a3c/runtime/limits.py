"""Refusing, before anything starts, a run that the machine cannot hold."""

import math

import torch

from a3c.config import machine
from a3c.errors import ConfigError
from a3c.networks.preprocessor import Preprocessor
from a3c.networks.spec import Model
from a3c.runtime.plan import Plan

_MEGABYTE = 2**20
_PROCESS_BYTES = 170 * _MEGABYTE  # what a child that has imported torch does not share with the others
_CUDA_BYTES = 1100 * _MEGABYTE  # a process's context, in the machine's own memory
_NOISE_BYTES, _EMULATOR_BYTES = 24 * 1024, _MEGABYTE  # for each sequence of an env's noise; for an Atari env
_DESCRIPTORS_A_CHILD, _DESCRIPTORS_A_RUN = 3, 32


def check_device(name: str, value: str) -> None:
    """Counting devices does not start CUDA in this process."""
    device = torch.device(value)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        found = f"{count} GPUs" if torch.backends.cuda.is_built() else "no GPU: it is a CPU-only build"
        raise ConfigError(f"{name} is '{device}', but torch sees {found}. Use {name}='cpu'.")


class TooLarge(ConfigError):
    def __init__(self, message: str, lower: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.lower = lower  # the settings whose lowering would help, the most promising first


def check_resources(plan: Plan, model: Model | None = None, demonstrations: int = 0) -> None:
    """Without a `model`, its size is estimated, so that one that is far too large is never built.

    `demonstrations` are bytes that are still to be allocated.
    """
    run, preprocessor, replay = plan.run, plan.spec.preprocessor(), plan.agent.replay
    workers = plan.workers if plan.traits.workers_here else 0
    devices = [run.device] * (workers + plan.learners) + [run.eval_device] * (run.eval_every is not None)
    children = len(devices) if plan.traits.concurrent else 0
    contexts = min(len(devices) - devices.count("cpu"), children or 1)
    weights = (
        sum(tensor.nbytes for tensor in model.state_dict().values()) if model else 4 * _parameters(plan, preprocessor)
    )
    rows = replay.capacity * (replay.row.itemsize + 8) if replay else 0
    shared = 3 * weights + rows + 2 * (plan.workers + 1) * preprocessor.normalizer.moments.nbytes
    shared += demonstrations
    smaller, lower = ("a smaller replay_size", ("replay_size",)) if rows > weights else ("a smaller network", ())
    if demonstrations > max(rows, weights):
        smaller, lower = "fewer demonstrations", ()
    remedy = f"Enlarge /dev/shm (in Docker: --shm-size), or use {smaller}."
    _require("shared memory", shared, machine.free_shared_memory(), remedy, lower)
    if (largest := machine.largest_file()) is not None and (block := max(3 * weights, rows)) > largest:
        raise TooLarge(
            f"this run needs a block of shared memory of {block:,} bytes, but files, of which that is one, are limited "
            f"to {largest:,}. Raise the limit (ulimit -f), or use {smaller}.",
            lower,
        )

    codec, network = preprocessor.actions, plan.spec.network
    inputs = preprocessor.width + sum(map(math.prod, preprocessor.image_shapes))
    # The floats of one sample: what the network takes and gives, and what its layers keep for the gradient.
    sample = 4 * (
        inputs + codec.options + 2 * codec.reals + network.hidden_size * (network.layers + 4 * bool(network.core))
    )
    noises = codec.reals + codec.options * bool(plan.spec.algorithm.values().get("discrete_noise_color"))
    an_env = 2 * sample * (plan.agent.rollout_length + 1) + _NOISE_BYTES * noises + _EMULATOR_BYTES * plan.source.atari
    private = workers * (2 * weights + plan.rows * an_env)
    private += plan.learners * (2 * weights + 4 * sample * plan.agent.batch_size)
    need = shared + private + children * _PROCESS_BYTES + contexts * _CUDA_BYTES
    remedy = (
        f"Use fewer workers or envs, shorter rollouts or batches, or {smaller}. "
        "With env_threads=True, one worker serves many envs that wait."
    )
    fewer = () if 2 * rows > need else ("workers", "learners")
    _require("memory", need, machine.free_memory(), remedy, (*fewer, *lower))
    need, free = _DESCRIPTORS_A_RUN + children * _DESCRIPTORS_A_CHILD, machine.free_descriptors()
    if free is not None and need > free:
        raise TooLarge(
            f"this run needs {need} file descriptors, and {free} are free. "
            "Raise the limit (ulimit -n), or use fewer workers.",
            ("workers", "learners"),
        )


def _parameters(plan: Plan, preprocessor: Preprocessor) -> int:
    """No more than the built-in layers have."""
    network, codec = plan.spec.network, preprocessor.actions
    if network.module is not None:
        return 0
    width, gates = network.hidden_size, {"lstm": 8, "gru": 6}.get(network.core or "", 0)
    encoder = 0
    if network.encoder is None and preprocessor.observation_width:
        encoder = width * (preprocessor.width + (network.layers - 1) * width)
    return (encoder + gates * width**2) * (1 + network.separate_critic) + width * (codec.options + codec.reals)


def _require(resource: str, need: int, free: int, remedy: str, lower: tuple[str, ...]) -> None:
    if need > free:
        raise TooLarge(
            f"this run needs {math.ceil(need / _MEGABYTE):,} MB of {resource}, "
            f"and {max(free, 0) // _MEGABYTE:,} MB are free. {remedy}",
            lower,
        )
