"""The defaults on small tasks whose best policy is known, with only `steps` and `seed` given.

A score is the share of the way from the tempting policy to the best that the run's policy gets. The goal is 0.9, on at
least four seeds in five.
"""

import functools
import statistics
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import tyro

import a3c
from benchmarks import measure
from envs import known_optima
from envs.rivals import Rivals


class Task(NamedTuple):
    env: Callable[..., Any]
    steps: int
    settings: dict[str, Any] = {}  # noqa: RUF012
    scoring: dict[str, Any] = {}  # noqa: RUF012  # keywords of the env on which the policy is scored


TASKS = {
    "jackpot": Task(known_optima.jackpot, 60_000),
    "catastrophe": Task(known_optima.catastrophe, 60_000),
    "noisy_chain": Task(known_optima.NoisyChain, 40_000),
    "one_short_episode": Task(known_optima.OneShortEpisode, 30_000, scoring={"first_limit": 600, "limit": 600}),
    "lucky_snapshot": Task(known_optima.lucky_snapshot, 30_000, {"eval_every": 1000}),
    "short_corridor": Task(known_optima.ShortCorridor, 20_000),
    "random_mdp": Task(known_optima.RandomMDP, 60_000),
    "rivals": Task(Rivals, 12_000),
    "rare_catastrophe": Task(known_optima.rare_catastrophe, 60_000),
}
_WITHOUT_A_GOAL = ("rare_catastrophe",)
GOAL, _EPISODES = 0.9, 50


def share(name: str, algorithm: str, seed: int, **settings: Any) -> float:
    """Trains once, and scores the policy. Each seed gets another random MDP."""
    task = TASKS[name]
    env = functools.partial(task.env, table=seed) if task.env is known_optima.RandomMDP else task.env
    policy = a3c.train(
        env, algorithm, **{"steps": task.steps, "seed": seed, "quiet": True, **task.settings, **settings}
    ).policy
    report = a3c.evaluate(policy, env, _EPISODES, env_kwargs=task.scoring, info_keys=["expected_return"])
    score = report.mean if None in (expected := report.info["expected_return"]) else statistics.fmean(expected)
    known = env()
    return float((score - known.tempting) / (known.optimum - known.tempting))


def main(
    tasks: tuple[str, ...] = tuple(TASKS),
    algorithms: tuple[str, ...] = ("a3c", "ppo", "sac"),
    seeds: tuple[int, ...] = (3101, 3102, 3103, 3104, 3105),
) -> None:
    """
    Args:
        algorithms: SAC runs only the jackpot.
    """
    results = []
    with measure.scratch():
        for name, algorithm in ((name, each) for name in tasks for each in algorithms):
            if algorithm != "sac" or name == "jackpot":
                shares = [share(name, algorithm, seed) for seed in seeds]
                line = f"{name}, {algorithm}: " + ", ".join(f"{each:.2f}" for each in shares)
                met = measure.verdict(line, sum(each >= GOAL for each in shares) >= 0.8 * len(seeds))
                results.append(met or name in _WITHOUT_A_GOAL)
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
