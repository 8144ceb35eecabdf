"""The side of a worker that faces its envs, whatever the algorithm."""

import math
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from a3c.config.algorithms import Algorithm
from a3c.config.run import Activity
from a3c.data.statistics import NormalizerUpdater
from a3c.envs.batch import EnvBatch
from a3c.networks.distributions import ActionDistribution
from a3c.networks.preprocessor import Preprocessor


class Monitor(Protocol):
    """What collecting and learning tell the run, and ask of it."""

    def stopping(self) -> bool:
        """Whether the run is over."""

    def schedule(self, floor: float) -> float:
        """A factor that falls in a line from 1, at step 0, to `floor`, at `schedule_steps`."""

    def enter(self, activity: Activity) -> None:
        """Time counts towards `activity` from now on."""

    def idle(self) -> None:
        """Waits a moment for another process."""

    def beat(self) -> None:
        """A sign of life."""

    def stepped(self, count: int) -> None: ...

    def episode(self, total_reward: float, length: int, info: dict[str, Any]) -> None: ...

    def updated(self, metrics: dict[str, float]) -> None:
        """One update was pushed."""


_NOISE_LENGTH = 1024


class ColoredNoise:
    """Gaussian noise of unit variance whose power falls as frequency ** -color: 0 is white, 1 pink, 2 red
    (Eberhard et al. 2023; Hollenstein et al. 2023).

    Each single draw is a standard normal, so log-probabilities are those of the policy's own Gaussian.
    """

    def __init__(self, color: float, shape: tuple[int, ...], random: np.random.Generator) -> None:
        frequencies = np.maximum(np.abs(np.fft.fftfreq(_NOISE_LENGTH)), 1 / _NOISE_LENGTH)
        power = frequencies**-color
        self._filter = np.sqrt(power / power.mean())[: _NOISE_LENGTH // 2 + 1]
        self._shape, self._random, self._time = shape, random, 0

    def draw(self) -> NDArray[Any]:
        if self._time == 0:
            white = self._random.standard_normal((*self._shape, _NOISE_LENGTH))
            self._sequences = np.fft.irfft(np.fft.rfft(white) * self._filter)
        now, self._time = self._time, (self._time + 1) % _NOISE_LENGTH
        return self._sequences[..., now]


class Actor:
    """Draws actions, steps the envs with them, and feeds the normaliser with what comes back."""

    def __init__(
        self,
        envs: EnvBatch,
        preprocessor: Preprocessor,
        updater: NormalizerUpdater,
        monitor: Monitor,
        algorithm: Algorithm,
        random: np.random.Generator,
        device: torch.device,
    ) -> None:
        self.envs, self.preprocessor, self.monitor = envs, preprocessor, monitor
        self.random, self.device, self.gamma = random, device, algorithm.gamma
        self._updater, self._rewards = updater, algorithm.rewards
        self.noise = ColoredNoise(algorithm.noise_color, (envs.count, preprocessor.actions.reals), random)
        self.ended: list[int] = []  # the rows whose episodes the last step ended
        self.exchange_statistics()

    def choose(self, distribution: ActionDistribution, outputs: NDArray[np.float32]) -> NDArray[np.float32]:
        mask = self.envs.timestep.mask if self.envs.timestep.masked else None
        return distribution.sample(outputs, mask, self.random, self.noise.draw() if distribution.reals else None)

    def choose_uniformly(self) -> NDArray[np.float32]:
        """Each legal option and each part of a Box is as likely as any other; the reals keep the noise's colour."""
        codec = self.preprocessor.actions
        outputs = np.zeros((self.envs.count, codec.options + 2 * codec.reals), np.float32)
        actions = self.choose(ActionDistribution(codec), outputs)
        torch.from_numpy(actions)[:, codec.choices :].div_(math.sqrt(2)).erf_()
        return actions

    def step(self, actions: NDArray[np.float32]) -> None:
        """One step of every env. The time step then holds the true next observations, until `restart`."""
        envs, monitor = self.envs, self.monitor
        self._updater.acting_on(envs.timestep.observation)
        envs.send(actions)
        monitor.enter("env")
        waiting = envs.count
        while waiting:
            waiting -= len(envs.receive())
        monitor.enter("acting")
        envs.check()
        monitor.stepped(envs.count)
        self.ended = (envs.terminated | envs.truncated).nonzero()[0].tolist()
        self._updater.stepped(envs.timestep.observation, envs.rewards, self.ended)
        for row in self.ended:
            monitor.episode(*envs.episode(row))

    def restart(self) -> None:
        """Begins a new episode where the last step ended one."""
        if self.ended:
            self.monitor.enter("env")
            self.envs.reset(self.ended)
            self.monitor.enter("acting")
            self.envs.check()

    def exchange_statistics(self) -> None:
        """The only moment at which the normaliser changes."""
        self._updater.exchange(self.envs.timestep.observation)

    def scaled(self, rewards: NDArray[Any]) -> NDArray[Any]:
        return self.preprocessor.normalizer.scaled_rewards(rewards, self._rewards)
