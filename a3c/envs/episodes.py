"""Playing whole episodes: for the evaluator, `evaluate`, `a3c play` and `a3c check`."""

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from a3c.envs.actions import ActionCodec
from a3c.envs.batch import Batch
from a3c.envs.handle import EnvHandle
from a3c.envs.observations import MASK_KEY, TimeStep, observation_parts
from a3c.envs.opening import BATCHES
from a3c.envs.spaces import EnvInterface
from a3c.errors import ConfigError
from a3c.user_code import signature

_CAP_WITHOUT_TIME_LIMIT = 10_000


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    lengths: list[int]
    capped: int  # episodes that were cut short here, not by the env's own time limit
    info: dict[str, list[Any]] = field(default_factory=dict)  # each episode's last value, or None, by key

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def standard_error(self) -> float:
        """Of the mean; NaN for a single episode."""
        return standard_error(self.returns) if len(self.returns) > 1 else math.nan


def standard_error(values: Sequence[float]) -> float:
    """Of the mean of two or more values."""
    return statistics.stdev(values) / math.sqrt(len(values))


class Player(Protocol):
    def _start(self, count: int) -> tuple[TimeStep, Any]:
        """A blank time step for `count` episodes, and its memory at their start, with a row for each."""

    def _choose(
        self, timestep: TimeStep, memory: Any, random: np.random.Generator | None
    ) -> tuple[NDArray[np.float32], Any]:
        """Action vectors, the likeliest if `random` is None, and the memory after them."""


class RandomPlayer:
    """Its legal actions are all equally likely."""

    def __init__(self, interface: EnvInterface) -> None:
        self.parts, self.codec = observation_parts(interface.observation, "auto"), ActionCodec(interface.action)

    def _start(self, count: int) -> tuple[TimeStep, Any]:
        return TimeStep.blank(self.parts, self.codec, count), np.zeros(count)

    def _choose(self, timestep: TimeStep, memory: Any, random: np.random.Generator | None) -> tuple[Any, Any]:
        codec, random = self.codec, random or np.random.default_rng(0)
        scores = np.where(timestep.mask, random.random(timestep.mask.shape), -1)
        choices = [piece.argmax(1) for piece in np.split(scores, codec.offsets[1:], 1)] if codec.choices else []
        return np.column_stack([*choices, random.uniform(-1, 1, (len(scores), codec.reals))]).astype(np.float32), memory


class FunctionPlayer(RandomPlayer):
    """Its function gets the env's own observation, and gives the env's own action."""

    def __init__(self, interface: EnvInterface, function: Callable[..., Any]) -> None:
        super().__init__(interface)
        self._function, self._takes_mask = function, False
        with contextlib.suppress(ValueError):  # some built-in functions have no signature
            self._takes_mask = "mask" in signature(function).parameters

    def act(self, observation: Any, mask: Any, timestep: TimeStep, row: int) -> Any:
        """`mask` is as the env gave it, outside its observation."""
        if mask is None and timestep.mask_parts:
            mask = observation[MASK_KEY]
        action = self._function(observation, mask=mask) if self._takes_mask else self._function(observation)
        if not self.codec.allows(action, timestep.mask[row]):
            raise ConfigError(
                f"the function chose {action!r:.60}, which is no legal action. Return a member of action_space and, if "
                "the env has masks, take an argument `mask` and follow it."
            )
        return action


class Observer:
    """Looks on, and may end play early. This one does neither."""

    def saw(self, observation: Any) -> None:
        """After each reset and step of an env."""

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
) -> Evaluation:
    """Episode i is reset with `seed + i`. Several envs play as many at once, with one forward pass for all.

    An episode is cut short at `max_steps`: by default the env's own time limit, else 10,000.
    """
    observer, random = observer or Observer(), None if greedy else np.random.default_rng(seed)
    max_steps = max_steps or handles[0].interface().time_limit or _CAP_WITHOUT_TIME_LIMIT
    timestep, memory = player._start(sum(handle.rows for handle in handles))
    batch, kind = BATCHES[handles[0].kind](timestep, info_keys, lambda: None), handles[0].kind
    batch.handles = dict(enumerate(handles))
    played: dict[int, tuple[float, int, dict[str, Any]]] = {}  # by the episode's number
    going, capped, playing = list[int](), 0, True
    while playing:
        if not going:  # each env plays one whole episode, so that short ones do not crowd out long ones
            first, steps = len(played), 0
            memory[:] = 0
            going = list(range(min(episodes - first, 1 if kind == "agents" else batch.count)))
            batch.begin(seed + first)
            observer.saw(handles[0].observation(batch.ready()[0]))
        # A single env whose episode is over stands still. Other rows cannot: they play on, and are not counted.
        _act(player, batch, np.array(going) if kind == "single" else batch.ready(), memory, random)
        began = time.perf_counter()
        stepped = np.asarray(batch.receive())
        observer.stepped(batch.rewards[stepped], time.perf_counter() - began)
        observer.saw(handles[0].observation(stepped[0]))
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
    return Evaluation(list(returns), list(lengths), capped, tracked)


def _act(player: Player, batch: Batch, rows: NDArray[np.intp], memory: Any, random: np.random.Generator | None) -> None:
    batch.check()
    if isinstance(player, FunctionPlayer):
        masked = zip(rows, (handle := batch.handles[0]).masks_of(rows), strict=True)
        batch.submit([player.act(handle.observation(row), mask, batch.timestep, row) for row, mask in masked], rows)
    else:
        at = slice(None) if len(rows) == batch.count else rows
        vectors, memory[at] = player._choose(batch.timestep.take(at), memory[at], random)
        batch.send(vectors, rows.tolist())
