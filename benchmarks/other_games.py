"""The Atari defaults after a million steps, on games other than plain Pong."""

import statistics
import sys
from pathlib import Path

import tyro

import a3c
from benchmarks import measure

_GOALS = {"BreakoutNoFrameskip-v4": 150, "SpaceInvadersNoFrameskip-v4": 500, "ALE/Pong-v5": 15}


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


def main(games: tuple[str, ...] = tuple(_GOALS), seed: int = 2111, keep: Path | None = None) -> None:
    """
    Args:
        games: env ids. One without a goal must beat random play.
        keep: a folder that receives each game's curve.
    """
    keep, results = keep and keep.absolute(), []
    with measure.scratch():
        for game in games:
            chance, run = random_score(game), a3c.train(game, seed=seed, steps=1_000_000).run_dir
            score = statistics.fmean(episode["return"] for episode in measure.episodes(run)[-100:])
            goal = _GOALS.get(game, chance)
            line = f"{game}: the last 100 games average {score:.1f} (at least {goal:g}); random play {chance:.1f}"
            results.append(measure.verdict(line, score >= goal))
            if keep:
                measure.keep_curve(run, seed, keep / f"{game.removeprefix('ALE/')}.csv")
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
