"""Pong's steps a second with two workers against one, evaluator off, and the same ratio for the bare emulator.

Both runs stay alive and take short turns, the other being suspended: the machine's drift is far larger than the gap
between this ratio and 2.
"""

import contextlib
import multiprocessing
import statistics
import sys
import time
from collections.abc import Iterator

import psutil
import tyro

import a3c
from benchmarks import measure
from benchmarks.emulator import bare_emulators

_COUNTS = (1, 2)


class _SuspendedRun:
    def __init__(self, trainer: a3c.Trainer, processes: list[psutil.Process]) -> None:
        self._trainer, self._processes = trainer, processes
        self._seconds = 0.0
        self._first_steps = self._steps()

    def run_for(self, seconds: float) -> None:
        began = time.monotonic()
        for process in self._processes:
            process.resume()
        time.sleep(seconds)
        for process in self._processes:
            process.suspend()
        self._seconds += time.monotonic() - began

    def speed(self) -> float:
        """Steps a second, over all its turns."""
        return (self._steps() - self._first_steps) / self._seconds

    def _steps(self) -> int:
        stale = self._trainer.progress().seconds
        return measure.wait_for(self._trainer, lambda progress: progress.seconds > stale).steps


@contextlib.contextmanager
def _suspended_run(workers: int) -> Iterator[_SuspendedRun]:
    others = set(multiprocessing.active_children())
    trainer = a3c.Trainer("PongNoFrameskip-v4", workers=workers, seed=0, seconds=1e6, eval_every=None, quiet=True)
    with trainer:
        measure.wait_for(trainer, lambda progress: progress.updates > 120 * workers)  # the first are dearer
        processes = [psutil.Process(child.pid) for child in set(multiprocessing.active_children()) - others]
        try:
            for process in processes:
                process.suspend()
            yield _SuspendedRun(trainer, processes)
        finally:
            for process in processes:
                process.resume()


def main(rounds: int = 40, seconds: float = 1) -> None:
    with measure.scratch(), contextlib.ExitStack() as stack:
        runs = {count: stack.enter_context(_suspended_run(count)) for count in _COUNTS}
        emulators = {count: stack.enter_context(bare_emulators(count)) for count in _COUNTS}
        limits: dict[int, list[float]] = {count: [] for count in _COUNTS}
        for number in range(rounds):
            for count in reversed(_COUNTS) if number % 2 else _COUNTS:
                runs[count].run_for(seconds)
                limits[count].append(emulators[count](seconds / 2))
        one, two = (runs[count].speed() for count in _COUNTS)
    bare_one, bare_two = (statistics.fmean(limits[count]) for count in _COUNTS)
    print(f"2 bare emulators {bare_two:,.0f}, 1 bare emulator {bare_one:,.0f}: {bare_two / bare_one:.2f} times")
    line = f"2 workers {two:,.0f}, 1 worker {one:,.0f}: {two / one:.2f} times (at least 1.85)"
    sys.exit(not measure.verdict(line, two >= 1.85 * one))


if __name__ == "__main__":
    tyro.cli(main)
