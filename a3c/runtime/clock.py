"""Time, less the pauses in which the whole process stood still, as on a laptop that sleeps."""

import bisect
import threading
import time
from collections.abc import Callable

_TICK_SECONDS, _PAUSE_SECONDS = 0.25, 1.5


class Clock:
    """A thread of its own keeps ticking, so that a long step of an env is not taken for a pause."""

    def __init__(self) -> None:
        self.on_tick: Callable[[], None] | None = None
        self._ticked, self._cpu = time.monotonic(), time.process_time()
        self._pauses = [(0.0, 0.0)]  # a moment within each, and the seconds of all so far
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._keep_ticking, name="a3c clock", daemon=True).start()

    def now(self) -> float:
        return self.at(time.monotonic())

    def at(self, moment: float) -> float:
        """What it read at a moment of `time.monotonic()`."""
        if moment - self._ticked > _PAUSE_SECONDS:
            self._tick()
        return moment - self._pauses[bisect.bisect(self._pauses, (moment, float("inf"))) - 1][1]

    def close(self) -> None:
        self.on_tick = None
        self._closed.set()

    def _keep_ticking(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            self._tick()
            if on_tick := self.on_tick:
                on_tick()

    def _tick(self) -> None:
        with self._lock:
            now, cpu = time.monotonic(), time.process_time()
            gap = now - self._ticked
            if gap > _PAUSE_SECONDS and cpu - self._cpu < gap / 4:  # a thread that kept the GIL would have used more
                self._pauses.append((self._ticked + _PAUSE_SECONDS, self._pauses[-1][1] + gap - _TICK_SECONDS))
            self._ticked, self._cpu = now, cpu
