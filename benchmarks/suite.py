"""The defaults of A3C and PPO on nine envs that come from factories, with only `steps` and `seed` given.

Stable-Baselines3's PPO gets the whole-process seconds that our PPO took. A score is of 30 episodes.
"""

import statistics
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tyro

import a3c
from a3c.runtime.selection import Score
from benchmarks import measure
from benchmarks import tasks as factories


class Task(NamedTuple):
    title: str
    steps: int  # PPO's; A3C has twice as many
    random: float
    goals: dict[str, float]


TASKS = {
    "lunar_lander": Task("LunarLander", 200_000, -180, {"ppo": 200, "a3c": 200}),
    "hopper": Task("Hopper", 300_000, 20, {"ppo": 2500, "a3c": 2000}),
    "half_cheetah": Task("HalfCheetah", 300_000, -280, {"ppo": 3000, "a3c": 2000}),
    "pendulum": Task("Pendulum", 150_000, -1230, {"ppo": -180, "a3c": -200}),
    "mountain_car": Task("MountainCar", 200_000, -200, {"ppo": -120, "a3c": -130}),
    "frozen_lake": Task("FrozenLake8x8", 200_000, 0, {"ppo": 0.7, "a3c": 0.7}),
    "door_key": Task("MiniGrid DoorKey 6x6", 200_000, 0, {"ppo": 0.9, "a3c": 0.9}),
    "repeat_previous": Task("POPGym RepeatPreviousEasy", 200_000, -0.5, {"ppo": 0.9, "a3c": 0.9}),
    "breakout": Task("MinAtar Breakout", 500_000, 0.5, {"ppo": 20, "a3c": 18}),
}
PEER = "sb3"
_EPISODES, _WORST_SHARE = 30, 0.7
_MISSES_ALLOWED = {"ppo": 1, "a3c": 2}


def _ours(name: str, algorithm: str, seed: int, curves: Path | None) -> tuple[int, float, float]:
    """The steps, the whole process's seconds and the score."""
    folder, steps = Path(f"{name}-{algorithm}-{seed}").resolve(), TASKS[name].steps * (2 if algorithm == "a3c" else 1)
    seconds = measure.timed_task(name, algorithm, steps, seed, folder)
    if curves:
        measure.keep_binned_curve(folder, [name, algorithm, seed], curves)
    return measure.summary(folder)["steps"], seconds, handed_and_last(folder, getattr(factories, name))


def handed_and_last(folder: Path, env: Any) -> float:
    """The score of the run's policy. Also prints its lead over the last weights, in the same episodes."""
    policy, last = a3c.load(folder), a3c.load(folder, "latest")
    returns = a3c.evaluate(policy, env, _EPISODES).returns
    for way, greedy in (("greedy", True), ("sampled", False)):
        lead = Score.of(np.subtract(returns, a3c.evaluate(last, env, _EPISODES, greedy=greedy).returns).tolist())
        line = f"{folder.name} leads its last weights, {way}, by {lead.mean:.3g} +- {lead.standard_error:.2g}"
        measure.verdict(line, lead.mean >= -2 * lead.standard_error)
    return statistics.fmean(returns)


def _theirs(name: str, seed: int, seconds: float) -> tuple[int, float, float]:
    deadline = time.time() + seconds
    _, output = measure.timed("-m", "benchmarks.suite_peer", name, seed, deadline, _EPISODES, cwd=measure.ROOT)
    steps, score = output.split()[-2:]
    return int(steps), seconds, float(score)


def _meets(task: Task, algorithm: str, scores: list[float]) -> bool:
    goal = task.goals[algorithm]
    return statistics.median(scores) >= goal and min(scores) >= task.random + _WORST_SHARE * (goal - task.random)


def report(scores: dict[str, dict[str, list[float]]]) -> bool:
    """Prints the table, from each task's scores by algorithm."""
    columns = list(next(iter(scores.values())))
    print(f"\n{'Median (worst); * misses its goal':36}" + "".join(f"{column:>22}" for column in columns))
    misses = {column: 0 for column in columns if column != PEER}
    for name, row in scores.items():
        cells = []
        for column, values in row.items():
            if missed := column != PEER and not _meets(TASKS[name], column, values):
                misses[column] += 1
            cells.append(f"{'*' * missed}{statistics.median(values):.4g} ({min(values):.4g})")
        print(f"{TASKS[name].title:36}" + "".join(f"{cell:>22}" for cell in cells))
    results = [
        measure.verdict(
            f"{column} misses {count} (at most {_MISSES_ALLOWED[column]})", count <= _MISSES_ALLOWED[column]
        )
        for column, count in misses.items()
    ]
    if PEER in columns:
        ahead = sum(statistics.median(row["ppo"]) > statistics.median(row[PEER]) for row in scores.values())
        results.append(measure.verdict(f"ppo is ahead of {PEER} on {ahead} of {len(scores)}", ahead == len(scores)))
    return all(results)


def main(
    tasks: tuple[str, ...] = tuple(TASKS),
    algorithms: tuple[str, ...] = ("ppo", "a3c"),
    seeds: tuple[int, ...] = (3601, 3602, 3603),
    peer_seeds: int = 3,
    curves: Path | None = None,
) -> None:
    """
    Args:
        peer_seeds: how many of the seeds Stable-Baselines3 runs too.
        curves: a data file to add the learning curves to, as plots/suite.csv has them.
    """
    scores: dict[str, dict[str, list[float]]] = {name: {} for name in tasks}
    curves = curves and curves.resolve()
    with measure.scratch():
        for number, seed in enumerate(seeds):
            for name in tasks:
                runs = {algorithm: _ours(name, algorithm, seed, curves) for algorithm in algorithms}
                if "ppo" in runs and number < peer_seeds:
                    runs[PEER] = _theirs(name, seed, runs["ppo"][1])
                for column, (steps, seconds, score) in runs.items():
                    scores[name].setdefault(column, []).append(score)
                    print(f"{name}, {column}, seed {seed}: {score:.4g} in {steps} steps, {seconds:.1f} s", flush=True)
    sys.exit(not report(scores))


if __name__ == "__main__":
    tyro.cli(main)
