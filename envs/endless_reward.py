"""A task that only a time limit ends."""

from typing import Any

import gymnasium as gym
import numpy as np


class EndlessReward(gym.Env[Any, Any]):
    """Every step pays 1; action 0 quits, action 1 goes on. The clock is hidden, and truncates at `limit`.

    A learner that tells truncation from termination values going on at 1 / (1 - gamma).
    """

    def __init__(self, limit: int = 20) -> None:
        self.observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
        self.action_space = gym.spaces.Discrete(2)
        self.optimum = float(limit)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._time = 0
        return np.ones(1, np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._time += 1
        return np.ones(1, np.float32), 1.0, action == 0, self._time >= self.optimum, {}
