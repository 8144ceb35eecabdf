"""Games in which opponents fill some of the seats. They move inside the batch, so the learner sees only its own."""

import collections
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from a3c.envs.agents import AgentsBatch
from a3c.envs.compatibility import Kind
from a3c.envs.observations import TimeStep
from a3c.envs.players import FunctionPlayer, Player
from a3c.errors import ConfigError

WON, LOST = "won", "lost"  # what a game adds to its episode's info: each 1 or 0


def require_seats(kind: Kind, seats: int) -> None:
    if kind not in ("agents", "turns") or seats < 2:
        raise ConfigError(
            "this env has no seat for an opponent. Drop opponent, or give a PettingZoo env with several agents."
        )


class Opponent:
    """A player, with a memory for each row of a batch. Its inputs may differ from the learner's, so it has its own."""

    def __init__(self, player: Player, rows: int, random: np.random.Generator | None) -> None:
        """Without `random`, it takes the likeliest actions."""
        self._player, self._random = player, random
        self._timestep, self._memory = player._start(rows)

    def moves(self, batch: GameBatch, rows: list[int]) -> list[Any]:
        """The env's own actions for these rows, all from one forward pass."""
        player, own = self._player, self._timestep
        if isinstance(player, FunctionPlayer):
            return [player.act(*batch.seen_by(row), batch.timestep, row) for row in rows]
        for row in rows:
            own.see(row, *batch.seen_by(row))
        own.first[rows], own.previous_reward[rows] = batch.timestep.first[rows], batch.rewards[rows]
        self._memory[own.first] = 0
        actions, self._memory[rows] = player._choose(own.take(rows), self._memory[rows], self._random)
        own.advance(actions, rows)
        return own.codec.decode(actions)


class Lineup(NamedTuple):
    """Who plays one game."""

    opponents: dict[int, Opponent]  # by seat; the learner has all other seats
    scored_seat: int | None = None  # whose result is reported as an episode, if any


Lineups = Callable[[int], Lineup]  # asked at the start of each game, with the env's number in the batch


class FixedOpponent:
    """Lineups in which the learner has one seat, the next in each game, and one opponent has all the others."""

    def __init__(self, player: Player, seats: int, rows: int, random: np.random.Generator, first_seat: int = 0) -> None:
        self._opponent = Opponent(player, rows, None if player.greedy else random)
        self._seats, self._first_seat, self._games = seats, first_seat, collections.Counter[int]()

    def __call__(self, env: int) -> Lineup:
        seat = (self._first_seat + env + self._games[env]) % self._seats
        self._games[env] += 1
        return Lineup({other: self._opponent for other in range(self._seats) if other != seat}, seat)


class GameBatch(AgentsBatch):
    """Each `receive` makes one move in every env, the learner's or an opponent's. An opponent's row is never ready."""

    def __init__(
        self, timestep: TimeStep, info_keys: Sequence[str], beat: Callable[[], None], lineups: Lineups
    ) -> None:
        super().__init__(timestep, info_keys, beat)
        self._draw_lineup, self._lineups = lineups, dict[int, Lineup]()
        self._opponents: list[Opponent | None] = [None] * self.count  # by row

    def ready(self) -> NDArray[np.intp]:
        return np.array([row for row in super().ready().tolist() if not self._opponents[row]], np.intp)

    def receive(self) -> list[int]:
        waiting = collections.defaultdict[Opponent, list[int]](list)
        for row in super().ready().tolist():
            if opponent := self._opponents[row]:
                waiting[opponent].append(row)
        for opponent, rows in waiting.items():
            self.submit(opponent.moves(self, rows), rows)
        return [row for row in super().receive() if not self._opponents[row]]

    def seen_by(self, row: int) -> tuple[Any, Any]:
        """The observation and the mask, as the env gave them."""
        env, seat = divmod(row, self._agents)
        return self.handles[env].observation(seat), self.handles[env].masks_of([seat])[0]

    def is_scored(self, env: int) -> bool:
        return self._lineups[env].scored_seat is not None

    def episode(self, env: int) -> tuple[float, int, dict[str, Any]]:
        """The scored seat's. It has won if its return is above every other seat's, and lost if it is below one."""
        handle, seat = self.handles[env], self._lineups[env].scored_seat
        assert seat is not None
        own = handle.returns.get(seat, 0.0)
        best = max((total for other, total in handle.returns.items() if other != seat), default=own)
        decided = not math.isclose(own, best, abs_tol=1e-12)  # sums of the same rewards in another order may differ
        result = {WON: int(decided and own > best), LOST: int(decided and own < best)}
        return own, handle.length, self._tracked[env].get(seat, {}) | result

    def _reset(self, env: int, seed: int | None = None) -> None:
        self._lineups[env] = lineup = self._draw_lineup(env)
        self._opponents[env * self._agents : (env + 1) * self._agents] = map(lineup.opponents.get, range(self._agents))
        super()._reset(env, seed)
