"""What befalls a run's files and its process."""

import gc
import multiprocessing
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest
from fakes import Clock, Dial, Exclusive, Faulty
from support import QUICK, checkpoint, column, light, read_json, rows, start_python, train_inline, wait_until

import a3c
from a3c.backends import local
from a3c.runtime.clock import Clock as RunClock

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def doing(deed, at=40):
    """An env that does the deed once, when the log has rows."""

    class Doer(Clock):
        def step(self, action):
            if self.index == 0 and self.total == at:
                wait_until(lambda: rows("run"))
                deed()
            return super().step(action)

    return Doer


@pytest.mark.parametrize("refusals", [2, 10**9])
def test_rows_that_a_held_log_refuses_wait_or_go_beside_it_and_cost_no_checkpoint(refusals, monkeypatch):
    left, opened = [0], Path.open

    def held(path, mode="r", *rest, **named):
        if path.name == "episodes.csv" and mode == "ab" and left[0]:
            left[0] -= 1
            raise PermissionError(13, "held by another program")
        return opened(path, mode, *rest, **named)

    monkeypatch.setattr(Path, "open", held)
    monkeypatch.setattr("a3c.loggers.csv._LAST_TRIES_SECONDS", 0.3)
    result = train_inline(doing(lambda: left.__setitem__(0, refusals)), steps=1280, run_dir="run")
    steps = [step for file in sorted(Path("run").glob("episodes*.csv")) for step in column("run", "step", file.stem)]
    assert len(steps) == result.episodes == 128 and steps == sorted(steps) and "held by another" in result.notes[0]
    assert checkpoint("run")["steps"] == 1280 and (len(rows("run")) == 128) == (refusals == 2)


def replace_by_another_run():
    os.rename("run", "moved")
    os.mkdir("run")
    Path("run/config.json").write_text("another's")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps a folder whose lock file is open")
@pytest.mark.parametrize(
    "deed", [lambda: os.rename("run", "moved"), lambda: shutil.rmtree("run"), replace_by_another_run]
)
def test_the_weights_outlive_their_folder_and_the_output_says_where(deed, capsys):
    result = train_inline(doing(deed), steps=1280, run_dir="run", quiet=False)
    named = Path(capsys.readouterr().out.partition("Checkpoint: ")[2].strip())
    assert named == result.run_dir / "checkpoints/latest.pt" and checkpoint(result.run_dir)["steps"] == 1280
    assert any(str(result.run_dir) in note and "moved or deleted" in note for note in result.notes)
    assert a3c.resume(result.run_dir, env=Clock, steps=1400, quiet=True).steps == 1400
    assert deed is not replace_by_another_run or os.listdir("run") == ["config.json"]


def test_a_deleted_log_comes_back_with_its_header():
    result = train_inline(doing(Path("run/episodes.csv").unlink), steps=1280, run_dir="run")
    assert 0 < len(rows("run")) == checkpoint("run")["training"]["log_rows"]["episodes"] < result.episodes
    assert a3c.resume("run", env=Clock, steps=1400, quiet=True).steps == 1400


def test_a_last_checkpoint_that_its_folder_refuses_is_saved_elsewhere(monkeypatch, tmp_path):
    def block():
        os.unlink("run/checkpoints/latest.pt")
        os.makedirs("run/checkpoints/latest.pt/in the way")

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    result = train_inline(doing(block), steps=1280, run_dir="run")
    (rescued,) = tmp_path.glob("a3c-*.pt")
    assert str(rescued) in result.notes[-1] and result.policy.value([0, 1]) == a3c.load(rescued).value([0, 1])


def test_healthy_work_refills_the_budget_of_restarts():
    result = train_inline(lambda index: Faulty("raise", at=130, index=index), max_restarts=1, steps=4000)
    assert (result.stop_reason, result.restarts) == ("steps", 3)


