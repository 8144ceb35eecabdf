"""Playing whole episodes: for the evaluator, `evaluate`, `a3c play` and `a3c check`."""

import abc
import contextlib
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from a3c.envs.actions import ActionCodec
from a3c.envs.handle import EnvHandle, tracked
from a3c.envs.observations import MASK_KEY, TimeStep, observation_parts
from a3c.envs.opening import batch_of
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
    info_keys: Sequence[str] = (),
) -> Evaluation:
    """Episode i is reset with `seed + i`. Several envs play as many at once, with one forward pass for all.

    An episode is cut short at `max_steps`: by default the env's own time limit, else 10,000.
    """
    observer, random = observer or Observer(), None if greedy else np.random.default_rng(seed)
    max_steps = max_steps or handles[0].interface().time_limit or _CAP_WITHOUT_TIME_LIMIT
    kind: Callable[..., _Envs] = _SingleEnvs if handles[0].kind == "single" else _Rows
    envs, report = kind(player, handles, random, observer, info_keys), Evaluation([], [], 0)
    numbers: list[int] = []  # of the episodes that have ended, in that order, as are the report's lists and `infos`
    infos: list[dict[str, Any]] = []
    going: list[int] = []
    playing = True
    while playing:
        if not going:  # each env plays one whole episode, so that short ones do not crowd out long ones
            first, steps = len(numbers), 0
            going = list(range(envs.begin(seed + first, episodes - first)))
        ended, steps = envs.step(going), steps + 1
        playing = not observer.interrupts()
        over = [env for env in going if env in ended or not playing or steps >= max_steps]
        for env in over:
            going.remove(env)
            total, length, info = envs.episode(env)
            numbers.append(first + env)
            infos.append(info)
            report.returns.append(total)
            report.lengths.append(length)
        if over:
            report = Evaluation(report.returns, report.lengths, report.capped + len(set(over) - set(ended)))
            playing = playing and len(numbers) < episodes and observer.goes_on(report)
    order = np.argsort(numbers).tolist()
    returns, lengths = [report.returns[index] for index in order], [report.lengths[index] for index in order]
    return Evaluation(returns, lengths, report.capped, {key: [infos[i].get(key) for i in order] for key in info_keys})


@dataclass
class _Envs(abc.ABC):
    """Those that play at once, numbered from 0."""

    player: Player
    handles: Sequence[EnvHandle]
    random: np.random.Generator | None
    observer: Observer
    info_keys: Sequence[str]

    @abc.abstractmethod
    def begin(self, seed: int, most: int) -> int:
        """Returns how many episodes have begun."""

    @abc.abstractmethod
    def step(self, going: list[int]) -> Sequence[int]:
        """Returns the envs whose episodes have ended."""

    @abc.abstractmethod
    def episode(self, env: int) -> tuple[float, int, dict[str, Any]]:
        """Its return and length so far, and its last values of the `info_keys`."""


class _SingleEnvs(_Envs):
    """An env whose episode is over stands still."""

    def begin(self, seed: int, most: int) -> int:
        self._envs = list(range(min(most, len(self.handles))))
        self._timestep, self._memory = self.player._start(len(self._envs))
        self._observations: dict[int, Any] = {}
        self._infos: list[dict[str, Any]] = [{} for _ in self._envs]
        for env in self._envs:
            with self.handles[env].locating():
                self._see(env, env, self.handles[env].reset(seed + env), ended=False)
        return len(self._envs)

    def step(self, going: list[int]) -> Sequence[int]:
        if len(going) < len(self._envs):
            rows = [self._envs.index(env) for env in going]
            self._envs, self._timestep, self._memory = list(going), self._timestep.take(rows), self._memory[rows]
        timestep, ended = self._timestep, []
        if fault := timestep.fault():
            raise self.handles[going[fault[0]]].located(fault[1])
        if isinstance(self.player, FunctionPlayer):
            actions = [
                self.player.act(self._observations[env], self.handles[env].mask(), timestep, row)
                for row, env in enumerate(going)
            ]
        else:
            vectors, self._memory = self.player._choose(timestep, self._memory, self.random)
            timestep.advance(vectors)
            actions = timestep.codec.decode(vectors)
        seconds = 0.0
        for row, (env, action) in enumerate(zip(going, actions, strict=True)):
            with self.handles[env].locating():
                began = time.perf_counter()
                observation, timestep.previous_reward[row], *ends = self.handles[env].step(action)
                seconds += time.perf_counter() - began
                self._see(env, row, observation, any(ends))
            ended += [env] * any(ends)
        self.observer.stepped(timestep.previous_reward, seconds)
        return ended

    def episode(self, env: int) -> tuple[float, int, dict[str, Any]]:
        return self.handles[env].total_reward, self.handles[env].length, self._infos[env]

    def _see(self, env: int, row: int, observation: Any, ended: bool) -> None:
        handle, self._observations[env] = self.handles[env], observation
        if not ended:
            self._timestep.see(row, observation, handle.mask())
        self._infos[env] |= tracked(handle.info, self.info_keys)
        self.observer.saw(observation)


class _Rows(_Envs):
    """A vector env, or one with several agents. Rows that cannot stand still play on, and are not counted."""

    _handle: Any

    def begin(self, seed: int, most: int) -> int:
        self._handle = self.handles[0]
        timestep, self._memory = self.player._start(self._handle.rows)
        self._batch, self._ended = batch_of([self._handle], timestep, self.info_keys), list[int]()
        self._batch.begin(seed)
        self.observer.saw(self._handle.observation(self._batch.ready()[0]))
        return min(most, self._handle.rows if self._handle.kind == "vector" else 1)

    def step(self, going: list[int]) -> Sequence[int]:
        batch = self._batch
        if self._ended:
            self._memory[self._ended] = 0
            batch.reset(self._ended)
        batch.check()
        rows = batch.ready()
        if isinstance(self.player, FunctionPlayer):
            act, handle = self.player.act, self._handle
            masked = zip(rows, handle.masks_of(rows), strict=True)
            batch.submit([act(handle.observation(row), mask, batch.timestep, row) for row, mask in masked], rows)
        else:
            vectors, self._memory[rows] = self.player._choose(
                batch.timestep.take(rows), self._memory[rows], self.random
            )
            batch.send(vectors, rows)
        began = time.perf_counter()
        stepped = np.asarray(batch.receive())
        self.observer.stepped(batch.rewards[stepped], time.perf_counter() - began)
        self.observer.saw(self._handle.observation(stepped[0]))
        self._ended = stepped[(batch.terminated | batch.truncated)[stepped]].tolist()
        return batch.finished(self._ended)

    def episode(self, env: int) -> tuple[float, int, dict[str, Any]]:
        return self._batch.episode(env)
