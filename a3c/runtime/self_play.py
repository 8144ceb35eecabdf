"""Self-play: who plays each of a worker's games.

Against itself alone, a policy goes in circles: it forgets how to answer what it no longer plays. So in some games it
has one seat, and an earlier snapshot from the *pool* has the others (Bansal et al. 2018).

Its mean return over the seats says nothing of its skill. So every few games is a *test game*, of the present weights
against random moves. Only those are reported as episodes, and nothing is learned from them.
"""

import collections

import numpy as np

from a3c.envs.opponents import Lineup, Opponent
from a3c.envs.players import RandomPlayer
from a3c.hogwild.state import STEPS, SharedState
from a3c.policy import Policy
from a3c.runtime.launcher import Outbox, Pooled
from a3c.runtime.plan import Plan
from a3c.storage.checkpoints import Checkpoint, serialise

Pool = tuple[Checkpoint, ...]  # the oldest first

_GAMES_A_TEST = 10
_POOL_SHARE = 0.3  # of the training games
_POOL_SIZE = 16
_LEAST_GAP = 2000  # steps between snapshots
_GAMES_A_SNAPSHOT = 20  # all of a worker's games against the pool have the same one, so that it moves in batches


def with_snapshot(pool: Pool, snapshot: Checkpoint) -> Pool:
    """A full pool drops the snapshot whose neighbours are closest in steps, and so stays spread over the whole run."""
    pool = (*pool, snapshot)
    if len(pool) <= _POOL_SIZE:
        return pool
    steps = np.array([0, *(each["steps"] for each in pool)])
    crowded = int((steps[2:] - steps[:-2]).argmin())
    return pool[:crowded] + pool[crowded + 1 :]


class SelfPlay:
    """One worker's lineups. Each has a pool of its own. The run saves worker 0's, for restarts and resumes."""

    def __init__(
        self, plan: Plan, slot: int, shared: SharedState, outbox: Outbox, pool: Pool, random: np.random.Generator
    ) -> None:
        self._seats, self._slot, self._shared, self._outbox = plan.agents, slot, shared, outbox
        self._pool, self._random = pool, random
        self._present, self._past = Policy(plan.spec, {}), Policy(plan.spec, {})
        self._tested, self._snapshot, self._random_moves = (
            Opponent(player, plan.rows, random)
            for player in (self._present, self._past, RandomPlayer(plan.spec.interface))
        )
        self._games, self._pool_games = collections.Counter[int](), 0

    def __call__(self, env: int) -> Lineup:
        tests, since_test = divmod(self._games[env], _GAMES_A_TEST)
        self._games[env] += 1
        if not since_test:
            self._present._pull(self._shared)
            self._keep_snapshot()
            seat = (env + tests) % self._seats
            return Lineup(dict.fromkeys(range(self._seats), self._random_moves) | {seat: self._tested}, seat)
        if not self._pool or self._random.random() >= _POOL_SHARE:
            return Lineup({})
        if self._pool_games % _GAMES_A_SNAPSHOT == 0:
            self._past._restore(self._pool[self._random.integers(len(self._pool))])
        self._pool_games += 1
        seat = int(self._random.integers(self._seats))
        return Lineup({other: self._snapshot for other in range(self._seats) if other != seat})

    def _keep_snapshot(self) -> None:
        steps, newest = self._shared.counters.total(STEPS), self._pool[-1]["steps"] if self._pool else 0
        if steps - newest >= max(_LEAST_GAP, newest / _POOL_SIZE):
            checkpoint = self._present._checkpoint(steps)
            snapshot = {name: checkpoint[name] for name in ("steps", "weights", "normalizer")}
            self._pool = with_snapshot(self._pool, snapshot)
            if self._slot == 0:
                self._outbox.send(Pooled(serialise(snapshot)))
