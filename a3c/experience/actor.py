"""The side of a worker that faces its envs, whatever the algorithm."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from a3c.experience.batch import EnvBatch
from a3c.experience.monitor import Monitor
from a3c.experience.noise import ColoredNoise
from a3c.model.distributions import ActionDistribution
from a3c.model.inputs import Featurizer
from a3c.model.normalizer import Tally
from a3c.settings.algorithms import Algorithm


class Actor:
    """Draws actions, steps the envs with them, and feeds the normaliser with what comes back."""

    def __init__(
        self,
        envs: EnvBatch,
        featurizer: Featurizer,
        tally: Tally,
        monitor: Monitor,
        algorithm: Algorithm,
        random: np.random.Generator,
        device: torch.device,
    ) -> None:
        assert algorithm.gamma is not None
        self.envs, self.featurizer, self.monitor = envs, featurizer, monitor
        self.random, self.device, self.gamma = random, device, algorithm.gamma
        self._tally, self._rewards = tally, algorithm.rewards
        self.noise = ColoredNoise(algorithm.noise_color or 0, (envs.count, featurizer.actions.reals), random)
        self._returns = np.zeros(envs.count)
        self.exchange_statistics()

    def choose(self, distribution: ActionDistribution, outputs: NDArray[np.float32]) -> NDArray[np.float32]:
        mask = self.envs.situation.mask if self.envs.masked else None
        return distribution.sample(outputs, mask, self.random, self.noise.draw() if distribution.reals else None)

    def choose_uniformly(self) -> NDArray[np.float32]:
        """Each legal option and each part of a Box is as likely as any other; the reals keep the noise's colour."""
        codec = self.featurizer.actions
        outputs = np.zeros((self.envs.count, codec.options + 2 * codec.reals), np.float32)
        actions = self.choose(ActionDistribution(codec), outputs)
        torch.from_numpy(actions)[:, codec.choices :].div_(math.sqrt(2)).erf_()
        return actions

    def step(self, actions: NDArray[np.float32]) -> None:
        envs = self.envs
        envs.step(actions)
        self._returns = self.gamma * self._returns + envs.rewards
        self._tally.note(envs.situation.observation, envs.rewards, self._returns)
        if envs.ended:
            self._returns[envs.ended] = 0

    def exchange_statistics(self) -> None:
        """The only moment at which the normaliser changes."""
        self._tally.exchange(self.envs.situation.observation)

    def scaled(self, rewards: NDArray[Any]) -> NDArray[Any]:
        return self.featurizer.normalizer.scaled_rewards(rewards, self._rewards)
