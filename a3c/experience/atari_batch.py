"""Atari envs, whose frames are turned into observations together."""

import functools
from typing import Any

import numpy as np

from a3c.experience.batch import EnvBatch

_GROUP = 4  # envs; the frames of more would not stay in the cache


class AtariBatch(EnvBatch):
    """An emulator leaves the caches cold for whatever runs after it, so as little as possible runs between two."""

    @functools.cached_property
    def _envs(self) -> list[Any]:
        return [self._handles[row].env for row in range(self.count)]

    def _emulate(self, actions: list[int]) -> list[tuple[float, bool, bool, dict[str, Any]]]:
        """Writes the observations, and returns the rest of each env's step."""
        envs, outcomes = self._envs, []
        screens = np.empty((min(_GROUP, self.count), *envs[0]._screens_shape), np.uint8)
        frames = [tuple(pair) for pair in screens]
        for start in range(0, self.count, _GROUP):
            rows = slice(start, start + _GROUP)
            group = zip(envs[rows], actions[rows], frames, strict=False)
            outcomes += [env._emulate(action, *pair) for env, action, pair in group]
            self.situation.observation[0][rows] = envs[0]._pictures(screens[: len(outcomes) - start])
        return outcomes

    def _step_all(self) -> None:
        for row, (reward, terminated, truncated, info) in enumerate(self._emulate(self._actions)):
            handle = self._handles[row]
            handle.length, handle.total_reward = handle.length + 1, handle.total_reward + reward
            self.rewards[row], self.life_lost[row] = reward, info["life_lost"]
            self.terminated[row], self.truncated[row] = terminated, truncated and not terminated
            self._track(row, info)
        self._monitor.beat()
