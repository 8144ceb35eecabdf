"""Every algorithm on the classic-control tasks, to their presets' limits: the mean of 50 episodes, by seed."""

import statistics
import sys
from typing import Any, NamedTuple

import tyro

import a3c
from benchmarks import measure
from envs.hybrid_action import HybridAction


class Row(NamedTuple):
    env: Any
    algorithms: tuple[str, ...]
    goal: float
    misses_allowed: int = 0  # in five seeds


ROWS = {
    "cartpole": Row("CartPole-v1", ("a3c", "ppo", "sac"), 475),
    "acrobot": Row("Acrobot-v1", ("a3c", "ppo"), -100),
    "pendulum": Row("Pendulum-v1", ("a3c", "ppo", "sac", "td3"), -200),
    "mountain-car": Row("MountainCarContinuous-v0", ("ppo", "sac", "td3"), 90, misses_allowed=1),
    "hybrid-action": Row(HybridAction, ("a3c", "ppo", "sac"), 0.9 * HybridAction.optimum),
}
# It has no preset. Its agent cannot see an episode's end coming, and at a long horizon that noise drowns SAC's critics.
_HYBRID: dict[str, tuple[Any, int]] = {
    "a3c": ("a3c", 250_000),
    "ppo": ("ppo", 150_000),
    "sac": (a3c.SAC(gamma=0.5), 4000),
}


def main(
    tasks: tuple[str, ...] = tuple(ROWS),
    algorithms: tuple[str, ...] = ("a3c", "ppo", "sac", "td3"),
    seeds: tuple[int, ...] = (217, 218, 219),
) -> None:
    results = []
    with measure.scratch():
        for name in tasks:
            row = ROWS[name]
            for algorithm in (each for each in row.algorithms if each in algorithms):
                config, steps = _HYBRID[algorithm] if row.env is HybridAction else (algorithm, None)
                runs = [a3c.train(row.env, config, seed=seed, steps=steps, quiet=True) for seed in seeds]
                scores = [a3c.evaluate(run.policy, episodes=50).mean for run in runs]
                line = (
                    f"{name}, {algorithm}: median {statistics.median(scores):.4g}, worst {min(scores):.4g} "
                    f"(goal {row.goal:g}); median {statistics.median(run.steps for run in runs):,} steps; "
                    f"{statistics.median(run.seconds for run in runs):.1f} s; "
                    f"scores {[round(each, 2) for each in scores]}"
                )
                misses = sum(score < row.goal for score in scores)
                results.append(measure.verdict(line, 5 * misses <= row.misses_allowed * len(seeds)))
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
