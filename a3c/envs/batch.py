"""A worker's envs, stepped together."""

import contextlib
import functools
import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.envs.handle import EnvHandle
from a3c.envs.observations import TimeStep
from a3c.envs.source import ONE_OBJECT, EnvSource
from a3c.errors import ConfigError, EnvError

_Results = queue.SimpleQueue[int | BaseException]  # a row whose work is done, or what it raised
_ATARI_GROUP = 4  # envs; the frames of more would not stay in the cache


class EnvBatch:
    """Envs in lock-step, a row for each.

    Once a row is received, `timestep` holds its true next observation, even if its episode ended, and the arrays below
    describe its step. `reset` then begins the new episode.
    """

    def __init__(
        self,
        source: EnvSource,
        timestep: TimeStep,
        seeds: dict[int, int],
        info_keys: tuple[str, ...],
        beat: Callable[[], None],
    ) -> None:
        """`seeds` gives the seed of each env by its index. `beat` is called as a sign of life."""
        self.count, self.timestep = len(seeds), timestep
        self.rewards = timestep.previous_reward
        self.terminated, self.truncated, self.life_lost = np.zeros((3, self.count), bool)
        self._info_keys, self._atari, self._beat = info_keys, source.atari, beat
        self._tracked: list[dict[str, Any]] = [{} for _ in seeds]
        self._handles: dict[int, EnvHandle] = {}
        self._sent: dict[int, Any] = {}  # actions by row
        indexed_seeds = list(seeds.items())

        def build(row: int) -> None:
            self._handles[row] = EnvHandle(source, *indexed_seeds[row])
            self._reset(row)

        try:
            self._each(build, range(self.count))
            if len({id(handle.layers[-1]) for handle in self._handles.values()}) < self.count:
                raise ConfigError(ONE_OBJECT)
            self.check()
        except BaseException:
            with contextlib.suppress(Exception):
                self.close()
            raise

    def send(self, actions: NDArray[np.float32], rows: Sequence[int] | None = None) -> None:
        """An action vector for each of `rows`; by default, for all."""
        self.timestep.advance(actions, slice(None) if rows is None else rows)
        decoded = self.timestep.codec.decode(actions)
        self._sent.update(enumerate(decoded) if rows is None else zip(rows, decoded, strict=True))

    def receive(self) -> list[int]:
        """The rows that have made their step: at least one of those that were sent, and here all of them."""
        sent, self._sent = self._sent, {}
        step, beat = self._step, self._beat
        for row, action in sent.items():
            step(row, action)
            beat()
        return list(sent)

    def reset(self, rows: Sequence[int]) -> None:
        self._each(self._reset, rows)

    def check(self) -> None:
        """Raises for an impossible observation. It costs the same for all rows as for one."""
        if fault := self.timestep.fault():
            raise self._handles[fault[0]].located(fault[1])

    def episode(self, row: int) -> tuple[float, int, dict[str, Any]]:
        """Its return and length so far, and its last values of the `info_keys`."""
        return self._handles[row].total_reward, self._handles[row].length, self._tracked[row]

    def close(self) -> None:
        """Closes every env, even if closing one of them fails."""
        with contextlib.ExitStack() as stack:
            for row in list(self._handles):
                stack.callback(self._close, row)

    def _each(self, work: Callable[[int], None], rows: Sequence[int]) -> None:
        for row in rows:
            work(row)
            self._beat()

    def _step(self, row: int, action: Any) -> None:
        handle = self._handles[row]
        try:
            observation, self.rewards[row], terminated, truncated = handle.step(action)
            self.terminated[row], self.truncated[row] = terminated, truncated
            if self._atari:
                self.life_lost[row] = handle.info["life_lost"]
            self.timestep.see(row, observation, handle.mask(), terminated or truncated)
        except EnvError as error:
            raise handle.located(error) from None
        if self._info_keys:
            self._track(row, handle.info)

    def _reset(self, row: int) -> None:
        handle = self._handles[row]
        self._tracked[row] = {}
        self.timestep.first[row] = True
        with handle.locating():
            self.timestep.see(row, handle.reset(), handle.mask())
        self._track(row, handle.info)

    def _close(self, row: int) -> None:
        if handle := self._handles.pop(row, None):
            handle.env.close()

    def _track(self, row: int, info: Mapping[str, Any]) -> None:
        for key in self._info_keys:
            if key in info:
                self._tracked[row][key] = _plain(info[key])


