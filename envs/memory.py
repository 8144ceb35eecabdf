"""Tasks that need memory."""

from typing import Any

import gymnasium as gym
import numpy as np


class Memory(gym.Env[Any, Any]):
    """Shows a random bit, and asks for it `delay` steps later. The right answer pays 1; a guess earns 0.5.

    The observation is the bit as -1 or 1 (then 0), and whether the question is being asked.
    """

    optimum = 1.0

    def __init__(self, delay: int = 5) -> None:
        self.observation_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self.action_space = gym.spaces.Discrete(2)
        self._delay = delay

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._bit, self._time = int(self.np_random.integers(2)), 0
        return np.array([2 * self._bit - 1, 0], np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._time += 1
        observation = np.array([0, self._time == self._delay], np.float32)
        if self._time <= self._delay:
            return observation, 0.0, False, False, {}
        return observation, float(action == self._bit), True, False, {"is_success": action == self._bit}


def cartpole_without_velocities() -> gym.Env[Any, Any]:
    """CartPole-v1 that shows only the cart's position and the pole's angle. The optimum is 500."""
    space = gym.spaces.Box(-5, 5, (2,), np.float32)
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda full: full[[0, 2]], space)
