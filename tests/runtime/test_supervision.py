"""Faults, on real processes."""

import os
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest
from fakes import Dial, Faulty, WithSimulator
from support import (
    QUICK,
    checkpoint,
    children_of,
    column,
    is_running,
    read_json,
    rows,
    run_python,
    start_python,
    train_inline,
    train_spawned,
    wait_until,
)

import a3c
from a3c.backends.local import LocalLauncher
from a3c.runtime.launcher import Failed

pytestmark = pytest.mark.spawned
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


class ThreeFaults(Faulty):
    """Raises in its first life, exits in its second and hangs in its third."""

    def __init__(self, index):
        if index == 0 and Path("raise").exists():  # it is replaced only once the other has played an episode
            Path("other").unlink(missing_ok=True)
            wait_until(Path("other").exists)
        fault = next((name for name in ("raise", "exit", "hang") if not Path(name).exists()), "hang")
        super().__init__(fault, marker=fault, index=index)

    def step(self, action):
        if self.index == 1 and self.total > 10:
            Path("other").touch()
        time.sleep(0.005)  # leaves the cores to the worker that is starting
        return super().step(action)


@pytest.mark.slow
def test_a_failed_worker_is_replaced_while_the_other_goes_on():
    settings = {**QUICK, "workers": 2, "envs_per_worker": 1, "env_timeout": 4, "seconds": 200}
    with a3c.Trainer(ThreeFaults, **settings) as trainer:
        wait_until(lambda: trainer.progress().restarts == 3, 120)
        wait_until(lambda: column(trainer.run_dir, "worker").count(0) > 10)  # its first three lives had 6
    assert trainer.wait().restarts == read_json(trainer.run_dir, "summary")["restarts"] == 3
    faults = (trainer.run_dir / "faults.log").read_text()
    assert all(f"worker 0 {what}" in faults for what in ("raised RuntimeError", "ended with exit code 7", "hung"))
    assert "time.sleep(1e6)" in faults  # where it hung
    workers = column(trainer.run_dir, "worker")
    turns = [index for index, worker in enumerate(workers) if worker == 0]
    assert 1 in workers[turns[0] : turns[6]]
    assert not children_of()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "message"),
    [("raise", r'(?s)Traceback.*fakes\.py", line \d+, in step.*fell over'), ("exit", "exit code 7"), ("spin", "hung")],
)
def test_past_the_budget_there_is_a_checkpoint_and_a_worker_error(fault, message):
    with pytest.raises(a3c.WorkerError, match=message) as raised:
        train_spawned(Faulty, env_kwargs={"fault": fault}, max_restarts=0, env_timeout=1.5, run_dir="run")
    assert str(raised.value).startswith("worker 0 ")
    assert checkpoint("run")["steps"] == 29 * 8 and read_json("run", "summary")["stop_reason"] == "error"
    assert not children_of()


@pytest.mark.slow
def test_a_slow_start_is_not_a_hang():
    result = train_spawned(lambda: time.sleep(2) or Dial(), envs_per_worker=1, env_timeout=1, steps=100)
    assert result.restarts == 0


def test_an_env_that_always_fails_at_once_ends_the_run_whatever_the_budget():
    with pytest.raises(a3c.WorkerError, match=r"(?s)before its first step 2 times.*fell over"):
        train_inline(lambda: Faulty("raise", at=1), max_restarts=1000, run_dir="run")
    assert read_json("run", "summary")["restarts"] == 1


def test_an_env_that_crashes_while_it_is_built_spares_the_caller():
    with pytest.raises(a3c.WorkerError, match="exit code 3"):
        train_spawned(lambda: os._exit(3))


def simulators():
    return [psutil.Process(int(pid)) for pid in Path("simulators").read_text().split() if psutil.pid_exists(int(pid))]


