"""A task in which nearly every action is illegal."""

from typing import Any

import gymnasium as gym
import numpy as np


class MaskedChoice(gym.Env[Any, Any]):
    """Each step allows two of the `options`, one even and one odd, and shows which of those kinds pays 1.

    An illegal action raises.
    """

    optimum = 10.0

    def __init__(self, options: int = 50) -> None:
        self.observation_space = gym.spaces.Discrete(2)
        self.action_space = gym.spaces.Discrete(options)
        self._options = options

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._time = 0
        return self._next_choice()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._mask[action]:
            raise ValueError(f"action {action} is illegal")
        reward = float(action % 2 == self._parity)
        self._time += 1
        observation, info = self._next_choice()
        return observation, reward, self._time == 10, False, info

    def _next_choice(self) -> tuple[int, dict[str, Any]]:
        self._parity = int(self.np_random.integers(2))
        self._mask = np.zeros(self._options, np.int8)
        for parity in (0, 1):
            self._mask[2 * self.np_random.integers(self._options // 2) + parity] = 1
        return self._parity, {"action_mask": self._mask}
