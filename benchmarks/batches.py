"""Envs that are not a plain batch: a wide vector env, uneven waits, and several agents (the `dev` extra has mpe2)."""

import contextlib
import statistics
import sys
import time
from typing import Any

import gymnasium as gym
import tyro

import a3c
from benchmarks import measure, tasks

_QUIET: dict[str, Any] = {"quiet": True, "eval_every": None}


def _plain() -> Any:
    return gym.make("CartPole-v1")


class Waiting(gym.Wrapper[Any, Any, Any, Any]):
    """CartPole at 50 ms a step; if `uneven`, 5% of the steps take 830 ms and the rest 9."""

    def __init__(self, uneven: bool) -> None:
        super().__init__(_plain())
        self._uneven = uneven

    def step(self, action: Any) -> Any:
        time.sleep((0.83 if self.np_random.random() < 0.05 else 0.009) if self._uneven else 0.05)
        return super().step(action)


def _speed(env: Any, algorithm: str, seed: int, seconds: float, **settings: Any) -> float:
    with a3c.Trainer(env, algorithm, seed=seed, workers=2, seconds=1e6, **_QUIET, **settings) as trainer:
        measure.wait_for(trainer, lambda progress: progress.seconds > 3)
        return measure.speed(trainer, seconds)


def _vector(seeds: tuple[int, ...]) -> list[bool]:
    speeds = [[_speed(env, "ppo", seed, 4) for env in (_plain, tasks.wide_cartpole)] for seed in seeds]
    plain, wide = map(statistics.median, zip(*speeds, strict=True))
    line = f"vector env: {wide:,.0f} steps a second against {plain:,.0f}, {wide / plain:.2f} times (at least 4)"
    results = [measure.verdict(line, wide >= 4 * plain)]
    for seed in seeds:
        run = a3c.train(tasks.wide_cartpole, "ppo", seed=seed, quiet=True)
        score = a3c.evaluate(run.policy, "CartPole-v1", 50).mean
        line = f"vector env, seed {seed}: {score:.4g} after {run.steps:,} steps, {run.seconds:.1f} s (goal 475)"
        results.append(measure.verdict(line, score >= 475))
    return results


def _waits(seeds: tuple[int, ...]) -> list[bool]:
    threads: dict[str, Any] = {"env_threads": True, "envs_per_worker": 16}
    even, uneven = (_speed(Waiting, "a3c", seeds[0], 20, env_kwargs={"uneven": u}, **threads) for u in (False, True))
    line = f"uneven waits: {uneven:.0f} steps a second against {even:.0f}, {uneven / even:.2f} (at least 0.7)"
    return [measure.verdict(line, uneven >= 0.7 * even)]


def _agents(seeds: tuple[int, ...]) -> list[bool]:
    from mpe2.simple_spread_v4 import parallel_env

    with contextlib.closing(parallel_env()) as env:
        (actions := env.action_space(env.possible_agents[0])).seed(0)
    random = a3c.evaluate(lambda _: actions.sample(), parallel_env, 100)
    bar = random.mean + 0.5 * statistics.stdev(random.returns)
    runs = [a3c.train(parallel_env, "ppo", steps=300_000, seed=seed, quiet=True) for seed in seeds]
    scores = [round(a3c.evaluate(run.policy, episodes=100).mean, 1) for run in runs]
    seconds = statistics.median(run.seconds for run in runs)
    line = f"simple_spread: {scores} in {seconds:.0f} s; random play {random.mean:.1f} (goal {bar:.1f})"
    return [measure.verdict(line, min(scores) >= bar)]


_PARTS = {"vector": _vector, "waits": _waits, "agents": _agents}


def main(parts: tuple[str, ...] = tuple(_PARTS), seeds: tuple[int, ...] = (948, 949, 950)) -> None:
    with measure.scratch():
        results = [met for part in parts for met in _PARTS[part](seeds)]
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
