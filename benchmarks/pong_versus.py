"""Pong's steps a second beside Stable-Baselines3's A2C (the `bench` extra), and on Ray.

The contestants of each comparison take turns, so that a machine whose speed drifts slows them alike.
"""

from benchmarks.sealing import seal

seal()  # first, while there is one thread

import functools
import statistics
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import tyro

import a3c
from benchmarks import measure, nature

PONG = "PongNoFrameskip-v4"


def ours(seconds: float, env: Any = PONG, algorithm: Any = "a3c", **settings: Any) -> float:
    with a3c.Trainer(env, algorithm, seed=0, seconds=1e6, quiet=True, **{"eval_every": None, **settings}) as trainer:
        measure.wait_for(trainer, lambda progress: progress.seconds > 6)  # the first updates are dearer
        return measure.speed(trainer, seconds)


def theirs(seconds: float) -> float:
    return float(subprocess.check_output([sys.executable, nature.__file__, str(seconds)]))


_THEIR_RECIPE: dict[str, Any] = {
    "env": nature.make_env,
    "algorithm": a3c.A3C(rollout_length=5, rewards="clip"),
    "network": a3c.Network(encoder=nature.make_encoder, core=None, normalize_observations=False),
    "workers": 2,
    "envs_per_worker": 8,
}
_CONTESTANTS: dict[str, Callable[[float], float]] = {
    "defaults": functools.partial(ours, eval_every="auto"),
    "A2C": theirs,
    "A2C's network and input": functools.partial(ours, **_THEIR_RECIPE),
    "2 workers": functools.partial(ours, workers=2),
    "2 workers on Ray": functools.partial(ours, workers=2, backend="ray"),
}
_COMPARISONS: dict[str, list[tuple[str, str, float | None]]] = {
    "a2c": [("defaults", "A2C", 5), ("A2C's network and input", "A2C", None)],
    "ray": [("2 workers on Ray", "2 workers", 0.75)],
}


def main(comparisons: tuple[str, ...] = tuple(_COMPARISONS), rounds: int = 2, seconds: float = 12) -> None:
    pairs, results = [pair for name in comparisons for pair in _COMPARISONS[name]], []
    speeds: dict[str, list[float]] = {name: [] for pair in pairs for name in pair[:2]}
    with measure.scratch():
        for number in range(rounds):
            for name in reversed(speeds) if number % 2 else speeds:
                speeds[name].append(_CONTESTANTS[name](seconds))
                print(f"{name}: {speeds[name][-1]:,.0f} steps/s", flush=True)
    for first, second, goal in pairs:
        one, other = statistics.fmean(speeds[first]), statistics.fmean(speeds[second])
        line = f"{first} {one:,.0f}, {second} {other:,.0f}: {one / other:.2f} times"
        if goal is None:
            print(line)
        else:
            results.append(measure.verdict(f"{line} (at least {goal})", one >= goal * other))
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
