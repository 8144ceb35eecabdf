"""The Atari defaults on games that they were not tuned on, against a player who acts at random."""

import statistics
import sys
from pathlib import Path

import tyro

import a3c
from benchmarks import measure

_GOALS = {"Breakout": 5, "SpaceInvaders": 2}


def random_score(env_id: str, games: int = 30) -> float:
    env, total = a3c.AtariEnv(env_id, seed=0), 0.0
    env.action_space.seed(0)
    for game in range(games):
        env.reset(seed=None if game else 0)
        ended = False
        while not ended:
            _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            total, ended = total + reward, terminated or truncated
    return total / games


def main(games: tuple[str, ...] = tuple(_GOALS), seed: int = 201, keep: Path | None = None) -> None:
    keep, results = keep and keep.absolute(), []
    with measure.scratch():
        for game in games:
            env_id = f"{game}NoFrameskip-v4"
            chance, run = random_score(env_id), a3c.train(env_id, seed=seed, steps=2_000_000).run_dir
            score = statistics.fmean(episode["return"] for episode in measure.episodes(run)[-100:])
            line = f"{game}: the last 100 games average {score:.1f}, against {chance:.1f}: {score / chance:.1f} times"
            results.append(measure.verdict(f"{line} (at least {_GOALS[game]})", score >= _GOALS[game] * chance))
            if keep:
                measure.keep_curve(run, seed, keep / f"{game}.csv")
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
