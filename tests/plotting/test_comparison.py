import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, follow, read_json, train_inline

import a3c
from a3c.cli import main
from a3c.plotting.comparison import estimate, interquartile_mean, probability_of_improvement


@pytest.fixture
def stored():
    """Makes copies of one real run, each with its own seed, settings and ending."""
    train_inline("CartPole-v1", steps=300, eval_every=10**9, eval_episodes=2, run_dir="real")

    def copy(name, score, gamma=0.9, env="CartPole-v1", **ending):
        folder = Path(shutil.copytree("real", Path("runs", name)))
        config, summary = read_json(folder, "config"), read_json(folder, "summary")
        config["run"]["seed"], config["model"]["algorithm"]["gamma"], config["env"]["name"] = len(name), gamma, env
        summary["evaluation"]["mean"], summary["mean_return"] = score, score / 2
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "summary.json").write_text(json.dumps(summary | ending))

    return copy


def test_a_row_for_each_group_of_seeds(stored, capsys):
    for number, score in enumerate([1, 2, 3, 10]):
        stored(f"a{number}", score)
    stored("b0", 3, gamma=0.5), stored("b1", 20, gamma=0.5), stored("c", 5, env="Other")
    first, second, other = a3c.compare(["runs/*", "runs/a0"], "table.csv").to_dict("records")
    assert (first["group"], first["seeds"], first["mean"], first["iqm"]) == ("CartPole-v1 A3C gamma=0.9", 4, 4, 2.5)
    assert first["mean_low"] < 4 < first["mean_high"] and first["steps"] == read_json("real", "summary")["steps"]
    assert second["beats_first"] == (2.5 + 4) / 8 and np.isnan([other["beats_first"], other["mean_low"]]).all()
    with open("table.csv", newline="") as file:
        assert [(row["mean"], row["beats_first"]) for row in csv.DictReader(file)][::2] == [("4.0", ""), ("5.0", "")]
    assert main(["compare", "runs/*", "-o", "table.md"]) == 0
    assert "11.5 (3 to 20)" in capsys.readouterr().out and "| 11.5 (3 to 20)" in Path("table.md").read_text()


def test_a_run_that_did_not_end_normally_is_marked_and_left_out(stored):
    stored("whole", 4), stored("cut", 100, stop_reason="interrupted", evaluation=None)
    stored("broken", 100, stop_reason="error"), stored("killed", 100), stored("alone", 1, 0.5, stop_reason="error")
    Path("runs/killed/summary.json").unlink()
    alone, row = a3c.compare("runs/*").to_dict("records")
    assert (row["seeds"], row["mean"], row["score"], alone["seeds"]) == (1, 4, "evaluation", 0)
    assert row["notes"] == "1 failed, left out; 1 interrupted, left out; 1 unfinished, left out"


def test_evaluations_are_never_set_against_training_returns(stored):
    stored("a", 8), stored("b", 6, gamma=0.5, evaluation=None)
    table = a3c.compare(["runs/a", "runs/b", ROOT / "tests/formats/1-defaults-a3c-cartpole"])
    assert table["mean"].tolist()[:2] == [4, 3] and set(table["score"]) == {"training"}


def test_a_name_stays_text(stored, capsys):
    for name in ("a", "bb"):
        stored(name, 1, env="=1|<b>\x1b[2J")
    a3c.compare("runs/*", "table.csv")
    main(["compare", "runs/*", "-o", "table.md"])
    assert "\n'=1|<b>" in Path("table.csv").read_text() and r"=1\|\<b\>" in Path("table.md").read_text()
    assert "\x1b" not in capsys.readouterr().out


def test_the_remedies_work(stored):
    stored("a", 1)
    Path("runs/notes.txt").touch()
    follow(r"runs/\*/ leaves files out", a3c.compare, "runs/*", "runs/*/")
    follow("Give at least one run folder", a3c.compare, [], ["runs/a"])
    follow("End it in .md or .csv", lambda name: a3c.compare("real", name), "table.txt", "table.md")
    Path("real/summary.json").write_text("[]")
    with pytest.raises(a3c.ConfigError, match="Resume the run"):
        a3c.compare("real")
    a3c.resume("real", quiet=True)
    assert a3c.compare("real")["seeds"].tolist() == [1]


@pytest.mark.slow
@pytest.mark.parametrize(("seeds", "least", "most"), [(3, 0.66, 0.82), (10, 0.86, 0.95), (30, 0.9, 0.98)])
def test_intervals_hold_the_true_value_as_often_as_the_manual_says(seeds, least, most):
    experiments = np.random.default_rng(0).normal(5, 2, (300, seeds))
    for statistic in (lambda scores: scores.mean(-1), interquartile_mean):
        found = [estimate("x", statistic, scores) for scores in experiments]
        assert least < np.mean([each["x_low"] <= 5 <= each["x_high"] for each in found]) < most


def test_the_probability_of_improvement_is_that_of_a_direct_simulation():
    random, ours, theirs = np.random.default_rng(0), np.array([1.0, 4, 4, 9]), np.array([0.0, 4, 5])
    a, b = random.choice(ours, 100_000), random.choice(theirs, 100_000)
    assert probability_of_improvement(ours, theirs) == pytest.approx(np.mean((a > b) + 0.5 * (a == b)), abs=0.01)
