"""Envs that wait: slow sinks and callbacks, one slow env among others, and 64 envs behind a web server."""

import sys
import time
from typing import Any
from unittest import mock

import gymnasium as gym
import psutil

import a3c
from a3c.loggers.csv import CsvFile
from benchmarks import measure
from envs.web import WebGuess, server

_SECONDS = 12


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


def main() -> None:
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
    results = [
        measure.verdict(
            f"with a sink and a callback that sleep 2 s: {burdened:.1f}/s against {plain:.1f}/s, "
            f"{burdened / plain:.0%} (at least 90%)",
            burdened >= 0.9 * plain,
        ),
        measure.verdict(
            f"beside an env that takes 2 s a step: {others:.1f}/s against {plain_others:.1f}/s, "
            f"{others / plain_others:.0%} (at least 90%)",
            others >= 0.9 * plain_others,
        ),
        measure.verdict(f"64 web envs: {rate:,.0f}/s, {rate / 1280:.0%} of the ideal (at least 80%)", rate >= 1024),
        measure.verdict(f"in {memory:,.0f} MB in all (under 2,000)", memory < 2000),
    ]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
