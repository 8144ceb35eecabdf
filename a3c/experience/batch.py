"""A worker's envs, stepped together."""

import contextlib
import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.errors import EnvError
from a3c.experience.handle import EnvHandle
from a3c.experience.monitor import Monitor
from a3c.experience.recipe import Recipe
from a3c.model.inputs import Featurizer


class EnvBatch:
    """After `step`, `situation` holds the true next observations, even of episodes that ended, and the
    arrays below describe that step. `restart` then begins the new episodes."""

    def __init__(
        self,
        recipe: Recipe,
        featurizer: Featurizer,
        monitor: Monitor,
        seeds: dict[int, int],
        info_keys: tuple[str, ...] = (),
        threads: bool = False,
    ) -> None:
        """`seeds` gives the seed of each env by its index."""
        self.count = len(seeds)
        self.situation = featurizer.situation(self.count)
        self.rewards = self.situation.previous_reward
        self.terminated = np.zeros(self.count, bool)
        self.truncated = np.zeros(self.count, bool)
        self.life_lost = np.zeros(self.count, bool)
        self.ended: list[int] = []
        self.masked = False  # until an env gives a mask
        self._parts, self._codec, self._monitor = featurizer.parts, featurizer.actions, monitor
        self._info_keys, self._atari = info_keys, recipe.atari
        self._tracked: list[dict[str, Any]] = [{} for _ in seeds]
        self._actions: list[Any] = []
        self._handles: dict[int, EnvHandle] = {}
        self._threads = _Threads(self.count) if threads else None
        indexed_seeds = list(seeds.items())

        def build(row: int) -> None:
            self._handles[row] = EnvHandle(recipe, *indexed_seeds[row])
            self._reset(row)

        try:
            self._each(build, range(self.count))
            self._check()
        except BaseException:
            with contextlib.suppress(Exception):
                self.close()
            raise

    def step(self, actions: NDArray[np.float32]) -> None:
        """`actions` is [count, width]."""
        self._actions = self._codec.decode(actions)
        self.situation.advance(actions)
        self._monitor.enter("env")
        self._step_all()
        self._monitor.enter("acting")
        self._check()
        self._monitor.stepped(self.count)
        self.ended = np.flatnonzero(self.terminated | self.truncated).tolist()
        for row in self.ended:
            handle = self._handles[row]
            self._monitor.episode(handle.total_reward, handle.length, self._tracked[row])

    def restart(self) -> None:
        if self.ended:
            self._monitor.enter("env")
            self._each(self._reset, self.ended)
            self._monitor.enter("acting")
            self._check()

    def close(self) -> None:
        """Closes every env, even if closing one of them fails."""
        handles, self._handles = self._handles, {}
        if self._threads:
            self._threads.finish({row: handle.env.close for row, handle in handles.items()})
            return
        with contextlib.ExitStack() as stack:
            for handle in handles.values():
                stack.callback(handle.env.close)

    def _each(self, work: Callable[[int], None], rows: Sequence[int]) -> None:
        if self._threads:
            self._threads.run(work, rows)
            return
        beat = self._monitor.beat
        for row in rows:
            work(row)
            beat()

    def _step_all(self) -> None:
        self._each(self._step, range(self.count))

    def _step(self, row: int) -> None:
        handle = self._handles[row]
        try:
            observation, self.rewards[row], terminated, truncated = handle.step(self._actions[row])
            self.terminated[row], self.truncated[row] = terminated, truncated
            if self._atari:
                self.life_lost[row] = handle.info["life_lost"]
            self._see(row, observation, terminated or truncated)
        except EnvError as error:
            raise handle.located(error) from None

    def _reset(self, row: int) -> None:
        handle = self._handles[row]
        self._tracked[row] = {}
        self.situation.first[row] = True
        with handle.locating():
            self._see(row, handle.reset(), False)

    def _see(self, row: int, observation: Any, last: bool) -> None:
        handle = self._handles[row]
        self.situation.see(row, self._parts, observation)
        self._track(row, handle.info)
        mask = handle.mask() if self._codec.choices else None
        if mask is not None:
            self.masked = True
            try:
                self.situation.mask[row] = self._codec.read_mask(mask)
                return
            except EnvError:
                if not last:  # nobody acts on an episode's last observation
                    raise
        if self.masked:
            self.situation.mask[row] = True

    def _track(self, row: int, info: Mapping[str, Any]) -> None:
        for key in self._info_keys:
            if key in info:
                self._tracked[row][key] = _plain(info[key])

    def _check(self) -> None:
        if fault := self.situation.fault(self._parts):
            raise self._handles[fault[0]].located(fault[1])


def _plain(value: Any) -> float | str | None:
    if value is None or isinstance(value, str):
        return value and str(value)[:1000]
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError, OverflowError):
        return str(value)[:1000]


class _Threads:
    """A thread for each env. An env is built, stepped and closed on the same one, as many clients require.

    They are daemons, unlike an executor's, so that a hung env cannot keep the process from ending.
    """

    def __init__(self, count: int) -> None:
        self._inboxes: list[queue.SimpleQueue[Any]] = [queue.SimpleQueue() for _ in range(count)]
        self._results: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        self._threads = [threading.Thread(target=self._serve, args=(row,), daemon=True) for row in range(count)]
        for thread in self._threads:
            thread.start()

    def run(self, work: Callable[[int], None], rows: Sequence[int]) -> None:
        for row in rows:
            self._inboxes[row].put(work)
        for error in [self._results.get() for _ in rows]:
            if error:
                raise error

    def finish(self, closers: dict[int, Callable[[], None]]) -> None:
        for row, inbox in enumerate(self._inboxes):
            if row in closers:
                inbox.put(lambda row: closers[row]())
            inbox.put(None)
        for thread in self._threads:
            thread.join()

    def _serve(self, row: int) -> None:
        while work := self._inboxes[row].get():
            try:
                work(row)
                self._results.put(None)
            except BaseException as error:
                self._results.put(error)
