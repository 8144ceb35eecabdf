"""The interface between an algorithm and the rest of the engine."""

import abc
import importlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, cast

import numpy as np
import torch

from a3c.config.algorithms import Algorithm
from a3c.data.demonstrations import Demonstrations
from a3c.data.runner import EnvRunner, Monitor
from a3c.data.teacher import Teacher
from a3c.errors import ConfigError
from a3c.hogwild.state import SharedState
from a3c.networks.spec import Model, ModelSpec

Metrics = Mapping[str, torch.Tensor | float]
PUSH_METRICS = ("learning_rate", "lag", "skipped")  # which every loop reports


@dataclass(frozen=True)
class Context:
    """What a process gives its loop. On Ray, `shared` is a replica of the shared memory, but acts alike."""

    shared: SharedState
    slot: int  # this process's number
    monitor: Monitor
    random: np.random.Generator
    device: torch.device
    workers: int  # in the whole run, as are the `envs`
    envs: int
    first_step: int  # where this run, or this resume of it, began
    replay_rows: int  # transitions that a resume loaded into the replay
    slack: int  # by how many updates of each learner a worker's count may be behind
    teacher: Teacher | None  # if the run has demonstrations
    demonstrations: Demonstrations | None  # a remote sampler is not sent them

    def learning_rates(self, config: Algorithm) -> dict[str, float]:
        """The scheduled rates of actor and critic. A resume that gives a new rate restarts its schedule."""
        adaptive, floor = self.shared.store.adaptive, config.learning_rate_floor
        return {
            part: rate * self.monitor.schedule(floor, adaptive[f"{part}_schedule_start"])
            for part, rate in (("actor", config.learning_rate), ("critic", config.critic_learning_rate))
        }


class Loop(Protocol):
    def turn(self) -> None:
        """Does a short piece of work, such as one rollout. Between turns, the process checks whether to stop."""


class Agent[Config: Algorithm](abc.ABC):
    """Builds an algorithm's model and loops. For `ALGORITHMS["xyz"]` it is `XYZAgent`, in `agents/xyz.py`."""

    metrics: ClassVar[tuple[str, ...]]  # its first columns in metrics.csv; any others are added at the right
    acting_parts: ClassVar[tuple[str, ...] | None] = None  # the parts that workers need, if they only act
    learners = 0
    replay: ReplaySpec | None = None
    rollout_length = batch_size = 0  # for the estimate of a worker's and a learner's memory

    def __init__(self, spec: ModelSpec, worker: Any = None) -> None:
        """`worker` is the user's class, if there is one."""
        self.spec, self.config, self.custom_worker = spec, cast(Config, spec.algorithm), worker

    def check(self) -> None:
        """Refuses, before anything starts, spaces or code of the user's that it cannot train."""
        if self.custom_worker is not None:
            raise ConfigError(f"{self.config.name} takes no worker of your own. Use a3c or ppo, or drop worker=.")

    @abc.abstractmethod
    def model(self) -> Model:
        """A model with new random weights, in evaluation mode."""

    @abc.abstractmethod
    def worker_loop(self, context: Context, model: Any, runner: EnvRunner) -> Loop:
        """The loop of a process that has envs. `model` is that process's private copy."""

    def learner_loop(self, context: Context, model: Any) -> Loop:
        """The loop of a learner: a process that only updates, and has no envs."""
        raise NotImplementedError

    @property
    def pushes_per_rollout(self) -> int:
        return 1


@dataclass(frozen=True)
class ReplaySpec:
    capacity: int
    row: np.dtype[Any]
    saved: bool


def agent_of(spec: ModelSpec, worker: Any = None) -> Agent[Any]:
    name = spec.algorithm.name
    return getattr(importlib.import_module(f"a3c.agents.{name}"), f"{name.upper()}Agent")(spec, worker)


def report_update(monitor: Monitor, metrics: Metrics, norms: list[float], rate: float, lag: int) -> None:
    """`norms` are those of the gradients that were pushed. An update without a finite one was dropped."""
    applied = bool(norms) and math.isfinite(norm := math.hypot(*norms))
    numbers = {name: each.item() if isinstance(each, torch.Tensor) else float(each) for name, each in metrics.items()}
    numbers = {"gradient_norm": norm, **numbers} if applied else {}
    monitor.updated(numbers | {"learning_rate": rate, "lag": lag, "skipped": not applied})


def explained_variance(predictions: Any, targets: Any) -> float:
    """1 - Var(targets - predictions) / Var(targets), of flat arrays or tensors.

    It is kept above -1, so that a batch of nearly equal targets does not swamp a mean.
    """
    errors, deviations = targets - predictions, targets - targets.mean()
    errors = errors - errors.mean()
    return max(-1.0, 1 - float(errors @ errors) / (float(deviations @ deviations) + 1e-30))


def same_shape(**tensors: torch.Tensor) -> None:
    """Raises unless all have one shape, since [T] against [T, 1] would broadcast silently."""
    if len({tensor.shape for tensor in tensors.values()}) > 1:
        shapes = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in tensors.items())
        raise ConfigError(f"these must have one shape: {shapes}.")
