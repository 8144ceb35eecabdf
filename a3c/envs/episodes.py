"""Playing whole episodes: for the evaluator, `evaluate`, `a3c play` and `a3c check`."""

import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.envs.agents import AgentsHandle
from a3c.envs.batch import Batch
from a3c.envs.handle import EnvHandle
from a3c.envs.opening import BATCHES
from a3c.envs.opponents import LOST, WON, FixedOpponent, GameBatch, require_seats
from a3c.envs.players import FunctionPlayer, Player

_CAP_WITHOUT_TIME_LIMIT = 10_000


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    lengths: list[int]
    capped: int  # episodes that were cut short here, not by the env's own time limit
    info: dict[str, list[Any]] = field(default_factory=dict)  # each episode's last value, or None, by key
    outcomes: list[int] = field(default_factory=list)  # against an opponent: 1 for a win, 0 for a draw, -1 for a loss

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def standard_error(self) -> float:
        """Of the mean; NaN for a single episode."""
        return standard_error(self.returns) if len(self.returns) > 1 else math.nan

    @property
    def wins(self) -> float | None:
        """The share of the games in which the player's return was above every other seat's. None without opponent."""
        return self._share(1)

    @property
    def draws(self) -> float | None:
        return self._share(0)

    @property
    def losses(self) -> float | None:
        return self._share(-1)

    @property
    def _record(self) -> str:
        return f"Won {self.wins:.0%} of the games, drew {self.draws:.0%} and lost {self.losses:.0%}"

    def _share(self, outcome: int) -> float | None:
        return self.outcomes.count(outcome) / len(self.outcomes) if self.outcomes else None


def standard_error(values: Sequence[float]) -> float:
    """Of the mean of two or more values."""
    return statistics.stdev(values) / math.sqrt(len(values))


class Observer:
    """Looks on, and may end play early. This one does neither."""

    def saw(self, observation: Any) -> None:
        """After each reset and step of an env. In a game, the observation is None if the player got none."""

    def stepped(self, rewards: NDArray[np.float64], seconds: float) -> None:
        """After each step of all envs, with the time that it took."""

    def interrupts(self) -> bool:
        """Asked after each step. True cuts short the episodes under way, and ends play."""
        return False

    def goes_on(self, capped: int) -> bool:
        """Asked when episodes have ended and others have not, with how many were cut short. False ends play."""
        return True


def play(
    player: Player,
    handles: Sequence[EnvHandle],
    episodes: int,
    seed: int,
    *,
    greedy: bool = True,
    max_steps: int | None = None,
    observer: Observer | None = None,
    info_keys: Sequence[str] = (),
    opponent: Player | None = None,
) -> Evaluation:
    """Episode i is reset with `seed + i`. Several envs play as many at once, with one forward pass for all.

    An episode is cut short at `max_steps`: by default the env's own time limit, else 10,000.
    Against an `opponent`, the player has seat `seed + i`, counted round the table.
    """
    observer, random = observer or Observer(), None if greedy else np.random.default_rng(seed)
    max_steps = max_steps or handles[0].interface().time_limit or _CAP_WITHOUT_TIME_LIMIT
    timestep, memory = player._start(sum(handle.rows for handle in handles))
    kind, seats = handles[0].kind, handles[0].rows
    batch = BATCHES[kind](timestep, info_keys, lambda: None)
    if opponent:
        require_seats(kind, seats)
        lineups = FixedOpponent(opponent, seats, batch.count, np.random.default_rng([seed, 1]), first_seat=seed)
        batch = GameBatch(timestep, info_keys, lambda: None, lineups)

    def seen(rows: NDArray[np.intp]) -> Any:
        return handles[0].observation(rows[0]) if len(rows) else None

    batch.handles = dict(enumerate(handles))
    played: dict[int, tuple[float, int, dict[str, Any]]] = {}  # by the episode's number
    going, capped, playing = list[int](), 0, True
    while playing:
        if not going:  # each env plays one whole episode, so that short ones do not crowd out long ones
            first, steps = len(played), 0
            memory[:] = 0
            going = list(range(min(episodes - first, 1 if isinstance(handles[0], AgentsHandle) else batch.count)))
            batch.begin(seed + first)
            observer.saw(seen(batch.ready()))
        # A single env whose episode is over stands still. Other rows cannot: they play on, and are not counted.
        _act(player, batch, np.array(going) if kind == "single" else batch.ready(), memory, random)
        began = time.perf_counter()
        stepped = np.asarray(batch.receive(), np.intp)
        observer.stepped(batch.rewards[stepped], time.perf_counter() - began)
        observer.saw(seen(stepped))
        ended = stepped[(batch.terminated | batch.truncated)[stepped]].tolist()
        finished, steps, playing = batch.finished(ended), steps + 1, not observer.interrupts()
        if over := [env for env in going if env in finished or not playing or steps >= max_steps]:
            played |= {first + env: batch.episode(env) for env in over}
            going, capped = [env for env in going if env not in over], capped + len(set(over) - set(finished))
            playing = playing and len(played) < episodes and observer.goes_on(capped)
        if ended and going and kind != "single":
            memory[ended] = 0
            batch.reset(ended)
    returns, lengths, infos = zip(*(played[number] for number in sorted(played)), strict=True)
    tracked = {key: [info.get(key) for info in infos] for key in info_keys}
    outcomes = [info[WON] - info[LOST] for info in infos] if opponent else []
    return Evaluation(list(returns), list(lengths), capped, tracked, outcomes)


def _act(player: Player, batch: Batch, rows: NDArray[np.intp], memory: Any, random: np.random.Generator | None) -> None:
    batch.check()
    if isinstance(player, FunctionPlayer):
        masked = zip(rows, (handle := batch.handles[0]).masks_of(rows), strict=True)
        batch.submit([player.act(handle.observation(row), mask, batch.timestep, row) for row, mask in masked], rows)
    elif len(rows):
        at = slice(None) if len(rows) == batch.count else rows
        vectors, memory[at] = player._choose(batch.timestep.take(at), memory[at], random)
        batch.send(vectors, rows.tolist())
