"""All that a run writes or prints, done off the supervisor's thread."""

import collections
import functools
import math
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from a3c.errors import Error
from a3c.hogwild.arrays import SharedRings
from a3c.loggers import Logger, Progress, Row
from a3c.loggers.tensorboard import TensorBoardLogger
from a3c.loggers.terminal import TerminalLogger
from a3c.plotting import plot
from a3c.runtime.setup import Setup
from a3c.runtime.threads import MOST_WAITING_ROWS, BackgroundThread, LoggerThread
from a3c.storage import checkpoints
from a3c.storage.checkpoints import save_replay
from a3c.storage.files import printable, writing

_CURVE_SECONDS = 30.0
# Another process draws the live curve: here, it would hold the caller's GIL, and memory in step with the log.
_DRAW = "import sys; sys.path.insert(0, sys.argv[1]); import a3c; a3c.plot(sys.argv[2], sys.argv[3])"


class Recorder:
    def __init__(self, setup: Setup) -> None:
        self._folder, self._logs, self._run = setup.folder, setup.logs, setup.run
        self.warnings: dict[str, None] = {}  # in order, from any thread
        self._rows, self._saves, self._replays, self._screen = map(
            BackgroundThread, ("logs", "checkpoints", "replay", "terminal")
        )
        self._callbacks = [(callback, BackgroundThread("callback")) for callback in self._run.callbacks]
        loggers: list[Logger] = list(self._run.loggers)
        if self._run.tensorboard:
            loggers.append(TensorBoardLogger(self._folder.path / "tensorboard", setup.plan.first_step))
        self._loggers = [LoggerThread(logger, self.warnings.setdefault) for logger in loggers]
        self._terminal = None if self._run.quiet else TerminalLogger()
        self._drawing: subprocess.Popen[bytes] | None = None
        self._next_curve = time.monotonic() + _CURVE_SECONDS / 2 if setup.plan.traits.concurrent else math.inf
        self._curves, self._next_replay = 0, 0.0
        self._logged = {table: file.rows for table, file in self._logs.files.items()}
        self._unwritten: collections.deque[tuple[str, Row]] = collections.deque()

    @property
    def has_room(self) -> bool:
        """False while the disk is stalled. Reports then stay with the workers; none is dropped."""
        return len(self._unwritten) < MOST_WAITING_ROWS

    @property
    def error(self) -> BaseException | None:
        threads = (self._rows, self._saves, self._replays, *(thread for _, thread in self._callbacks))
        return next((thread.error for thread in threads if thread.error), None)

    def log(self, table: str, rows: Sequence[Row]) -> None:
        """Rows that come while a write is under way share the next one, so a slow disk falls no further behind."""
        if rows:
            self._logged[table] += len(rows)
            self._unwritten.extend((table, row) for row in rows)
            self._rows.put(self._write_rows, replaces="rows")
            for logger in self._loggers:
                logger.put(table, rows)
            if self._terminal:
                self._screen.put(functools.partial(self._terminal.log, table, rows[-1]), replaces=table)

    def say(self, message: str) -> None:
        if self._terminal:
            self._screen.put(functools.partial(self._terminal.say, message))

    def fault(self, text: str) -> None:
        """Appends to faults.log."""

        def append() -> None:
            path = self._folder.path / "faults.log"
            with writing(path), path.open("a", encoding="utf-8") as file:
                file.write(printable(text).rstrip() + "\n\n")

        self._rows.put(append)

    def show(self, progress: Progress) -> None:
        if self._terminal:
            self._screen.put(functools.partial(self._terminal.show, progress), replaces="progress")
        for callback, thread in self._callbacks:
            thread.put(functools.partial(callback, progress), replaces="progress")
        if time.monotonic() >= self._next_curve and progress.episodes:
            self._curves += 1
            self._next_curve = time.monotonic() + _CURVE_SECONDS * min(2 * self._curves, 10)
            self._screen.put(self._draw_elsewhere, replaces="curve")

    def save_latest(self, capture: Callable[[], checkpoints.Checkpoint]) -> None:
        """`capture` is called later, on another thread, once the rows logged so far are in their files."""

        rows = dict(self._logged)

        def save() -> None:
            checkpoint = capture()
            checkpoint["training"]["log_rows"] = rows
            content = checkpoints.serialise(checkpoint)
            checkpoints.write(self._folder.latest, content)
            if keep := self._run.keep_checkpoints:
                checkpoints.write(self._folder.checkpoints / f"step-{checkpoint['steps']:012}.pt", content)
                for old in sorted(self._folder.checkpoints.glob("step-" + "[0-9]" * 12 + ".pt"))[:-keep]:
                    old.unlink()

        def after_the_logs() -> None:
            self._write_rows()
            if not self._rows.error:  # a checkpoint past rows that were lost would leave a hole in the log
                self._saves.put(save, replaces="latest")

        self._rows.put(after_the_logs, replaces="latest")

    def save_replay(self, replay: SharedRings, last: bool) -> None:
        """A large replay is saved less often than the checkpoints, so that saving takes a tenth of the time at most."""

        def save() -> None:
            if last or time.monotonic() >= self._next_replay:
                began = time.monotonic()
                save_replay(self._folder.replay, replay)
                self._next_replay = began + 10 * (time.monotonic() - began)

        self._replays.put(save, replaces="replay")

    def save_best(self, content: bytes) -> None:
        self._saves.put(lambda: checkpoints.write(self._folder.best, content), replaces="best")

    def finish_loggers(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        for logger in self._loggers:
            logger.finish()
        for logger in self._loggers:
            logger.wait(deadline - time.monotonic())

    def finish_files(self, summary: dict[str, Any]) -> None:
        self._rows.close()
        self._saves.close()
        self._replays.close()
        self._rows.error = self._rows.error or _attempt(lambda: self._folder.write_json("summary.json", summary))
        self._next_curve = math.inf
        self._screen.put(self._stop_drawing, replaces="curve")
        self._stop_drawing()
        if self._logs.files["episodes"].rows and (failure := _attempt(lambda: plot(self._folder.path, self._curve))):
            self.say(f"The curve could not be drawn: {failure}")

    def finish_screen(self, closing_lines: list[str], patience: float) -> None:
        deadline = time.monotonic() + patience
        if not all([thread.close(deadline - time.monotonic()) for _, thread in self._callbacks]):  # noqa: C419
            self.say(f"A callback is still running after {patience:g} s; the run ends without it.")
        if self._terminal:
            self._screen.put(self._terminal.close)
        for line in closing_lines:
            self.say(line)
        self._screen.close(5)

    @property
    def _curve(self) -> Path:
        return self._folder.path / "curve.png"

    def _write_rows(self) -> None:
        for entry in [self._unwritten.popleft() for _ in range(len(self._unwritten))]:
            if not self._rows.error:
                self._logs.log(*entry)
        self._logs.flush()

    def _draw_elsewhere(self) -> None:
        if self._drawing is None or self._drawing.poll() is not None:
            package_root = Path(__file__).parents[2]
            self._drawing = subprocess.Popen(
                [sys.executable, "-P", "-c", _DRAW, package_root, self._folder.path, self._curve],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def _stop_drawing(self) -> None:
        if self._drawing:
            self._drawing.kill()
            self._drawing.wait()


def _attempt(work: Callable[[], object]) -> Error | None:
    try:
        work()
    except Error as error:
        return error
    return None
