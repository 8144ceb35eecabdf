"""Slow sinks, callbacks and envs. These assert orderings; benchmarks/ measures the ratios."""

import itertools
import threading
import time
from pathlib import Path

import pytest
from fakes import Clock, Dial, Sleepy
from support import QUICK, column, read_json, rows, train_inline, train_spawned, wait_until

import a3c
from a3c.loggers.csv import CsvFile
from a3c.runtime import recorder
from a3c.storage import checkpoints
from envs.web import WebGuess, server


def block(monkeypatch, owner, name, gate):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: gate.wait() and original(*arguments))


@pytest.mark.slow
def test_steps_advance_while_sinks_and_a_callback_are_blocked(monkeypatch):
    gate, records = threading.Event(), []

    def callback(progress):
        records.append(progress)
        gate.wait()

    settings = {**QUICK, "workers": 8, "envs_per_worker": 1, "callbacks": [callback], "checkpoint_every": 0.5}
    with a3c.Trainer(Sleepy, **settings, seconds=200) as trainer:
        try:
            block(monkeypatch, CsvFile, "write", gate)
            block(monkeypatch, checkpoints, "write", gate)
            held = wait_until(lambda: trainer.progress().steps > 800 and trainer.progress(), 120)
            assert len(records) == 1 and not rows(trainer.run_dir)
        finally:
            gate.set()
        wait_until(lambda: len(records) > 1)
    result = trainer.wait()
    assert records[1].steps >= held.steps  # the newest record, with no backlog
    assert len(rows(result.run_dir)) == result.episodes >= result.steps // 5 - 8
    times = column(result.run_dir, "seconds")
    assert sum(moment < held.seconds for moment in times) >= held.episodes > 100  # not the time of writing
    measured = [(float(row["seconds"]), int(row["step"])) for row in rows(result.run_dir, "metrics")[:-1]]
    assert all(b[0] - a[0] > 1.99 or b[1] > 1.04 * a[1] for a, b in itertools.pairwise(measured))  # no burst
    assert records[-1].steps == result.steps


@pytest.mark.slow
def test_a_stalled_disk_bounds_the_queues_and_drops_no_row(monkeypatch):
    gate = threading.Event()
    monkeypatch.setattr(recorder, "MOST_WAITING_ROWS", 100)
    block(monkeypatch, CsvFile, "write", gate)
    with a3c.Trainer(lambda: Clock(1), **QUICK, envs_per_worker=128, seconds=200, env_timeout=1) as trainer:

        def stalled():
            steps = trainer.progress().steps
            time.sleep(1.5)
            return 0 < steps == trainer.progress().steps

        try:
            wait_until(stalled, 120)
        finally:
            gate.set()
    result = trainer.wait()
    assert result.steps == result.episodes == len(rows(result.run_dir)) and not result.restarts


class Stuck(Sleepy):
    def step(self, action):
        while self.index == 0 and not Path("go on").exists():
            time.sleep(0.01)
        return super().step(action)


@pytest.mark.slow
def test_one_slow_env_holds_up_no_other_worker():
    with a3c.Trainer(Stuck, **{**QUICK, "workers": 3}, envs_per_worker=1, seconds=200) as trainer:
        wait_until(lambda: all(column(trainer.run_dir, "worker").count(worker) > 4 for worker in (1, 2)))
        wait_until(lambda: trainer.progress().updates)
        assert 0 not in column(trainer.run_dir, "worker")
        Path("go on").touch()
    assert "env_threads" in read_json(trainer.run_dir, "summary")["advice"]
    assert column(trainer.run_dir, "env_share", "metrics")[-1] > 0.5


def test_env_threads_overlap_the_waits_and_keep_each_env_on_one_thread():
    everyone, threads = threading.Barrier(6), {}

    class Meeting(Dial):
        def __init__(self, index):
            super().__init__(index=index)
            self.thread = threading.get_ident()

        def step(self, action):
            everyone.wait(20)  # passes only if all six are inside `step` at once
            assert threading.get_ident() == self.thread
            return super().step(action)

        def close(self):
            threads[self.index] = threading.get_ident() == self.thread

    result = train_inline(Meeting, envs_per_worker=6, env_threads=True, steps=300, max_restarts=0)
    assert result.episodes == 30 and threads == dict.fromkeys(range(6), True)


def test_env_threads_change_no_result():
    plain, threaded = (train_inline("CartPole-v1", steps=2000, env_threads=flag).run_dir for flag in (False, True))
    assert column(plain, "return") == column(threaded, "return")


@pytest.mark.slow
def test_an_env_behind_a_web_server_is_learned():
    with server(delay=0.001) as port:
        result = train_spawned(
            WebGuess, a3c.A3C(gamma=0.5), env_kwargs={"port": port}, envs_per_worker=8, env_threads=True, steps=6000
        )
        assert a3c.evaluate(result.policy, episodes=1).mean >= 0.9 * WebGuess.optimum


def test_a_callback_can_stop_the_run_and_its_error_ends_it():
    stopper = lambda progress: progress.episodes > 5 and progress.request_stop()  # noqa: E731
    assert train_inline(Clock, seconds=100, callbacks=[stopper, lambda progress: False]).stop_reason == "stopped"
    with pytest.raises(ZeroDivisionError):
        train_inline(Clock, seconds=100, callbacks=[lambda progress: 1 / 0], run_dir="run")
    assert a3c.load("run").act([0, 0])[0] in (0, 1)
