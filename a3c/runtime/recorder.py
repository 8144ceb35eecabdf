"""All that a run writes or prints, done off the supervisor's thread."""

import collections
import contextlib
import functools
import math
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from a3c.errors import Error
from a3c.files import printable, writing
from a3c.loggers import MOST_WAITING_ROWS, Logger, Progress, Row
from a3c.loggers.tensorboard import TensorBoardLogger
from a3c.loggers.terminal import TerminalLogger
from a3c.plotting import plot
from a3c.runtime.saver import Saver
from a3c.runtime.setup import Setup
from a3c.runtime.threads import BackgroundThread, LoggerThread
from a3c.storage.checkpoints import Checkpoint

_CURVE_SECONDS, _MOST_EPISODES_DRAWN_HERE = 30.0, 200_000
# Another process draws the live curve, and a long last one: here, it would hold the caller's GIL, and memory in step
# with the log.
_DRAW = "import sys; sys.path.insert(0, sys.argv[1]); import a3c; a3c.plot(sys.argv[2], sys.argv[3])"


class Recorder:
    def __init__(self, setup: Setup) -> None:
        self._folder, self._logs, run = setup.folder, setup.logs, setup.run
        self.warnings = self._logs.warnings  # in order, from any thread
        self.saver = Saver(setup.folder, run.keep_checkpoints, self.warnings.setdefault)
        self._rows, self._screen = BackgroundThread("logs"), BackgroundThread("terminal")
        self._callbacks = [(callback, BackgroundThread("callback")) for callback in run.callbacks]
        loggers: list[Logger] = list(run.loggers)
        if run.tensorboard:
            loggers.append(TensorBoardLogger(self._folder.path / "tensorboard", setup.plan.first_step))
        self._loggers = [LoggerThread(logger, self.warnings.setdefault) for logger in loggers]
        self._terminal = None if run.quiet else TerminalLogger()
        self._drawing: subprocess.Popen[bytes] | None = None
        self._next_curve = time.monotonic() + _CURVE_SECONDS / 2 if setup.plan.traits.concurrent else math.inf
        self._curves = 0
        self._logged = {table: file.rows for table, file in self._logs.files.items()}
        self._unwritten: collections.deque[tuple[str, Row]] = collections.deque()

    @property
    def has_room(self) -> bool:
        """False while the disk is stalled. Reports then stay with the workers; none is dropped."""
        return len(self._unwritten) < MOST_WAITING_ROWS

    @property
    def error(self) -> BaseException | None:
        errors = self.saver.error, self._rows.error, *(thread.error for _, thread in self._callbacks)
        return next(filter(None, errors), None)

    def log(self, table: str, rows: Sequence[Row]) -> None:
        """Rows that come while a write is under way share the next one, so a slow disk falls no further behind."""
        if rows:
            self._logged[table] += len(rows)
            self._unwritten.extend((table, row) for row in rows)
            self._rows.put(self._write_rows, replaces="rows")
            for logger in self._loggers:
                logger.put(table, rows)

    def say(self, message: str) -> None:
        if self._terminal:
            self._screen.put(functools.partial(self._terminal.say, message))

    def status(self, line: str) -> None:
        """The live line."""
        if self._terminal:
            self._screen.put(functools.partial(self._terminal.status, line), replaces="progress")

    def fault(self, text: str) -> None:
        """Appends to faults.log."""

        def append() -> None:
            path = self._folder.path / "faults.log"
            with writing(path), path.open("a", encoding="utf-8") as file:
                file.write(printable(text).rstrip() + "\n\n")

        self._rows.put(functools.partial(self.saver.attempt, append))

    def show(self, progress: Progress) -> None:
        for callback, thread in self._callbacks:
            thread.put(functools.partial(callback, progress), replaces="progress")
        if time.monotonic() >= self._next_curve and progress.episodes:
            self._curves += 1
            self._next_curve = time.monotonic() + _CURVE_SECONDS * min(2 * self._curves, 10)
            self._rows.put(self._draw_elsewhere, replaces="curve")

    def save_latest(self, capture: Callable[[], Checkpoint], last: bool) -> None:
        """`capture` is called later, on another thread, once the rows logged so far were offered to their files."""
        logged, files = dict(self._logged), self._logs.files

        def with_rows() -> Checkpoint:
            checkpoint = capture()
            rows = {table: max(0, count - files[table].elsewhere) for table, count in logged.items()}
            checkpoint["training"]["log_rows"] = rows
            return checkpoint

        def after_the_logs() -> None:
            try:
                self._write_rows()
            finally:
                self.saver.latest(with_rows, last)

        self._rows.put(after_the_logs, replaces="latest")

    def finish_logs(self, patience: float) -> None:
        """`patience` is for the loggers that the run can do without."""
        deadline, self._next_curve = time.monotonic() + patience, math.inf
        for logger in self._loggers:
            logger.finish()
        self._rows.put(self._logs.close)
        self._rows.close()
        for logger in self._loggers:
            logger.wait(deadline - time.monotonic())

    def finish_files(self, summary: dict[str, object]) -> None:
        if self._drawing:
            self._drawing.kill()
            self._drawing.wait()
        try:
            self._folder.write_json("summary.json", summary)
            if (episodes := self._logs.files["episodes"].rows) > _MOST_EPISODES_DRAWN_HERE:
                self._draw_elsewhere()
            elif episodes:
                plot(self._folder.path, self._folder.path / "curve.png")
        except Error as error:
            self.say(f"Note: {error}")
        if self._drawing:
            self._drawing.wait()

    def finish_screen(self, closing_lines: list[str], patience: float) -> None:
        deadline = time.monotonic() + patience
        if not all([thread.close(deadline - time.monotonic()) for _, thread in self._callbacks]):  # noqa: C419
            self.say(f"A callback is still running after {patience:g} s; the run ends without it.")
        if self._terminal:
            self._screen.put(self._terminal.close)
        for line in closing_lines:
            self.say(line)
        self._screen.close(5)

    def _write_rows(self) -> None:
        for _ in range(len(self._unwritten)):
            self._logs.log(*self._unwritten.popleft())
        self.saver.repair()
        self._logs.flush()

    def _draw_elsewhere(self) -> None:
        if self._drawing is None or self._drawing.poll() is not None:
            paths = Path(__file__).parents[2], self._folder.path, self._folder.path / "curve.png"
            with contextlib.suppress(OSError):  # no memory for another process, say
                self._drawing = subprocess.Popen(
                    [sys.executable, "-P", "-c", _DRAW, *paths],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
