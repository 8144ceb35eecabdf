"""Envs that wait, each on a thread of its own."""

import functools
import math
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.envs.batch import EnvBatch

_Results = queue.SimpleQueue[int | BaseException]  # a row whose work is done, or what it raised
_Job = tuple[Callable[[int], None], _Results]
_LONGEST_GAP = 3.0  # seconds between two replies that count; in a longer one, the process may have been suspended


class ThreadedBatch(EnvBatch):
    """A thread for each env. An env is built, stepped and closed on the same one, as many clients require.

    They are daemons, unlike an executor's, so that a hung env cannot keep the process from ending.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._inboxes = [queue.SimpleQueue[_Job | None]() for _ in range(self.count)]
        self._done: _Results = queue.SimpleQueue()
        self._threads = [threading.Thread(target=self._serve, args=(row,), daemon=True) for row in range(self.count)]
        for thread in self._threads:
            thread.start()

    def submit(self, actions: Sequence[Any], rows: Any) -> None:
        for row, action in zip(rows, actions, strict=True):
            self._inboxes[row].put((functools.partial(self._step, action=action), self._done))

    def receive(self) -> list[int]:
        return self._finished(self._done, max(1, self._done.qsize()))

    def close(self) -> None:
        for inbox in self._inboxes:
            inbox.put((self._close, self._done))
            inbox.put(None)
        for thread in self._threads:
            thread.join()

    def _close(self, row: int) -> None:
        if row in self.handles:  # building it may have failed
            self.handles[row].env.close()

    def _each(self, work: Callable[[int], None], envs: Sequence[int]) -> None:
        """It has a queue of its own, since other rows may end a step meanwhile."""
        done: _Results = queue.SimpleQueue()
        for row in envs:
            self._inboxes[row].put((work, done))
        self._finished(done, len(envs))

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


class AsyncBatch(ThreadedBatch):
    """No env waits for another: a row is ready as soon as its own step or reset is done.

    Threads write into a time step of their own, so that `timestep` changes only in `receive`.
    """

    lockstep = False

    def __init__(self, *arguments: Any, timeout: float | None) -> None:
        """The other envs' signs of life would hide one that hangs, so that is noticed here, after `timeout` seconds."""
        self._timeout, self._hung = timeout or math.inf, -1
        self._busy: dict[int, float] = {}  # since when, the oldest first
        self._waited, self._watched_at = 0.0, time.monotonic()
        self._resetting: set[int] = set()
        super().__init__(*arguments)
        self._written = self.timestep.take(np.arange(self.count))

    def ready(self) -> NDArray[np.intp]:
        return np.array([row for row in range(self.count) if row not in self._busy], np.intp)

    def begin(self, seed: int | None = None) -> None:
        super().begin(seed)
        self._publish(list(range(self.count)))

    def submit(self, actions: Sequence[Any], rows: Any) -> None:
        self._busy |= dict.fromkeys(rows := np.asarray(rows).tolist(), self._waited)
        super().submit(actions, rows)

    def reset(self, rows: Sequence[int]) -> None:
        self._busy |= dict.fromkeys(rows, self._waited)
        self._resetting.update(rows)
        for row in rows:
            self._inboxes[row].put((self._reset, self._done))

    def receive(self) -> list[int]:
        done = super().receive()
        for row in done:
            del self._busy[row]
        self._publish(done)
        self._watch()
        stepped = [row for row in done if row not in self._resetting]
        self._resetting.difference_update(done)
        return stepped

    def close(self) -> None:
        if self._hung >= 0:
            del self._threads[self._hung]
        super().close()

    def _publish(self, rows: list[int]) -> None:
        shown, written = self.timestep, self._written
        shown.masked = written.masked
        for target, source in zip([*shown.observation, shown.mask], [*written.observation, written.mask], strict=True):
            target[rows] = source[rows]

    def _watch(self) -> None:
        now = time.monotonic()
        self._waited += min(now - self._watched_at, _LONGEST_GAP)
        self._watched_at = now
        row, since = next(iter(self._busy.items()), (-1, self._waited))
        if self._waited - since > self._timeout:
            self._hung = row
            raise self._located(row, f"it hung: no reply for {self._timeout:g} s (env_timeout).")
