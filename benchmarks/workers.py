"""Whether the defaults hold with more workers than they were tuned with: the median steps to a training return."""

import statistics
import sys
from typing import Any

import tyro

import a3c
from benchmarks import measure, tasks

_TARGETS = [(tasks.pendulum, -250), (tasks.mountain_car, -140)]


def main(algorithms: tuple[str, ...] = ("a3c", "ppo"), seeds: tuple[int, ...] = (924, 925, 926)) -> None:
    results = []
    with measure.scratch():
        for algorithm, (env, target) in ((each, case) for each in algorithms for case in _TARGETS):
            settings: dict[str, Any] = {"target_return": target, "steps": 400_000, "eval_every": None, "quiet": True}
            steps = {
                n: statistics.median(a3c.train(env, algorithm, workers=n, seed=s, **settings).steps for s in seeds)
                for n in (2, 4, 8)
            }
            line = f"{algorithm}, {env.__name__}, steps to {target} by workers: {steps} (at most 1.5 times two's)"
            results.append(measure.verdict(line, max(steps.values()) <= 1.5 * steps[2]))
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
