"""Playing whole episodes: for the evaluator, `evaluate`, `a3c play` and `a3c check`."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from a3c.envs.actions import ActionCodec
from a3c.envs.atari import AtariEnv
from a3c.envs.handle import EnvHandle
from a3c.envs.observations import TimeStep, observation_parts
from a3c.envs.spaces import EnvInterface

_CAP_WITHOUT_TIME_LIMIT = 10_000


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    lengths: list[int]
    capped: int  # episodes that were cut short here, not by the env's own time limit

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)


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


class Observer:
    """Looks on, and may end play early. This one does neither."""

    def saw(self, observation: Any) -> None:
        """After each reset and step of an env."""

    def interrupts(self) -> bool:
        """Asked after each step. True cuts short the episodes under way, and ends play."""
        return False

    def goes_on(self, so_far: Evaluation) -> bool:
        """Asked when episodes have ended and others have not. False leaves those others out."""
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
) -> Evaluation:
    """Episode i is reset with `seed + i`. Several envs play as many at once, with one forward pass for all.

    An episode is cut short at `max_steps`: by default the env's own time limit, else 10,000.
    """
    observer, random = observer or Observer(), None if greedy else np.random.default_rng(seed)
    max_steps = max_steps or handles[0].interface().time_limit or _CAP_WITHOUT_TIME_LIMIT
    for handle in handles:
        if isinstance(handle.env, AtariEnv):
            handle.env._serving = True
    numbers: list[int] = []  # of the episodes that have ended, in that order, as are the next two
    returns: list[float] = []
    lengths: list[int] = []
    capped, playing = 0, True
    going: dict[int, EnvHandle] = {}
    while playing:
        if not going:
            going = dict(zip(range(len(numbers), episodes), handles, strict=False))
            timestep, memory = player._start(len(going))
            for row, (number, handle) in enumerate(going.items()):
                with handle.locating():
                    timestep.see(row, observation := handle.reset(seed + number), handle.mask())
                    observer.saw(observation)
        if fault := timestep.fault():
            raise list(going.values())[fault[0]].located(fault[1])
        actions, memory = player._choose(timestep, memory, random)
        ended = _step(list(going.values()), timestep, actions, observer)
        playing, rows = not observer.interrupts(), []
        for row, (number, handle) in enumerate(list(going.items())):
            if playing and not ended[row] and handle.length < max_steps:
                rows.append(row)
                continue
            del going[number]
            numbers.append(number)
            returns.append(handle.total_reward)
            lengths.append(handle.length)
            capped += not ended[row]
        if len(rows) < len(ended):
            timestep, memory = timestep.take(rows), memory[rows]
            playing = playing and len(numbers) < episodes and observer.goes_on(Evaluation(returns, lengths, capped))
    order = np.argsort(numbers).tolist()
    return Evaluation([returns[index] for index in order], [lengths[index] for index in order], capped)


def _step(handles: list[EnvHandle], timestep: TimeStep, actions: NDArray[np.float32], observer: Observer) -> list[bool]:
    """Whether each episode has ended."""
    timestep.advance(actions)
    ended = []
    for row, (handle, action) in enumerate(zip(handles, timestep.codec.decode(actions), strict=True)):
        with handle.locating():
            observation, timestep.previous_reward[row], terminated, truncated = handle.step(action)
            ended.append(terminated or truncated)
            if not ended[-1]:
                timestep.see(row, observation, handle.mask())
            observer.saw(observation)
    return ended
