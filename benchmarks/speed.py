"""Steps a second: over those of another checkout, and on envs that wait."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
import psutil

import a3c
from a3c.loggers.csv import CsvFile
from benchmarks import measure, tasks
from envs.web import WebGuess, server

_SECONDS = 12
# For each line that it reads, it lets its workers run for that many seconds, and prints their speed.
_RUN = """
import sys
import a3c
from benchmarks import measure

with a3c.Trainer(*sys.argv[1:3], run_dir=sys.argv[3], steps=10**9, seed=0, eval_every=None, quiet=True) as trainer:
    measure.wait_for(trainer, lambda progress: progress.updates > 100)
    workers = measure.children().values()
    for line in sys.stdin:
        [worker.resume() for worker in workers]
        speed = measure.speed(trainer, float(line))
        [worker.suspend() for worker in workers]
        print(speed, flush=True)
    [worker.resume() for worker in workers]
"""


def _speed(run: subprocess.Popen[str], seconds: float) -> float:
    assert run.stdin and run.stdout
    print(seconds, file=run.stdin, flush=True)
    return float(run.stdout.readline())


def _turns(other: Path, env: str, algorithm: str, turns: int, seconds: float) -> list[tuple[float, float]]:
    with contextlib.ExitStack() as stack:
        runs = []
        for root in (measure.ROOT, other):
            command = [sys.executable, "-c", _RUN, env, algorithm, tempfile.mkdtemp(dir=Path.cwd())]
            run = subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            runs.append(stack.enter_context(run))
            _speed(run, seconds)  # its start is not counted
        return [(_speed(runs[0], seconds), _speed(runs[1], seconds)) for _ in range(turns)]


def versus(
    other: Path,
    /,
    envs: tuple[str, ...] = ("CartPole-v1", "PongNoFrameskip-v4", "wide_cartpole", "breakout", "door_key"),
    algorithms: tuple[str, ...] = ("a3c", "ppo"),
    turns: int = 12,
    seconds: float = 1.2,
) -> None:
    """This checkout and another, such as a release, take turns on the same cores.

    Args:
        envs: ids, or factories of tasks.py.
    """
    other = other.resolve()
    with measure.scratch():
        for env, algorithm in ((env, each) for env in envs for each in algorithms):
            speeds = _turns(other, f"{tasks.__file__}:{env}" if hasattr(tasks, env) else env, algorithm, turns, seconds)
            speed, ratios = statistics.median(ours for ours, _ in speeds), [ours / theirs for ours, theirs in speeds]
            spread = f"turns: {min(ratios):.2f} to {max(ratios):.2f}"
            print(f"{env}, {algorithm}: {speed:,.0f}/s, {statistics.median(ratios):.2f} times ({spread})", flush=True)


class Waiting(gym.Wrapper[Any, Any, Any, Any]):
    """CartPole, in episodes of 5 steps, at 50 ms a step; env 0 takes `first_delay`."""

    def __init__(self, index: int, first_delay: float = 0.05) -> None:
        super().__init__(gym.make("CartPole-v1", max_episode_steps=5))
        self._delay = 0.05 if index else first_delay

    def step(self, action: Any) -> Any:
        time.sleep(self._delay)
        return super().step(action)


def _eight_workers(**settings: Any) -> tuple[float, float]:
    """Steps a second of all eight, and of workers 1 to 7."""
    with a3c.Trainer(Waiting, workers=8, envs_per_worker=1, seed=0, seconds=1e6, quiet=True, **settings) as trainer:
        began = measure.wait_for(trainer, lambda progress: progress.seconds > 5).seconds
        everyone = measure.speed(trainer, _SECONDS)
    rows = [row for row in measure.episodes(trainer.run_dir) if began <= row["seconds"] < began + _SECONDS]
    return everyone, sum(row["length"] for row in rows if row["worker"]) / _SECONDS


def _web() -> tuple[float, float]:
    """Steps a second, and the memory of every process, the server's and this one's included."""
    with server(delay=0.05) as port:
        settings = {"workers": 2, "envs_per_worker": 32, "env_threads": True, "env_kwargs": {"port": port}}
        with a3c.Trainer(WebGuess, "a3c", **settings, seed=0, seconds=1e6, quiet=True, eval_episodes=1) as trainer:
            measure.wait_for(trainer, lambda progress: progress.seconds > 5)
            rate, me = measure.speed(trainer, 20), psutil.Process()
            return rate, sum(map(measure.megabytes, [me, *me.children(recursive=True)]))


class Uneven(gym.Wrapper[Any, Any, Any, Any]):
    """CartPole at 50 ms a step; or, if `uneven`, with 5% of the steps at 830 ms and the rest at 9."""

    def __init__(self, uneven: bool) -> None:
        super().__init__(tasks.cartpole())
        self._uneven = uneven

    def step(self, action: Any) -> Any:
        time.sleep((0.83 if self.np_random.random() < 0.05 else 0.009) if self._uneven else 0.05)
        return super().step(action)


def _threads(uneven: bool) -> float:
    settings = {"workers": 2, "envs_per_worker": 16, "env_threads": True, "env_kwargs": {"uneven": uneven}}
    with a3c.Trainer(Uneven, "a3c", **settings, seed=0, seconds=1e6, quiet=True, eval_every=None) as trainer:
        measure.wait_for(trainer, lambda progress: progress.seconds > 3)
        return measure.speed(trainer, 20)


def waiting() -> None:
    """Slow logs and callbacks, one slow env among others, uneven waits, and 64 envs behind a web server."""
    write = CsvFile.write

    def slow_write(log: CsvFile, rows: Any) -> None:
        time.sleep(2)
        write(log, rows)

    with measure.scratch():
        plain, plain_others = _eight_workers()
        with mock.patch.object(CsvFile, "write", slow_write):
            burdened = _eight_workers(callbacks=[lambda progress: time.sleep(2)])[0]
        others = _eight_workers(env_kwargs={"first_delay": 2}, eval_every=None)[1]
        rate, memory = _web()
        even, uneven = _threads(False), _threads(True)
    print(f"with a log and a callback that sleep 2 s: {burdened:.1f}/s against {plain:.1f}/s")
    print(f"beside an env that takes 2 s a step: {others:.1f}/s against {plain_others:.1f}/s")
    print(f"with uneven waits: {uneven:.0f}/s against {even:.0f}/s")
    print(f"64 web envs: {rate:,.0f}/s, {rate / 1280:.0%} of the ideal, in {memory:,.0f} MB")


if __name__ == "__main__":
    measure.commands(versus, waiting)
