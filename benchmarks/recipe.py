"""What each part of the on-policy recipe is worth, and whether it holds with more workers or where actions pay at once.

Scores are of 30 greedy episodes, and medians over the seeds.
"""

import functools
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import tyro

import a3c
from a3c.config.algorithms import ALGORITHMS
from a3c.config.machine import usable_cores
from benchmarks import measure, tasks

_IDENTITIES = {kind: functools.partial(tasks.identity, kind) for kind in ("", "MultiDiscrete", "MultiBinary")}
# What is taken away, the task that it is there for, and the steps.
_ABLATIONS: list[tuple[dict[str, Any], Any, int]] = [
    ({"core": None}, tasks.repeat_previous, 40_000),
    ({"novelty_coefficient": 0}, tasks.mountain_car, 80_000),
    ({"adapt_horizon": False}, _IDENTITIES["MultiDiscrete"], 10_000),
    ({"whiten_gradients": False}, tasks.pendulum, 80_000),
    ({"whiten_gradients": False}, tasks.half_cheetah, 80_000),
]
_TARGETS = [(tasks.pendulum, -250), (tasks.mountain_car, -140)]


def _score(env: Any, algorithm: str, steps: int, changes: dict[str, Any], seed: int) -> float:
    """Of the last weights of two workers that take turns in one process, so that runs can go side by side."""
    network = a3c.Network(**{name: value for name, value in changes.items() if name in a3c.Network.names()})
    config = ALGORITHMS[algorithm](**{name: value for name, value in changes.items() if name not in network.names()})
    inline: dict[str, Any] = {"backend": "inline", "workers": 2, "eval_every": None, "quiet": True}
    return a3c.evaluate(a3c.train(env, config, network=network, steps=steps, seed=seed, **inline).policy, env, 30).mean


def _ablations(algorithm: str, seeds: tuple[int, ...]) -> list[bool]:
    results = []
    with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as pool:
        for changes, env, steps in _ABLATIONS:
            runs = [pool.map(functools.partial(_score, env, algorithm, steps, each), seeds) for each in ({}, changes)]
            whole, without = map(statistics.median, runs)
            line = f"{algorithm}, {getattr(env, '__name__', 'identity')}: {whole:.4g}, and {without:.4g} with {changes}"
            results.append(measure.verdict(line, whole >= without))
    return results


def _identities(algorithm: str, seeds: tuple[int, ...]) -> list[bool]:
    results = []
    for kind, env in _IDENTITIES.items():
        runs = [a3c.train(env, algorithm, steps=20_000, seed=seed, quiet=True) for seed in seeds]
        scores = [round(a3c.evaluate(run.policy, env, 30).mean, 1) for run in runs]
        line = f"{algorithm}, IdentityEnv{kind}: {scores} (goal 90)"
        results.append(measure.verdict(line, statistics.median(scores) >= 90))
    return results


def _workers(algorithm: str, seeds: tuple[int, ...]) -> list[bool]:
    results = []
    for env, target in _TARGETS:
        settings: dict[str, Any] = {"target_return": target, "steps": 400_000, "eval_every": None, "quiet": True}
        steps = {
            count: statistics.median(a3c.train(env, algorithm, workers=count, seed=s, **settings).steps for s in seeds)
            for count in (2, 4, 8)
        }
        line = f"{algorithm}, {env.__name__}, steps to {target} by workers: {steps} (at most 1.5 times two's)"
        results.append(measure.verdict(line, max(steps.values()) <= 1.5 * steps[2]))
    return results


_PARTS = {"ablations": _ablations, "identities": _identities, "workers": _workers}


def main(
    parts: tuple[str, ...] = tuple(_PARTS),
    algorithms: tuple[str, ...] = ("a3c", "ppo"),
    seeds: tuple[int, ...] = (924, 925, 926),
) -> None:
    with measure.scratch():
        results = [met for part in parts for algorithm in algorithms for met in _PARTS[part](algorithm, seeds)]
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
