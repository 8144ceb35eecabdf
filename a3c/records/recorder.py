"""All that a run writes or prints, done off the supervisor's thread."""

import collections
import functools
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from a3c.errors import Error
from a3c.hogwild.ring import SharedRings
from a3c.records import checkpoints
from a3c.records.files import writing
from a3c.records.folder import RunFolder
from a3c.records.lanes import Lane
from a3c.records.logs import CsvLog
from a3c.records.plots import plot
from a3c.records.progress import Progress
from a3c.records.replay_file import save_replay
from a3c.records.terminal import Terminal
from a3c.records.text import printable
from a3c.settings.run import Run

if TYPE_CHECKING:
    from a3c.records.events import EventLog

_MOST_WAITING_ROWS = 100_000
_CURVE_SECONDS = 30.0
# Another process draws the live curve: here, it would hold the caller's GIL, and memory in step with the log.
_DRAW = "import sys; sys.path.insert(0, sys.argv[1]); import a3c; a3c.plot(sys.argv[2], sys.argv[3])"


class Recorder:
    def __init__(self, folder: RunFolder, logs: dict[str, CsvLog], run: Run, first_step: int) -> None:
        self._folder, self._logs, self._run = folder, logs, run
        self._rows, self._saves, self._screen = Lane("logs"), Lane("checkpoints"), Lane("terminal")
        self._callbacks = [(callback, Lane("callback")) for callback in run.callbacks]
        self._terminal = None if run.quiet else Terminal()
        self._drawing: subprocess.Popen[bytes] | None = None
        self._next_curve = time.monotonic() + _CURVE_SECONDS / 2
        self._curves = 0
        self._replays, self._next_replay = Lane("replay"), 0.0
        self._logged = {name: log.rows for name, log in logs.items()}
        self._unwritten: dict[str, collections.deque[Sequence[Any]]] = {name: collections.deque() for name in logs}
        self._events: EventLog | None = None
        if run.tensorboard:
            self._rows.put(functools.partial(self._open_events, first_step))

    @property
    def has_room(self) -> bool:
        """False while the disk is stalled. Reports then stay with the workers; none is dropped."""
        return len(self._unwritten["episodes"]) < _MOST_WAITING_ROWS

    @property
    def error(self) -> BaseException | None:
        lanes = (self._rows, self._saves, self._replays, *(lane for _, lane in self._callbacks))
        return next((lane.error for lane in lanes if lane.error), None)

    def log(self, name: str, rows: Sequence[Sequence[Any]]) -> None:
        """Rows that come while a write is under way share the next one, so a slow disk falls no further behind."""
        if rows:
            self._logged[name] += len(rows)
            self._unwritten[name].extend(rows)
            self._rows.put(self._write_rows, replaces="rows")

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
        for callback, lane in self._callbacks:
            lane.put(functools.partial(callback, progress), replaces="progress")
        if time.monotonic() >= self._next_curve and progress.episodes and self._run.backend != "inline":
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

    def finish_files(self, summary: dict[str, Any]) -> None:
        self._rows.put(lambda: self._events.close() if self._events else None)
        self._rows.close()
        self._saves.close()
        self._replays.close()
        self._rows.error = self._rows.error or _attempt(lambda: self._folder.write_json("summary.json", summary))
        self._next_curve = float("inf")
        self._screen.put(self._stop_drawing, replaces="curve")
        self._stop_drawing()
        if self._logs["episodes"].rows and (failure := _attempt(lambda: plot(self._folder.path, self._curve))):
            self.say(f"The curve could not be drawn: {failure}")

    def finish_screen(self, closing_lines: list[str], patience: float) -> None:
        deadline = time.monotonic() + patience
        if not all([lane.close(deadline - time.monotonic()) for _, lane in self._callbacks]):  # noqa: C419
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
        for name, unwritten in self._unwritten.items():
            if (rows := [unwritten.popleft() for _ in range(len(unwritten))]) and not self._rows.error:
                self._logs[name].write(rows)
                if self._events:
                    self._events.write(name, self._logs[name].columns, rows)

    def _open_events(self, first_step: int) -> None:
        from a3c.records.events import EventLog

        self._events = EventLog(self._folder.path / "tensorboard", first_step)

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
