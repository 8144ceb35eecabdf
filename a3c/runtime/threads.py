"""Threads that do slow work for the supervisor, so that it never waits."""

import collections
import threading
from collections.abc import Callable, Sequence

from a3c.loggers import MOST_WAITING_ROWS, BufferedLogger, Logger, Row


class BackgroundThread:
    """Runs jobs in order on a thread of its own. The first failure is kept in `error`; later jobs still run."""

    def __init__(self, name: str) -> None:
        self.error: BaseException | None = None
        self._jobs: dict[object, Callable[[], object]] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name=f"a3c {name}", daemon=True)
        self._thread.start()

    def put(self, job: Callable[[], object], replaces: str | None = None) -> None:
        """A job with a `replaces` key drops any waiting job with the same key: only the newest matters."""
        with self._changed:
            self._jobs.pop(replaces, None)
            self._jobs[replaces or object()] = job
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
                job = self._jobs.pop(next(iter(self._jobs)))
            try:
                job()
            except BaseException as error:
                self.error = self.error or error


class LoggerThread:
    """Feeds a logger that the run can do without. Whatever that does, training goes on."""

    def __init__(self, logger: Logger, warn: Callable[[str], None]) -> None:
        self._logger, self._warn, self._name = logger, warn, type(logger).__name__
        self._waiting: collections.deque[tuple[str, Row]] = collections.deque()
        self._thread, self._raised, self._late = BackgroundThread("logger"), False, False

    def put(self, table: str, rows: Sequence[Row]) -> None:
        if table == "episodes" and len(self._waiting) >= MOST_WAITING_ROWS:
            self._warn(f"The logger {self._name} fell {MOST_WAITING_ROWS:,} rows behind, and missed some episodes.")
            return
        self._waiting.extend((table, row) for row in rows)
        self._thread.put(self._feed, replaces="rows")

    def finish(self) -> None:
        self._thread.put(lambda: self._call(self._logger.close))

    def wait(self, seconds: float) -> None:
        """After `finish`. One that is too slow is closed as soon as its present call returns."""
        if not self._thread.close(seconds):
            self._late = True
            self._warn(
                f"The run ended before the logger {self._name} had finished; {len(self._waiting):,} rows were left."
            )
            self._thread.close(1)

    def _feed(self) -> None:
        while self._waiting and not self._late:
            table, row = self._waiting.popleft()
            self._call(self._logger.log, table, dict(row))
        if isinstance(self._logger, BufferedLogger):
            self._call(self._logger.flush)

    def _call(self, method: Callable[..., object], *arguments: object) -> None:
        try:
            method(*arguments)
        except Exception as error:
            if not self._raised:
                self._warn(f"The logger {self._name} raised {type(error).__name__}: {error}. Training goes on.")
            self._raised = True
