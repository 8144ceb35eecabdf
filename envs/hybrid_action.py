"""A task whose action has a discrete and a continuous part."""

from typing import Any

import gymnasium as gym
import numpy as np


class HybridAction(gym.Env[Any, Any]):
    """Each step shows a tool and a spot. Only the right tool pays: 1 on the spot, falling to 0 at `reach`."""

    optimum = 10.0

    def __init__(self, reach: float = 5.0) -> None:
        self.observation_space = gym.spaces.Dict(
            {"tool": gym.spaces.Discrete(2), "spot": gym.spaces.Box(-4, 4, (2,), np.float32)}
        )
        self.action_space = gym.spaces.Tuple((gym.spaces.Discrete(2), gym.spaces.Box(-5, 5, (2,), np.float32)))
        self._reach = reach

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._time = 0
        return self._next_job(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        tool, aim = action
        accuracy = max(0.0, 1 - float(np.linalg.norm(aim - self._spot)) / self._reach)
        reward = accuracy if tool == self._tool else 0.0
        self._time += 1
        return self._next_job(), reward, self._time == 10, False, {}

    def _next_job(self) -> dict[str, Any]:
        self._tool = int(self.np_random.integers(2))
        self._spot = self.np_random.uniform(-4, 4, 2).astype(np.float32)
        return {"tool": self._tool, "spot": self._spot}