class ThreadedBatch(EnvBatch):
    """A thread for each env. An env is built, stepped and closed on the same one, as many clients require.

    They are daemons, unlike an executor's, so that a hung env cannot keep the process from ending.
    """

    def __init__(self, source: EnvSource, timestep: TimeStep, seeds: dict[int, int], *rest: Any) -> None:
        self._inboxes: list[queue.SimpleQueue[tuple[Callable[[int], None], _Results] | None]] = [
            queue.SimpleQueue() for _ in seeds
        ]
        self._done: _Results = queue.SimpleQueue()
        self._threads = [threading.Thread(target=self._serve, args=(row,), daemon=True) for row in range(len(seeds))]
        for thread in self._threads:
            thread.start()
        super().__init__(source, timestep, seeds, *rest)

    def send(self, actions: NDArray[np.float32], rows: Sequence[int] | None = None) -> None:
        super().send(actions, rows)
        sent, self._sent = self._sent, {}
        for row, action in sent.items():
            self._inboxes[row].put((functools.partial(self._step, action=action), self._done))

    def receive(self) -> list[int]:
        return self._finished(self._done, max(1, self._done.qsize()))

    def close(self) -> None:
        for inbox in self._inboxes:
            inbox.put((self._close, self._done))
            inbox.put(None)
        for thread in self._threads:
            thread.join()

    def _each(self, work: Callable[[int], None], rows: Sequence[int]) -> None:
        """It has a queue of its own, since other rows may end a step meanwhile."""
        done: _Results = queue.SimpleQueue()
        for row in rows:
            self._inboxes[row].put((work, done))
        self._finished(done, len(rows))

    def _finished(self, done: _Results, count: int) -> list[int]:
        rows = []
        for result in [done.get() for _ in range(count)]:
            if isinstance(result, BaseException):
                raise result
            rows.append(result)
        return rows

    def _serve(self, row: int) -> None:
        while job := self._inboxes[row].get():
            work, done = job
            try:
                work(row)
                done.put(row)
            except BaseException as error:
                done.put(error)


class AtariBatch(EnvBatch):
    """Atari envs, whose frames are turned into observations together.

    An emulator leaves the caches cold for whatever runs after it, so as little as possible runs between two.
    """

    def receive(self) -> list[int]:
        sent, self._sent = self._sent, {}
        for row, (reward, terminated, truncated, info) in zip(sent, self._emulate(sent), strict=True):
            handle = self._handles[row]
            handle.length, handle.total_reward = handle.length + 1, handle.total_reward + reward
            self.rewards[row], self.life_lost[row] = reward, info["life_lost"]
            self.terminated[row], self.truncated[row] = terminated, truncated and not terminated
            self._track(row, info)
        return list(sent)

    def _emulate(self, actions: dict[int, int]) -> list[tuple[float, bool, bool, dict[str, Any]]]:
        """Writes the observations, and returns the rest of each env's step."""
        rows, outcomes = list(actions), []
        envs: dict[int, Any] = {row: self._handles[row].env for row in rows}
        first = envs[rows[0]]
        screens = np.empty((min(_ATARI_GROUP, len(rows)), *first._screens_shape), np.uint8)
        frames = [tuple(pair) for pair in screens]
        for start in range(0, len(rows), _ATARI_GROUP):
            group = rows[start : start + _ATARI_GROUP]
            outcomes += [envs[row]._emulate(actions[row], *pair) for row, pair in zip(group, frames, strict=False)]
            for row, picture in zip(group, first._pictures(screens[: len(group)]), strict=True):
                self.timestep.observation[0][row] = picture
        return outcomes


def batch_class(source: EnvSource, threads: bool, image_layout: str) -> type[EnvBatch]:
    if threads:
        return ThreadedBatch
    return AtariBatch if source.atari and image_layout == "auto" else EnvBatch


def _plain(value: Any) -> float | str | None:
    if value is None or isinstance(value, str):
        return value and str(value)[:1000]
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError, OverflowError):
        return str(value)[:1000]
