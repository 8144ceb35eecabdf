"""Demonstrations as a batch of envs, so that the normaliser and a network's memory meet them as they meet an env."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from a3c.config.algorithms import Algorithm
from a3c.data.collector import Collector
from a3c.data.demonstrations import Demonstrations
from a3c.data.rollout import Rollout
from a3c.data.runner import EnvRunner
from a3c.data.statistics import NormalizerUpdater
from a3c.envs.batch import Batch
from a3c.envs.recorded import episode_starts
from a3c.errors import EnvError
from a3c.hogwild.moments import SharedMoments
from a3c.networks.spec import OnPolicyModel

_ENVS, _LENGTH = 32, 32
ROLLOUT_STEPS = _ENVS * _LENGTH
_NORMALIZER_STEPS = 256  # of each env


def _nothing(*_: object) -> None:
    return None


# These steps are no part of the run, so nothing is told of them.
_NO_MONITOR: Any = SimpleNamespace(stopping=_nothing, enter=_nothing, stepped=_nothing)
_NO_UPDATER: Any = SimpleNamespace(acting_on=_nothing, stepped=_nothing, exchange=_nothing)


class Playback(Batch):
    """Envs that repeat the demonstrations, whatever they are sent. `actions` gives the teacher's."""

    def __init__(self, demonstrations: Demonstrations, random: np.random.Generator) -> None:
        super().__init__(timestep := demonstrations.preprocessor.timestep(_ENVS), (), _nothing)
        self._demonstrations, self._records, self._random = demonstrations, demonstrations.records, random
        self._starts = episode_starts(self._records)
        timestep.masked = bool(timestep.mask_parts or self._records["mask"].size)
        self.begin()

    def begin(self, seed: int | None = None) -> None:
        """Each env starts at a random step. If all started at an episode's first, they would go through it in step."""
        self._places = self._demonstrations.draw_steps(self.count, self._random)
        self._show()
        self.timestep.first[:] = True

    def actions(self, _: object = None) -> NDArray[np.float32]:
        return self._records["action"][self._places + 1].astype(np.float32)

    def send(self, actions: NDArray[np.float32], rows: Any = None) -> None:
        self._places += 1

    def submit(self, actions: Sequence[Any], rows: Any) -> None:
        self._places += 1

    def receive(self) -> NDArray[np.intp]:
        self._show()
        self.terminated[:] = self._records["terminated"][self._places]
        self.truncated[:] = self._records["last"][self._places] & ~self.terminated
        return self.ready()

    def reset(self, rows: Sequence[int]) -> None:
        self._places[rows] = self._random.choice(self._starts, len(rows))
        self._show()

    def is_scored(self, env: int) -> bool:
        return False

    def episode(self, env: int) -> tuple[float, int, dict[str, Any]]:
        raise AssertionError("no episode of a playback is scored")

    def _show(self) -> None:
        recorded = self._demonstrations.timestep(self._places)
        for array, values in zip(self.timestep.arrays(), recorded.arrays(), strict=True):
            array[:] = values

    def _located(self, row: int, fault: object) -> EnvError:
        return EnvError(f"demonstrations: {fault}")


class Lessons:
    """Rollouts of the teacher's actions, with a model's own memory and values. The normaliser stays as it is."""

    def __init__(
        self,
        demonstrations: Demonstrations,
        model: OnPolicyModel,
        gamma: float,
        random: np.random.Generator,
        device: torch.device,
        rewards: Literal["scale", "clip", "raw"] = "raw",
    ) -> None:
        self._envs, config = Playback(demonstrations, random), Algorithm(rewards=rewards, noise_color=0)
        runner = EnvRunner(
            self._envs, demonstrations.preprocessor, _NO_UPDATER, _NO_MONITOR, config, random, device, _nothing
        )
        self._collector = Collector(runner, model, _LENGTH, gamma, None)

    def rollout(self) -> Rollout:
        rollout = self._collector.collect(self._envs.actions)
        assert rollout is not None
        return rollout


def fit_normalizer(demonstrations: Demonstrations, weight: int, config: Algorithm, random: np.random.Generator) -> None:
    """Beside the run's own steps, the demonstrations will count as `weight` steps."""
    envs, preprocessor = Playback(demonstrations, random), demonstrations.preprocessor
    normalizer, cpu = preprocessor.normalizer, torch.device("cpu")
    updater = NormalizerUpdater(normalizer, SharedMoments(1, normalizer.moments), 0, _ENVS, config.gamma)
    runner = EnvRunner(envs, preprocessor, updater, _NO_MONITOR, config, random, cpu, _nothing)
    for _ in range(_NORMALIZER_STEPS):
        runner.step(envs.actions())
        runner.restart()
        runner.exchange_statistics()
    moments = normalizer.moments.copy()
    moments[0] = weight
    normalizer.set(moments)
