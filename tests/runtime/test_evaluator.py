import re
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from fakes import Clock, Dial, Faulty, Sleepy
from support import (
    QUICK,
    children_of,
    column,
    is_running,
    read_json,
    rows,
    train_inline,
    train_spawned,
    wait_until,
)

import a3c
from a3c.runtime import evaluator


def test_a_run_without_an_episode_says_so(capsys):
    result = train_inline(lambda: Clock(np.inf), steps=200, quiet=False)
    assert "No episode has finished" in capsys.readouterr().out
    assert result.mean_return is None and read_json(result.run_dir, "summary")["episodes"] == 0


def test_the_envs_own_time_limit_is_no_cap():
    result = train_inline(lambda: gym.wrappers.TimeLimit(Clock(np.inf), 7), steps=100, eval_every="auto")
    assert column(result.run_dir, "capped", "evaluations") == [0]
    assert a3c.evaluate(result.policy).capped == 0


def test_the_last_evaluation_cannot_hold_the_run_for_ever(monkeypatch):
    monkeypatch.setattr(evaluator, "LAST_EVALUATION_SECONDS", 0.2)
    result = train_inline(Clock, eval_env=lambda: Clock(np.inf), eval_every="auto", eval_max_steps=10**12, steps=100)
    assert column(result.run_dir, "capped", "evaluations") == [1]


@pytest.mark.slow
def test_an_evaluation_that_decides_may_take_as_long_as_the_whole_run(monkeypatch):
    """Training sleeps for 2 s or more, and an evaluation for 0.4 s."""
    monkeypatch.setattr(evaluator, "LAST_EVALUATION_SECONDS", 0)
    envs = {"env": lambda: Sleepy(0.02), "eval_env": lambda: Sleepy(0.08)}
    settings = {"envs_per_worker": 1, "eval_every": 10**9, "eval_episodes": 1, "steps": 150}
    first = train_inline(**envs, **settings, target_return=-10, least_evaluation=-10)
    assert first.stop_reason == "target" and column(first.run_dir, "capped", "evaluations") == [0]
    a3c.resume(first.run_dir, **envs, steps=first.steps + 1, least_evaluation=10, quiet=True)
    assert column(first.run_dir, "capped", "evaluations") == [0, 0]


class Gated(Dial):
    def step(self, action):
        Path("evaluating").touch()
        while not Path("go on").exists():
            time.sleep(0.01)
        return super().step(action)


def gated_after_its_trial():
    tried = Path("tried")
    env = Gated() if tried.exists() else Dial()
    tried.touch()
    return env


@pytest.mark.slow
def test_workers_never_wait_for_the_evaluator():
    with a3c.Trainer(Dial, **{**QUICK, "eval_every": 1}, eval_env=gated_after_its_trial, seconds=200) as trainer:
        wait_until(Path("evaluating").exists)
        updates = trainer.progress().updates
        wait_until(lambda: trainer.progress().updates > updates + 100)
        assert not rows(trainer.run_dir, "evaluations")
        Path("go on").touch()
    assert rows(trainer.run_dir, "evaluations")


@pytest.mark.slow
@pytest.mark.spawned
def test_the_evaluator_starts_with_the_first_update():
    def spawned(processes):
        return [each for each in processes if is_running(each) and "spawn_main" in " ".join(each.cmdline())]

    with a3c.Trainer(Gated, **{**QUICK, "eval_every": 1}, seconds=200) as trainer:
        wait_until(lambda: trainer.progress().seconds)  # the worker is ready, and held in its first step
        before = set(children_of())  # the process that draws the curve may be among them, now or later
        Path("go on").touch()
        wait_until(lambda: rows(trainer.run_dir, "evaluations"))
        assert (len(spawned(before)), len(spawned(children_of()))) == (1, 2)


def test_evaluations_cover_a_warm_up():
    result = train_inline(Dial, a3c.SAC(warmup_steps=1000), steps=400, eval_every=100, eval_episodes=1)
    assert not result.updates and column(result.run_dir, "step", "evaluations")[0] < 200


@pytest.mark.slow
def test_a_stop_before_the_least_evaluation_is_met_is_not_a_reached_target():
    settings = {**QUICK, "eval_every": 10**9, "target_return": -100, "least_evaluation": 1000}
    with a3c.Trainer(Dial, **settings, eval_env=gated_after_its_trial) as trainer:
        wait_until(Path("evaluating").exists)  # only the last evaluation is due, so the target has been met
        trainer.stop()
        Path("go on").touch()
        assert trainer.wait().stop_reason == "stopped"


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["exit", "hang"])
def test_an_evaluator_that_fails_is_replaced(fault):
    env = lambda index: Faulty(fault, at=5, marker="failed", victim=8, index=index)  # noqa: E731
    result = train_spawned(env, eval_every="auto", steps=500, env_timeout=2)
    assert result.restarts == 1 and "the evaluator" in (result.run_dir / "faults.log").read_text()
    assert column(result.run_dir, "episodes", "evaluations") == [10]


def test_an_eval_env_that_cannot_step_is_refused_at_the_start(tmp_path):
    with pytest.raises(a3c.WorkerError, match="eval_env's first trial raised RuntimeError"):
        train_inline(Dial, eval_env=lambda: Faulty("raise", at=3), eval_every="auto")
    assert not list(tmp_path.iterdir())


def test_training_goes_on_without_an_evaluator_that_keeps_failing():
    result = train_inline(Dial, eval_env=lambda: Faulty("raise", at=25), eval_every=128, max_restarts=1, steps=1280)
    assert result.stop_reason == "steps" and "fell over. The run goes on without evaluations" in result.notes[0]


def test_the_last_evaluation_shows_its_progress_and_ctrl_c_skips_it(capsys, monkeypatch):
    class Interrupted(Sleepy):
        def step(self, action):
            if self.total == 60:
                signal.raise_signal(signal.SIGINT)
            assert self.total < 62
            return super().step(action)

    monkeypatch.setattr("a3c.loggers.terminal._PLAIN_LINE_SECONDS", 0)
    settings = {"eval_every": 10**9, "steps": 128, "quiet": False, "run_dir": "run"}
    with pytest.raises(KeyboardInterrupt):
        train_inline(Dial, eval_env=lambda: Interrupted(0.01, length=999), **settings)
    summary = read_json("run", "summary")
    assert (summary["stop_reason"], summary["notes"]) == ("steps", []) and not rows("run", "evaluations")
    assert re.search(r"Last evaluation: [1-9]\d* steps in 0:0\d, of at most 0:30", capsys.readouterr().out)


@pytest.mark.slow
def test_one_long_step_cannot_hold_the_last_evaluation_past_its_bound(monkeypatch):
    monkeypatch.setattr(evaluator, "LAST_EVALUATION_SECONDS", 0.1)
    monkeypatch.setattr("a3c.runtime.supervisor._OVERTIME_SECONDS", 0.1)
    result = train_spawned(lambda index: Sleepy(0, {8: 1e6}, index=index), eval_every=10**9, steps=128)
    assert result.stop_reason == "steps" and "too slow to stop" in result.notes[0]
