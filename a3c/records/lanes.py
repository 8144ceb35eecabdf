"""Threads that do slow work for the supervisor, so that it never waits."""

import collections
import threading
from collections.abc import Callable


class Lane:
    """Runs jobs in order on a thread of its own. The first failure is kept in `error`; later jobs still run."""

    def __init__(self, name: str) -> None:
        self.error: BaseException | None = None
        self._jobs: collections.deque[tuple[str | None, Callable[[], object]]] = collections.deque()
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name=f"a3c {name}", daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        """Jobs that wait."""
        return len(self._jobs)

    def put(self, job: Callable[[], object], replaces: str | None = None) -> None:
        """A job with a `replaces` key drops any waiting job with the same key: only the newest matters."""
        with self._changed:
            if replaces is not None:
                self._jobs = collections.deque(entry for entry in self._jobs if entry[0] != replaces)
            self._jobs.append((replaces, job))
            self._changed.notify()

    def close(self, timeout: float | None = None) -> bool:
        """Waits for the jobs that are left; False if they did not finish in time."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._jobs or self._closed)
                if not self._jobs:
                    return
                job = self._jobs.popleft()[1]
            try:
                job()
            except BaseException as error:
                self.error = self.error or error
