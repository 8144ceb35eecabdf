"""What self-play learns with only `steps` and `seed` given, against opponents that it never met."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from pettingzoo.classic.connect_four.connect_four import env as connect_four
from pettingzoo.classic.tictactoe.tictactoe import env as tic_tac_toe

import a3c
from benchmarks import measure
from envs.kuhn_poker import KuhnPoker, exploitability_of

_GAMES = 200
_RUNS: dict[str, tuple[Callable[..., Any], str, int]] = {
    "tic_tac_toe_ppo": (tic_tac_toe, "ppo", 400_000),
    "tic_tac_toe_a3c": (tic_tac_toe, "a3c", 800_000),
    "connect_four": (connect_four, "ppo", 1_500_000),
    "kuhn_poker": (KuhnPoker, "ppo", 300_000),
}
Cells = frozenset[tuple[int, int]]


def _cells(plane: Any) -> Cells:
    return frozenset((row, column) for row, column in np.argwhere(plane).tolist())


def _has_line(cells: Cells, length: int) -> bool:
    return any(
        all((row + step * down, column + step * right) in cells for step in range(length))
        for row, column in cells
        for down, right in ((0, 1), (1, 0), (1, 1), (1, -1))
    )


@functools.cache
def _minimax(own: Cells, theirs: Cells) -> dict[int, int]:
    """The value of each move in tic-tac-toe, for the player who has `own`."""
    free = {move: frozenset([cell]) for move in range(9) if (cell := divmod(move, 3)) not in own | theirs}
    return {
        move: 1 if _has_line(own | cell, 3) else -max(_minimax(theirs, own | cell).values(), default=0)
        for move, cell in free.items()
    }


def perfect(random: np.random.Generator, observation: Any) -> int:
    """At tic-tac-toe. It breaks ties at random."""
    values = _minimax(*map(_cells, observation["observation"].transpose(2, 0, 1)))
    return int(random.choice([move for move, value in values.items() if value == max(values.values())]))


def wins_or_blocks(random: np.random.Generator, observation: Any) -> int:
    """At Connect Four: it wins if it can, else blocks, else moves at random."""
    board, legal = observation["observation"], np.flatnonzero(observation["action_mask"]).tolist()
    landing = {column: (5 - int(board[:, column].sum()), column) for column in legal}
    for cells in map(_cells, board.transpose(2, 0, 1)):
        if urgent := [column for column in legal if _has_line(cells | {landing[column]}, 4)]:
            return int(random.choice(urgent))
    return int(random.choice(legal))


def scores(env: Callable[..., Any], policy: a3c.Policy) -> str:
    if env is KuhnPoker:
        return f"exploitable by {exploitability_of(policy):.3f}"
    rule, found = perfect if env is tic_tac_toe else wins_or_blocks, []
    for name, opponent in (("random", "random"), (rule.__name__, functools.partial(rule, np.random.default_rng(0)))):
        report = a3c.evaluate(policy, env, _GAMES, opponent=opponent)
        found.append(f"{name}: wins {report.wins:.1%}, loses {report.losses:.1%}")
    return "; ".join(found)


def strength(
    runs: tuple[str, ...] = tuple(_RUNS), seeds: tuple[int, ...] = (3811, 3812, 3813), curves: Path | None = None
) -> None:
    """The run's policy plays 200 games, with seats alternating. Kuhn poker's best response is computed exactly.

    Args:
        curves: a data file to add Connect Four's win rate to, as plots/games.csv has it.
    """
    curves = curves and curves.resolve()
    with measure.scratch():
        for name, seed in ((name, seed) for name in runs for seed in seeds):
            env, algorithm, steps = _RUNS[name]
            result = a3c.train(env, algorithm, steps=steps, seed=seed, quiet=True)
            speed = f"{result.steps / result.seconds:,.0f} steps a second"
            print(f"{name}, seed {seed}: {scores(env, result.policy)}; {speed}", *result.notes, *result.diagnosis)
            if curves and env is connect_four:
                measure.keep_binned_curve(result.run_dir, [name, algorithm, seed], curves, points=50, column="won")


def _bare_speed(seconds: float) -> float:
    """Random moves a second on one core, by PettingZoo's own loop."""
    env, random, moves, end = connect_four(), np.random.default_rng(0), 0, time.perf_counter() + seconds
    while time.perf_counter() < end:
        env.reset()
        for _ in env.agent_iter():
            observation, _, terminated, truncated, _ = env.last()
            over = terminated or truncated
            env.step(None if over else int((random.random(7) * observation["action_mask"]).argmax()))
            moves += not over
    return moves / seconds


def speed(turns: int = 3, seconds: float = 4) -> None:
    """Connect Four: PPO's steps a second with one worker, in turns with the bare env's moves."""
    with measure.scratch():
        for _ in range(turns):
            bare = _bare_speed(seconds)
            result = a3c.train(connect_four, "ppo", workers=1, seconds=2 * seconds, eval_every=None, quiet=True)
            ours = result.steps / result.seconds
            print(f"{ours:,.0f} steps a second, and the bare env {bare:,.0f}: {ours / bare:.2f}", flush=True)


if __name__ == "__main__":
    measure.commands(strength, speed)
