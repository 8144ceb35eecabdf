"""What each addition to A3C and PPO is worth: the suite and the known optima, with one addition taken away at a time.

Each run is added to a data file, and the table is printed from that. So a cut benchmark goes on where it was, and more
seeds can be added. Delete the file when the recipe changes.
"""

import csv
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import torch
import tyro

import a3c
from a3c.config.machine import usable_cores
from benchmarks import learning, measure, tasks

_STEPS = {"a3c": 100_000, "ppo": 50_000}  # on the suite
_SUITE, _OPTIMA = list(learning.SUITE), [name for name in learning.OPTIMA if name != "rare_catastrophe"]
_ALL, _BOXES, _IMAGES = _SUITE + _OPTIMA, ["hopper", "half_cheetah", "pendulum"], ["door_key", "breakout"]
_QUICK = ["lunar_lander", "half_cheetah", "pendulum", "pong"]
# What the suite lacks: a time limit of a few steps, many continuous actions, and large images.
_EXTRA = {
    "simple_spread": learning.Task("simple_spread", 0, -27.2, {"a3c": -18.8, "ppo": -18.8}),
    "humanoid": learning.Task("Humanoid", 0, 110, {"a3c": 600, "ppo": 600}),
    "pong": learning.Task("Pong", 250_000, -21, {"a3c": 18}),
}


class Ablation(NamedTuple):
    settings: dict[str, Any]
    tasks: list[str]  # on the others it changes nothing
    algorithms: tuple[str, ...] = ("a3c", "ppo")
    baseline: str = "nothing"


ABLATIONS = {
    "nothing": Ablation({}, [*_ALL, *_EXTRA]),
    "history features": Ablation({"core": None}, [name for name in _ALL if name not in _IMAGES]),
    "exploration bonus": Ablation({"novelty_coefficient": 0}, _ALL),
    "advantage normalisation": Ablation({"normalize_advantages": False}, [*_ALL, "pong"]),
    "whitening": Ablation({"whiten_gradients": False}, [*_ALL, "pong"]),
    "KL-adaptive rate": Ablation({"target_kl": 0}, [*_ALL, "humanoid"]),
    "log barrier": Ablation({"barrier_coefficient": 0}, [name for name in _ALL if name not in _BOXES]),
    "bounds loss": Ablation({"overshoot_coefficient": 0}, [*_BOXES, "humanoid"]),
    "correlated noise": Ablation({"noise_color": 0}, [*_BOXES, "humanoid"], ("ppo",)),
    "correlated discrete noise": Ablation({"discrete_noise_color": 0}, ["pong"], ("a3c",)),
    "adapted discount": Ablation({"adapt_horizon": False}, [*_OPTIMA, "simple_spread"]),
    # Inline workers take turns, so no weights get old there. These rows have real processes.
    "nothing, in processes": Ablation({"backend": "local"}, _ALL, ("a3c",)),
    "newest weights": Ablation(
        {"backend": "local", "pull_before_learning": False}, _ALL, ("a3c",), "nothing, in processes"
    ),
    "nothing, with 8 workers": Ablation({"backend": "local", "workers": 8}, _QUICK, ("a3c",)),
    "newest weights, with 8 workers": Ablation(
        {"backend": "local", "workers": 8, "pull_before_learning": False}, _QUICK, ("a3c",), "nothing, with 8 workers"
    ),
}


class Trial(NamedTuple):
    without: str
    algorithm: str
    task: str
    seed: int


def _score(trial: Trial) -> float:
    """The share of the way to the optimum or, on the suite, from random play to a good score."""
    torch.set_num_threads(1)
    settings = {"backend": "inline", "workers": 2, **ABLATIONS[trial.without].settings}
    if trial.task in learning.OPTIMA:
        return learning.share(trial.task, trial.algorithm, trial.seed, **settings)
    env, task = getattr(tasks, trial.task), (learning.SUITE | _EXTRA)[trial.task]
    steps = (trial.task in _EXTRA and task.steps) or _STEPS[trial.algorithm]
    settings |= {"steps": steps, "seed": trial.seed, "eval_every": None, "quiet": True}
    mean = a3c.evaluate(a3c.train(env, trial.algorithm, **settings).policy, env, 10).mean
    return (mean - task.random) / (task.good[trial.algorithm] - task.random)


def _read(data: Path) -> dict[Trial, float]:
    with data.open(newline="") as file:
        return {Trial(row[0], row[1], row[2], int(row[3])): float(row[4]) for row in list(csv.reader(file))[1:]}


def _print_table(scores: dict[Trial, float]) -> None:
    print("| Taken away | Algorithm | Suite | Known optima | Largest loss | Largest gain |\n|---|---|---|---|---|---|")
    for name, ablation in ABLATIONS.items():
        for algorithm in () if name.startswith("nothing") else ablation.algorithms:
            pairs: dict[str, list[float]] = {}
            for trial, score in scores.items():
                baseline = scores.get(trial._replace(without=ablation.baseline))
                if trial[:2] == (name, algorithm) and baseline is not None:
                    pairs.setdefault(trial.task, []).append(score - baseline)
            if changes := {task: statistics.fmean(each) for task, each in pairs.items()}:
                groups = [[changes[task] for task in group if task in changes] for group in (_SUITE, _OPTIMA)]
                cells = [f"{statistics.fmean(group):+.2f}" if group else "" for group in groups]
                extremes = [end(changes, key=changes.__getitem__) for end in (min, max)]
                cells += [f"{changes[task]:+.2f} `{task}`" for task in extremes]
                print(f"| {name} | {algorithm.upper()} | {' | '.join(cells)} |")


def main(
    without: tuple[str, ...] = tuple(ABLATIONS),
    tasks: tuple[str, ...] = (*_ALL, *_EXTRA),
    seeds: tuple[int, ...] = (3201,),
    data: Path = measure.ROOT / "benchmarks/ablations.csv",
) -> None:
    if not (data := data.resolve()).exists():
        data.write_text(",".join([*Trial._fields, "score"]) + "\n")
    done = _read(data)
    trials = [
        trial
        for seed in seeds
        for name in without
        for algorithm in ABLATIONS[name].algorithms
        for task in ABLATIONS[name].tasks
        if task in tasks and (task not in _EXTRA or algorithm in _EXTRA[task].good)
        if (trial := Trial(name, algorithm, task, seed)) not in done
    ]
    with measure.scratch(), ProcessPoolExecutor(usable_cores(), get_context("spawn")) as pool:
        for trial, score in zip(trials, pool.map(_score, trials), strict=True):
            with data.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerow([*trial, f"{score:.3f}"])
    _print_table(_read(data))


if __name__ == "__main__":
    tyro.cli(main)