@pytest.mark.parametrize(("times", "eval_every"), [(1, 10**9), (2, 10**9), (2, None)])
def test_ctrl_c_saves_says_where_and_raises(times, eval_every, capsys):
    class Interrupted(Clock):
        def step(self, action):
            for _ in range(times if (self.index, self.total) == (0, 100) else 0):
                signal.raise_signal(signal.SIGINT)
            return super().step(action)

    with pytest.raises(KeyboardInterrupt, match=r"saved in .*latest\.pt"):
        train_inline(Interrupted, steps=10**6, run_dir="run", quiet=False, eval_every=eval_every)
    summary = read_json("run", "summary")
    assert summary["steps"] == checkpoint("run")["steps"] == 1024 and summary["stop_reason"] == "interrupted"
    assert "Checkpoint: " in (said := capsys.readouterr().out) and "Continue with: a3c.resume(" in said


@posix_only
@pytest.mark.parametrize(("name", "ignored"), [("SIGHUP", False), ("SIGHUP", True), ("SIGTERM", False)])
def test_a_signal_saves_and_then_reaches_the_handler_from_before_unless_it_is_ignored(name, ignored):
    number, saved = getattr(signal, name), []
    before = signal.signal(number, signal.SIG_IGN if ignored else lambda *_: saved.append(read_json("run", "summary")))
    try:
        result = train_inline(doing(lambda: signal.raise_signal(number)), steps=1280, run_dir="run", eval_every=10**9)
    finally:
        signal.signal(number, before)
    assert result.stop_reason == ("steps" if ignored else "interrupted") and len(saved) == (not ignored)


@posix_only
@pytest.mark.slow
def test_a_pause_is_not_training_time_and_the_command_saves_when_its_terminal_closes():
    flags = "train CartPole-v1 --backend inline --workers 1 --seconds 4 --eval-every None --run-dir run"
    with start_python("-m", "a3c", *flags.split()) as process:
        wait_until(lambda: Path("run/episodes.csv").exists() and rows("run"))
        process.send_signal(signal.SIGSTOP)
        time.sleep(4.5)
        process.send_signal(signal.SIGCONT)
        count = len(rows("run"))
        wait_until(lambda: len(rows("run")) > count + 20)
        process.send_signal(signal.SIGHUP)
        assert process.communicate(timeout=60)[1] == "" and process.returncode == 130
    assert read_json("run", "summary")["stop_reason"] == "interrupted" and read_json("run", "summary")["seconds"] < 4


def test_a_long_wait_of_one_thread_is_no_pause(monkeypatch):
    monkeypatch.setattr("a3c.runtime.clock._TICK_SECONDS", 0.01)
    monkeypatch.setattr("a3c.runtime.clock._PAUSE_SECONDS", 0.4)
    began = (clock := RunClock()).now()
    time.sleep(0.5)
    assert clock.now() - began >= 0.5
    clock.close()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("backend", ["inline", pytest.param("local", marks=pytest.mark.slow)])
def test_shared_memory_is_released_though_the_trainer_and_its_records_are_kept(backend):
    def mapped():
        return {
            line.split()[4]
            for line in Path("/proc/self/maps").read_text().splitlines()
            if "/torch_" in line and "shm" in line
        }

    before, kept = mapped(), []
    gc.disable()
    try:
        with a3c.Trainer(Dial, light("sac"), **QUICK, backend=backend, seconds=100, callbacks=[kept.append]) as trainer:
            wait_until(lambda: trainer.progress().updates)
            assert len(mapped() - before) > 5
        result = trainer.wait()
        assert not mapped() - before and kept
    finally:
        gc.enable()
    assert trainer.snapshot().value([0, 1]) == result.policy.value([0, 1])


class Dawdling(Exclusive):
    def step(self, action):
        while self.total == 5:
            time.sleep(0.01)
        return super().step(action)


@pytest.mark.slow
@pytest.mark.spawned
def test_where_terminating_runs_no_handler_a_child_is_asked_and_closes_its_envs(monkeypatch):
    monkeypatch.setattr(local, "_SIGTERM_IS_HANDLED", False)
    monkeypatch.setattr("a3c.runtime.supervisor._LEAVING_SECONDS", 0)
    with a3c.Trainer(Dawdling, **QUICK, envs_per_worker=1, seconds=100) as trainer:
        wait_until(lambda: trainer.progress().steps == 5)
        (worker,) = multiprocessing.active_children()
        assert psutil.Process(worker.pid).environ()["VECLIB_MAXIMUM_THREADS"] == "1"
        monkeypatch.setattr(type(worker), "terminate", type(worker).kill)
    assert not list(Path().glob("simulator-*"))
