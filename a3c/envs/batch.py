"""A worker's envs, stepped together."""

import abc
import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.envs.handle import EnvHandle, tracked
from a3c.envs.observations import TimeStep
from a3c.errors import EnvError


class Batch(abc.ABC):
    """A row for each env, or for each agent.

    Once a row is received, `timestep` holds its true next observation, even if its episode ended, and the arrays below
    describe its step. `reset` then begins the new episode.
    """

    lockstep = True  # every row acts in every step; otherwise those that are `ready`

    def __init__(self, timestep: TimeStep, info_keys: Sequence[str], beat: Callable[[], None]) -> None:
        """`beat` is called as a sign of life."""
        self.count, self.timestep = len(timestep.first), timestep
        self.rewards = timestep.previous_reward
        self.terminated, self.truncated, self.life_lost = np.zeros((3, self.count), bool)
        self.handles: dict[int, Any] = {}  # by env
        self._info_keys, self._beat = info_keys, beat

    def open(self, openers: Sequence[Callable[[], EnvHandle]]) -> None:
        """Builds the envs."""
        self._each(lambda env: self.handles.update({env: openers[env]()}), range(len(openers)))

    def ready(self) -> NDArray[np.intp]:
        """The rows that wait for an action."""
        return np.arange(self.count)

    @abc.abstractmethod
    def begin(self, seed: int | None = None) -> None:
        """Every env starts a new episode; given a `seed`, env i does so from `seed + i`."""

    def send(self, actions: NDArray[np.float32], rows: Any = None) -> None:
        """An action vector for each of `rows`; by default, for all."""
        self.timestep.advance(actions, slice(None) if rows is None else rows)
        self.submit(self.timestep.codec.decode(actions), range(self.count) if rows is None else rows)

    @abc.abstractmethod
    def submit(self, actions: Sequence[Any], rows: Any) -> None:
        """As `send`, with members of the action space."""

    @abc.abstractmethod
    def receive(self) -> Sequence[int] | NDArray[np.intp]:
        """The rows that have made their step. It waits for one, or for one to become ready."""

    @abc.abstractmethod
    def reset(self, rows: Sequence[int]) -> None: ...

    def finished(self, rows: Sequence[int]) -> Sequence[int]:
        """The envs whose episodes are over, now that these rows' are."""
        return rows

    def is_scored(self, env: int) -> bool:
        """Whether this env's episode belongs in the run's records."""
        return True

    @abc.abstractmethod
    def episode(self, env: int) -> tuple[float, int, dict[str, Any]]:
        """Its return and length so far, and its last values of the `info_keys`."""

    def check(self) -> None:
        """Raises for an impossible observation. It costs the same for all rows as for one."""
        if fault := self.timestep.fault():
            raise self._located(*fault)

    def call(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """A method of every env, between two of its steps."""
        self._each(lambda env: self.handles[env].call(name, args, kwargs), range(len(self.handles)))

    def close(self) -> None:
        """Closes every env, even if closing one of them fails."""
        with contextlib.ExitStack() as stack:
            for handle in self.handles.values():
                stack.callback(handle.env.close)

    def _each(self, work: Callable[[int], None], envs: Sequence[int]) -> None:
        for env in envs:
            work(env)
            self._beat()

    @abc.abstractmethod
    def _located(self, row: int, fault: object) -> EnvError: ...


class EnvBatch(Batch):
    """Single envs, stepped one after another."""

    def __init__(self, timestep: TimeStep, info_keys: Sequence[str], beat: Callable[[], None]) -> None:
        super().__init__(timestep, info_keys, beat)
        self._written = timestep
        self._tracked: dict[int, dict[str, Any]] = {}
        self._sent: dict[int, Any] = {}  # actions by row

    def begin(self, seed: int | None = None) -> None:
        self._each(lambda row: self._reset(row, None if seed is None else seed + row), range(self.count))

    def submit(self, actions: Sequence[Any], rows: Any) -> None:
        self._sent.update(zip(rows, actions, strict=True))

    def receive(self) -> list[int]:
        sent, self._sent = self._sent, {}
        step, beat = self._step, self._beat
        for row, action in sent.items():
            step(row, action)
            beat()
        return list(sent)

    def reset(self, rows: Sequence[int]) -> None:
        self._each(self._reset, rows)

    def episode(self, env: int) -> tuple[float, int, dict[str, Any]]:
        return self.handles[env].total_reward, self.handles[env].length, self._tracked[env]

    def _located(self, row: int, fault: object) -> EnvError:
        return self.handles[row].located(fault)

    def _step(self, row: int, action: Any) -> None:
        handle = self.handles[row]
        try:
            observation, self.rewards[row], terminated, truncated = handle.step(action)
            self.terminated[row], self.truncated[row] = terminated, truncated
            if handle.atari:
                self.life_lost[row] = handle.info["life_lost"]
            self._written.see(row, observation, handle.mask(), terminated or truncated)
        except EnvError as error:
            raise handle.located(error) from None
        if self._info_keys:
            self._track(row, handle.info)

    def _reset(self, row: int, seed: int | None = None) -> None:
        handle = self.handles[row]
        self._tracked[row] = {}
        self.timestep.first[row] = True
        with handle.locating():
            self._written.see(row, handle.reset(seed), handle.mask())
        self._track(row, handle.info)

    def _track(self, row: int, info: Mapping[str, Any]) -> None:
        if self._info_keys:
            self._tracked[row] |= tracked(info, self._info_keys)
