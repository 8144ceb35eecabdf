"""Another library's SAC with its defaults, until the last 20 training episodes reach a return.

It is a program of its own, so that its imports and its compiling count in its time, as a3c's start does.
"""

import importlib
import statistics
import sys
import time
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks import tasks

_WINDOW = 20


class _Watched(gym.wrappers.RecordEpisodeStatistics[Any, Any]):
    steps = 0

    def step(self, action: Any) -> Any:
        self.steps += 1
        return super().step(action)

    @property
    def mean_return(self) -> float:
        return statistics.fmean(self.return_queue) if self.return_queue else -np.inf


def main(library: str, task: str, seed: int, target: float, steps: int, deadline: float) -> None:
    """It gives up at `steps`, or when `time.time()` passes the `deadline`."""
    envs: list[_Watched] = []

    def make() -> _Watched:
        env = gym.wrappers.RescaleAction(getattr(tasks, task)(), np.float32(-1), np.float32(1))
        envs.append(_Watched(env, _WINDOW))
        envs[-1].reset(seed=seed)
        return envs[-1]

    def goes_on(*_: Any) -> bool:
        return time.time() < deadline and all(env.episode_count < _WINDOW or env.mean_return < target for env in envs)

    sac = importlib.import_module(library).SAC
    if library == "rltools":
        limit = make().get_wrapper_attr("_max_episode_steps")
        state = sac(make, enable_evaluation=False, STEP_LIMIT=steps, EPISODE_STEP_LIMIT=limit).State(seed)
        while not state.step() and goes_on():
            pass
    else:
        sac("MlpPolicy", make(), seed=seed, device="cpu").learn(steps, callback=goes_on)
    print(sum(env.steps for env in envs), max(env.mean_return for env in envs))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4]), int(sys.argv[5]), float(sys.argv[6]))
