import json
from pathlib import Path

import pytest
from support import ROOT, read_json, rows, start_python

import a3c
from a3c.cli import main
from a3c.cli.trials import Sweep, ranked, trials_of


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


GAME = """
import os, time, fakes, gymnasium
def make(bonus):
    while bonus == 0 and not os.path.exists("sweep/1-seed-1/summary.json"):  # a better trial to compare it with
        time.sleep(0.1)
    return gymnasium.wrappers.TransformReward(fakes.Sleepy(0.002 if bonus else 0.02), lambda r: r + bonus)
"""


@pytest.mark.slow
def test_a_sweep_ranks_its_trials_stops_a_poor_one_and_outlives_a_failed_one():
    Path("game.py").write_text(GAME)
    flags = "--grid env_kwargs.bonus=9,oops,0 --steps 600 --envs-per-worker 1 --eval-every None --sweep-dir sweep"
    with start_python(
        "-m", "a3c", "sweep", "game.py:make", *flags.split(), "--max-restarts=0", "--stop-early"
    ) as process:
        output, errors = process.communicate(timeout=280)
    assert process.returncode == 1 and "Traceback" not in errors, errors
    table = [(row["env_kwargs.bonus"], row["stopped"], row["failed"]) for row in rows("sweep", "results")]
    assert table == [("9", "0", "0"), ("0", "1", "0"), ("oops", "0", "1")]
    assert read_json("sweep/3-seed-1", "summary")["steps"] < 600 == read_json("sweep/1-seed-1", "summary")["steps"]
    assert "TypeError" in Path("sweep/2-seed-1/error.txt").read_text() and "3-seed-*" in output
    assert Path("sweep/curves.png").read_bytes().startswith(b"\x89PNG")
    assert a3c.load("sweep/1-seed-1").act([0, 0])[0].shape == (1,)


def test_a_grid_and_a_search_multiply_with_the_seeds():
    search = ("learning-rate=1e-5:1e-1:log", "rollout_length=4:64")
    trials = trials_of(Sweep(grid=("core=None,gru",), search=search, draws=50, seeds=2), 7)
    assert len({trial.name for trial in trials}) == 200 and [trial.seed for trial in trials] == [7] * 100 + [8] * 100
    assert [trial.choice["core"] for trial in trials[:2]] == [None, "gru"]
    rates = sorted(trial.choice["learning_rate"] for trial in trials)
    assert 1e-5 <= rates[0] < 1e-4 < rates[100] < 1e-2 < rates[-1] <= 1e-1
    assert all(trial.choice["rollout_length"] in range(4, 65) for trial in trials)


def test_no_trial_is_stopped_unasked_and_a_stopped_one_is_averaged_with_no_whole_one():
    assert not Sweep().stop_early
    trials = trials_of(Sweep(grid=("gamma=0.1,0.2",), seeds=2), 1)
    for trial, score, reason in zip(trials, (9, 4, 1, 6), ("steps", "steps", "stopped", "steps"), strict=True):
        Path(trial.name).mkdir()
        summary = {"mean_return": score, "steps": 10, "stop_reason": reason}
        Path(trial.name, "summary.json").write_text(json.dumps(summary))
    assert [row[2:4] for row in ranked(trials, Path(), None)[1:]] == [[0.2, 5], [0.1, 9]]


def test_past_the_target_the_fewer_steps_rank_higher():
    trials = trials_of(Sweep(grid=("gamma=0.1,0.2,0.3",)), 1)
    for trial, score, steps in zip(trials, (480, 476, 300), (9000, 5000, 1000), strict=True):
        Path(trial.name).mkdir()
        summary = {"mean_return": score, "steps": steps, "stop_reason": "target"}
        Path(trial.name, "summary.json").write_text(json.dumps(summary))
    assert [row[2] for row in ranked(trials, Path(), 475)[1:]] == [0.2, 0.1, 0.3]
    assert [row[2] for row in ranked(trials, Path(), None)[1:]] == [0.1, 0.2, 0.3]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--grid gama=1,2", "Did you mean 'gamma'"),
        ("--grid gamma=0.9,2", "at most 1"),
        ("--grid gamma", "NAME=VALUES"),
        ("--grid seed=1,2", "--seeds"),
        ("--search gamma=0:1:log", "no range"),
        ("--grid algorithm=a3c,ppo --epochs 2", "no setting 'epochs'"),
        (f"--sweep-dir {ROOT}", "not an empty folder"),
    ],
)
def test_a_mistake_in_a_sweep_is_told_before_anything_starts(flags, message, capsys):
    pytest.importorskip("ray")
    assert main(["sweep", "CartPole-v1", *flags.split()]) == 2
    assert message in capsys.readouterr().err and not list(Path().iterdir())