@pytest.mark.slow
@posix_only
def test_a_death_is_seen_though_the_envs_own_process_holds_the_pipe():
    env = lambda: WithSimulator("exit", at=200, marker="failed")  # noqa: E731
    result = train_spawned(env, envs_per_worker=1, steps=300)
    assert result.restarts == 1 and len(Path("simulators").read_text().split()) == 2
    assert not any(map(is_running, simulators()))


RUN = """
import a3c, os, time, fakes
fsync = os.fsync
def slow_fsync(descriptor):
    if os.path.exists("dawdle"):
        open("saving", "w").close()
        while os.path.exists("dawdle"):
            time.sleep(0.02)
    fsync(descriptor)
os.fsync = slow_fsync
env = lambda index: fakes.Faulty("spin", index=index) if index == 0 and SPIN else fakes.WithSimulator()
try:
    a3c.train(env, workers=2, envs_per_worker=1, checkpoint_every=0.2, run_dir="run", seed=1, quiet=True)
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize(
    ("number", "send", "spin"),
    [
        (signal.SIGINT, "killpg", False),
        (signal.SIGTERM, "kill", False),
        (signal.SIGTERM, "killpg", False),
        (9, "kill", True),
    ],
    ids=["Ctrl-C", "SIGTERM", "SIGTERM to the group", "SIGKILL, with an env that holds the GIL"],
)
def test_a_signal_during_a_save_leaves_a_checkpoint_and_nothing_else(number, send, spin):
    segments = set(Path("/dev/shm").glob("torch_*"))
    with start_python("-c", RUN.replace("SPIN", str(spin))) as process:
        wait_until(lambda: Path("run/episodes.csv").exists() and len(rows("run")) > 30)
        wait_until(lambda: len(children_of(process.pid)) >= 4)  # two workers, a simulator and the evaluator
        Path("dawdle").touch()
        wait_until(Path("saving").exists)
        family = psutil.Process(process.pid).children(recursive=True)
        getattr(os, send)(process.pid, number)
        Path("dawdle").unlink()
        wait_until(lambda: not any(map(is_running, family)))
        output, errors = process.communicate(timeout=60)
    assert len(family) >= 4
    wait_until(lambda: set(Path("/dev/shm").glob("torch_*")) <= segments)  # another test's show for a moment
    assert a3c.load("run", "latest").act([0, 0])[0].shape == (1,)
    if number != 9:
        assert (process.returncode, output, errors) == (
            (0, "interrupted\n", "") if number == signal.SIGINT else (-number, "", "")
        )
        assert checkpoint("run")["steps"] == read_json("run", "summary")["steps"] > 0


@pytest.mark.slow
def test_a_program_that_ends_without_waiting_saves_its_run():
    run_python("-c", "import a3c; a3c.Trainer('CartPole-v1', workers=1, seconds=999, run_dir='run').start()")
    assert read_json("run", "summary")["stop_reason"] == "interrupted"


class HangsInClose(Faulty):
    def close(self):
        if self.total:
            time.sleep(1e6)


@pytest.mark.slow
def test_the_traceback_arrives_though_the_broken_env_will_not_close(monkeypatch):
    monkeypatch.setattr("a3c.backends.local._CLOSING_SECONDS", 0.5)
    with pytest.raises(a3c.WorkerError, match="fell over"):
        train_spawned(lambda: HangsInClose("raise"), envs_per_worker=1, max_restarts=0)
    assert not children_of()


@posix_only
def test_a_child_that_is_terminated_while_it_starts_prints_nothing(capfd):
    launcher, delays = LocalLauncher(), [0.0, 0.2, 0.4]
    for slot, delay in enumerate(delays):
        launcher.launch(slot, lambda shared, outbox: time.sleep(100), None)
        time.sleep(delay)
        os.kill(launcher._children[-1].process.pid, signal.SIGTERM)
    ends = []
    wait_until(lambda: ends.extend(launcher.poll(accept=True)) or len(ends) == len(delays))
    assert all(isinstance(message, Failed) for _, message in ends) and capfd.readouterr().err == ""
