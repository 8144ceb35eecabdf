"""What the defaults learn on envs that come from factories, with only `steps` and `seed` given."""

import functools
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import a3c
from a3c.runtime.selection import Score
from benchmarks import measure
from benchmarks import tasks as factories
from envs import known_optima
from envs.rivals import Rivals

_EPISODES, _OPTIMUM_EPISODES = 30, 50


class Task(NamedTuple):
    title: str
    steps: int  # PPO's; A3C has twice as many
    random: float
    good: dict[str, float]  # a score for each algorithm, which is 1 on the scale of the ablations


SUITE = {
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


def suite(
    tasks: tuple[str, ...] = tuple(SUITE),
    algorithms: tuple[str, ...] = ("ppo", "a3c"),
    seeds: tuple[int, ...] = (3601, 3602, 3603),
    curves: Path | None = None,
) -> None:
    """A3C and PPO on nine envs: the saved policy's score, and how far it leads the run's last weights.

    Args:
        curves: a data file to add the learning curves to, as plots/suite.csv has them.
    """
    curves = curves and curves.resolve()
    with measure.scratch():
        for seed, name, algorithm in ((seed, name, each) for seed in seeds for name in tasks for each in algorithms):
            steps = SUITE[name].steps * (2 if algorithm == "a3c" else 1)
            folder, returns = _scored(name, algorithm, steps, seed)
            last = a3c.load(folder, "latest")
            for greedy in (True, False):
                theirs = a3c.evaluate(last, getattr(factories, name), _EPISODES, greedy=greedy).returns
                print(f"  leads its last weights, {greedy=}, by {Score.of(np.subtract(returns, theirs).tolist())}")
            if curves:
                measure.keep_binned_curve(folder, [name, algorithm, seed], curves)


def continuous(algorithms: tuple[str, ...] = ("sac", "td3"), seeds: tuple[int, ...] = (3911, 3912, 3913)) -> None:
    """SAC and TD3 after 100k steps."""
    with measure.scratch():
        for name, algorithm in (("half_cheetah", "sac"), ("hopper", "sac"), ("half_cheetah", "td3")):
            for seed in seeds if algorithm in algorithms else ():
                _scored(name, algorithm, 100_000, seed)


def dqn(tasks: tuple[str, ...] = ("lunar_lander", "breakout"), seeds: tuple[int, ...] = (3911, 3912, 3913)) -> None:
    """DQN after 100k steps; on MinAtar's Breakout, 300k."""
    with measure.scratch():
        for name, seed in ((name, seed) for name in tasks for seed in seeds):
            _scored(name, "dqn", 300_000 if name == "breakout" else 100_000, seed)


def _scored(name: str, algorithm: str, steps: int, seed: int) -> tuple[Path, list[float]]:
    folder = Path(f"{name}-{algorithm}-{seed}").resolve()
    seconds = measure.timed_task(name, algorithm, steps, seed, folder)
    report = a3c.evaluate(folder, getattr(factories, name), _EPISODES)
    line = f"{name}, {algorithm}, seed {seed}: {report.mean:.4g} after {steps} steps, {seconds:.1f} s"
    print(line, *measure.summary(folder)["diagnosis"], sep="\n  ", flush=True)
    return folder, report.returns


def plain(
    seeds: tuple[int, ...] = (3301, 3302, 3303), pong_seeds: tuple[int, ...] = (3301,), curves: Path | None = None
) -> None:
    """The textbook algorithms beside the defaults: steps to 475 on CartPole and, for plain A3C, to 18 on Pong.

    Args:
        curves: a data file to add the learning curves to, as plots/plain.csv has them.
    """
    runs = [
        ("cartpole", each, name, seed) for each in ("a3c", "ppo") for name in ("plain", "default") for seed in seeds
    ]
    curves = curves and curves.resolve()
    with measure.scratch():
        for task, algorithm, name, seed in runs + [("pong", "a3c", "plain", seed) for seed in pong_seeds]:
            steps, target, episodes = (5_000_000, 18, 10) if task == "pong" else (400_000, 475, 50)
            settings = {"plain": name == "plain", "steps": steps, "target_return": target, "seed": seed}
            result = a3c.train(getattr(factories, task), algorithm, quiet=True, **settings)
            score = a3c.evaluate(result.policy, episodes=episodes).mean
            print(f"{task}, {name} {algorithm}, seed {seed}: {result.steps:,} steps, then {score:.4g}", flush=True)
            if curves:
                measure.keep_binned_curve(result.run_dir, [f"{task} {algorithm}", name, seed], curves)


class Puzzle(NamedTuple):
    env: Callable[..., Any]
    steps: int
    settings: dict[str, Any] = {}  # noqa: RUF012
    scoring: dict[str, Any] = {}  # noqa: RUF012  # keywords of the env on which the policy is scored


OPTIMA = {
    "jackpot": Puzzle(known_optima.jackpot, 60_000),
    "catastrophe": Puzzle(known_optima.catastrophe, 60_000),
    "noisy_chain": Puzzle(known_optima.NoisyChain, 40_000),
    "one_short_episode": Puzzle(known_optima.OneShortEpisode, 30_000, scoring={"first_limit": 600, "limit": 600}),
    "lucky_snapshot": Puzzle(known_optima.lucky_snapshot, 30_000, {"eval_every": 1000}),
    "short_corridor": Puzzle(known_optima.ShortCorridor, 20_000),
    "random_mdp": Puzzle(known_optima.RandomMDP, 60_000),
    "rivals": Puzzle(Rivals, 12_000),
    "rare_catastrophe": Puzzle(known_optima.rare_catastrophe, 60_000),
}


def share(name: str, algorithm: str, seed: int, **settings: Any) -> float:
    """The share of the way from the tempting policy to the best that one run gets. Each seed has its own random MDP."""
    task = OPTIMA[name]
    env = functools.partial(task.env, table=seed) if task.env is known_optima.RandomMDP else task.env
    policy = a3c.train(
        env, algorithm, **{"steps": task.steps, "seed": seed, "quiet": True, **task.settings, **settings}
    ).policy
    report = a3c.evaluate(policy, env, _OPTIMUM_EPISODES, env_kwargs=task.scoring, info_keys=["expected_return"])
    score = report.mean if None in (expected := report.info["expected_return"]) else statistics.fmean(expected)
    known = env()
    return float((score - known.tempting) / (known.optimum - known.tempting))


def optima(
    tasks: tuple[str, ...] = tuple(OPTIMA),
    algorithms: tuple[str, ...] = ("a3c", "ppo", "sac"),
    seeds: tuple[int, ...] = (3101, 3102, 3103, 3104, 3105),
) -> None:
    """Small tasks whose best policy is known. SAC runs only the jackpot."""
    with measure.scratch():
        for name, algorithm in ((name, each) for name in tasks for each in algorithms):
            if algorithm != "sac" or name == "jackpot":
                print(f"{name}, {algorithm}:", *(f"{share(name, algorithm, seed):.2f}" for seed in seeds), flush=True)


if __name__ == "__main__":
    measure.commands(suite, continuous, dqn, plain, optima)
