"""The defaults of SAC and TD3 on envs from factories: scores, seconds beside other libraries, and the update's speed.

The `bench` extra has the envs and the libraries.
"""

import functools
import itertools
import json
import statistics
import sys
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from threadpoolctl import threadpool_limits

import a3c
from benchmarks import measure, tasks

_STEPS, _EPISODES = 100_000, 30
_GOALS = [("sac", "half_cheetah", 5000), ("sac", "hopper", 2200), ("td3", "half_cheetah", 3500)]
# The training return; how many times our seconds a library gets for it; and how many times sooner it should come.
_RACES: dict[str, tuple[int, int, dict[str, float]]] = {
    "pendulum": (-200, 8, {"stable_baselines3": 5, "sbx": 0, "rltools": 0}),
    "half_cheetah": (4000, 3, {"stable_baselines3": 2, "sbx": 1, "rltools": 0}),
}


def _scores(wanted: str, seeds: tuple[int, ...]) -> list[bool]:
    results = []
    for algorithm, task, goal in (each for each in _GOALS if each[0] == wanted):
        scores = []
        for seed in seeds:
            folder = Path(f"{task}-{algorithm}-{seed}")
            seconds = measure.timed_task(task, algorithm, _STEPS, seed, folder)
            scores.append(a3c.evaluate(folder, getattr(tasks, task), _EPISODES).mean)
            print(f"{task}, {algorithm}, seed {seed}: {scores[-1]:.0f} in {seconds:.0f} s", flush=True)
        median = statistics.median(scores)
        results.append(measure.verdict(f"{task}, {algorithm}: median {median:.0f} (goal {goal})", median >= goal))
    return results


def _races(seeds: tuple[int, ...]) -> list[bool]:
    """A library that has not got there at a limit counts with the seconds that it took until then."""
    results = []
    for task, (target, patience, goals) in _RACES.items():
        times: dict[str, list[float]] = {library: [] for library in ("a3c", *goals)}
        reached = True
        for seed in seeds:
            for library, taken in times.items():
                if library == "a3c":
                    folder, flags = Path(f"{task}-race-{seed}"), ("--target-return", target, "--eval-every", None)
                    seconds = measure.timed_task(task, "sac", _STEPS, seed, folder, *flags)
                    summary = measure.summary(folder)
                    steps, mean = summary["steps"], summary["mean_return"]
                    reached &= summary["stop_reason"] == "target"
                else:
                    deadline = time.time() + patience * times["a3c"][-1]
                    peer = "benchmarks.continuous_peer", library, task, seed, target, _STEPS, deadline
                    seconds, output = measure.timed("-m", *peer, cwd=measure.ROOT)
                    steps, mean = output.split()[-2:]
                taken.append(seconds)
                print(
                    f"{task}, {library}, seed {seed}: {float(mean):.0f} in {steps} steps, {seconds:.1f} s", flush=True
                )
        for library, goal in goals.items():
            ratio = statistics.median(times[library]) / statistics.median(times["a3c"])
            line = f"{task}: {ratio:.2f} times sooner than {library}" + f" (at least {goal})" * bool(goal)
            results.append(measure.verdict(line, reached and ratio >= goal))
    return results


def _product_seconds(model: dict[str, Any], observations: int, reals: int) -> float:
    """Of a mean update's matrix products and nothing else, on one core."""
    rows, hidden = model["algorithm"]["batch_size"], [model["network"]["hidden_size"]] * model["network"]["layers"]

    def seconds(count: int, sizes: list[int]) -> list[float]:
        """For each layer: forwards, for the weights' gradient, and for the inputs'."""
        totals = [0.0, 0.0, 0.0]
        for number, (fan_in, fan_out) in enumerate(itertools.pairwise(sizes)):
            shapes = (rows, fan_in), (fan_in, fan_out), (rows, fan_out)
            inputs, weight, gradient = (np.ones((count, *shape), np.float32) for shape in shapes)
            pairs = [(inputs, weight), (inputs.swapaxes(1, 2), gradient), (gradient, weight.swapaxes(1, 2))]
            for kind, pair in enumerate(pairs[: 3 if number and fan_out > 1 else 2]):
                totals[kind] += min(timeit.repeat(functools.partial(np.matmul, *pair), number=200, repeat=5)) / 200
        return totals

    with threadpool_limits(1):
        critics, actor = seconds(2, [observations + reals, *hidden, 1]), seconds(1, [observations, *hidden, 2 * reals])
    for_critics, for_actor = actor[0] + critics[0] + sum(critics), sum(actor) + critics[0] + critics[2]
    return for_critics + for_actor / model["algorithm"]["policy_delay"]


def _updates(seeds: tuple[int, ...]) -> list[bool]:
    for seed in seeds:
        with a3c.Trainer(tasks.half_cheetah, "sac", seed=seed, eval_every=None, quiet=True) as trainer:
            measure.wait_for(trainer, lambda progress: progress.updates > 3000)  # every learner has started
            speed = measure.speed(trainer, 10, "updates")
        model = json.loads((trainer.run_dir / "config.json").read_text())["model"]
        limit = model["algorithm"]["learners"] / _product_seconds(model, observations=17, reals=6)
        print(f"seed {seed}: {speed:.0f} updates a second, {speed / limit:.0%} of the products' limit of {limit:.0f}")
    return []


_PARTS: dict[str, Any] = {name: functools.partial(_scores, name) for name in ("sac", "td3")} | {
    "races": _races,
    "updates": _updates,
}


def main(parts: tuple[str, ...] = tuple(_PARTS), seeds: tuple[int, ...] = (961, 962, 963)) -> None:
    with measure.scratch():
        results = [met for part in parts for met in _PARTS[part](seeds)]
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
