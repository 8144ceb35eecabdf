"""Two opponents, whose mean return falls as they learn (the `pettingzoo` extra)."""

from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv


class Rivals(ParallelEnv[str, int, int]):
    """Each sees where the other stands, of three places, and aims. A hit pays 1 and costs the other 2."""

    metadata = {"name": "rivals"}  # noqa: RUF012
    tempting, optimum = -10 / 3, -10.0  # the mean over both, if they aim at random and if they always hit

    def __init__(self) -> None:
        self.possible_agents, self._places = ["left", "right"], gym.spaces.Discrete(3)
        self._random = np.random.default_rng()

    def observation_space(self, agent: str) -> gym.Space[Any]:
        return self._places

    def action_space(self, agent: str) -> gym.Space[Any]:
        return self._places

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self._random = self._random if seed is None else np.random.default_rng(seed)
        self.agents, self._time = list(self.possible_agents), 0
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, int]) -> tuple[Any, Any, Any, Any, Any]:
        both, self._time = self.possible_agents, self._time + 1
        hits = [float(actions[agent] == self._targets[agent]) for agent in both]
        rewards = {agent: own - 2 * other for agent, own, other in zip(both, hits, hits[::-1], strict=True)}
        over = self._time == 10
        self.agents = [] if over else self.agents
        return self._observe(), rewards, dict.fromkeys(both, over), dict.fromkeys(both, False), {a: {} for a in both}

    def _observe(self) -> dict[str, int]:
        self._targets = {agent: int(self._random.integers(3)) for agent in self.possible_agents}
        return dict(self._targets)
