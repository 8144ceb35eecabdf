"""What an error says about a file, a stored run or a command works when it is followed."""

import contextlib
import errno
import io
import json
import os
import pickle
import shutil
import sys
import types
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from fakes import Clock, Dial
from own_code import Net
from support import QUICK, ROOT, checkpoint, follow, read_json, train_inline, trains

import a3c
from a3c.cli import main
from a3c.cli.trials import Sweep, trials_of
from a3c.storage.migrations import FORMAT

OURS, MEANS = "step,return\n1,2\n", "time/total_timesteps,rollout/ep_rew_mean\n"
TABLES = {
    "Give a run folder or a CSV file": ("\0\1\2" * 99, OURS),
    "no header row .* Give a run's episodes.csv": ("a,b\n1,2\n", OURS),
    "no return column. Give a run's episodes.csv": ("step,b\n1,2\n", OURS),
    "two return columns. Remove one": ("step,return,return\n1,2,2\n", OURS),
    "line 2: .* separate the columns with semicolons": ("step,return\n1,2,5\n", "step;return\n1;2,5\n"),
    "look for an open quote": (OURS + '2,"3\n4,5\n', OURS + "2,3\n4,5\n"),
    "without thousands separators, or delete the row": ("step;return\n1;2,500\n", "step;return\n1;2500\n"),
    "Try again later": ("step,return\n", OURS),
    "plot its monitor.csv": (MEANS + "1,\n2,\n", "r,l,t\n1,2,3\n"),
}


def plotted(text, **options):
    Path("log.csv").write_text(text)
    assert a3c.plot("log.csv", **options).axes[0].lines


@pytest.mark.parametrize("remedy", TABLES)
def test_the_mended_table_is_plotted(remedy):
    follow(remedy, plotted, *TABLES[remedy])


def test_plot_takes_the_options_that_it_asks_for():
    Path("folder.png").mkdir()
    for remedy, text, wrong, *mended in (
        ("Plot it by steps or episodes", OURS, {"by": "time"}, {"by": "steps"}, {"by": "episodes"}),
        ("Plot it by steps", MEANS + "1,2\n", {"by": "episodes"}, {"by": "steps"}),
        ("Did you mean 'steps'", OURS, {"by": "step"}, {"by": "steps"}),
        ("at least 1", OURS, {"window": 0}, {"window": 1}),
        ("Give the name of a file", OURS, {"output": "folder.png"}, {"output": "file.svg"}),
        ("Choose another place", OURS, {"output": "log.csv/a.svg"}, {"output": "a.svg"}),
    ):
        follow(remedy, lambda options, text=text: plotted(text, **options), wrong, *mended)
    follow("Give at least one run folder or CSV file", a3c.plot, [], ["log.csv"])
    follow("Give a run folder or a CSV file", a3c.plot, "nowhere.csv", "log.csv")
    run = train_inline(Clock, steps=300).run_dir
    follow("Diagnostics need a run folder", lambda path: a3c.plot(path, diagnostics=True), "log.csv", run)


def resumed(run="run", **settings):
    assert a3c.resume(run, **{"env": Dial, "steps": 16, "quiet": True} | settings).steps >= 16


def rewritten(change):
    return lambda path: path.write_text(json.dumps(change(read_json("run", "config"))))


DAMAGE = {
    "not valid JSON .* Correct or restore it": ("config.json", lambda path: path.write_text("{")),
    r"has lost its run\.workers. Restore it": ("config.json", rewritten(lambda config: config | {"run": {}})),
    "not the config of an a3c run": ("config.json", rewritten(lambda config: {})),
    "no readable config.json": ("config.json", Path.unlink),
    "was it saved by a spreadsheet. Restore it": ("episodes.csv", lambda path: path.write_text("step;return\n")),
    "Restore this run's own latest.pt": ("checkpoints/latest.pt", lambda path: a3c.load(path).save(path)),
}


@pytest.mark.parametrize("remedy", DAMAGE)
def test_a_restored_run_resumes(remedy):
    name, damage = DAMAGE[remedy]
    content = (path := train_inline(Dial, steps=8, run_dir="run").run_dir / name).read_bytes()
    follow(remedy, lambda change: (change(path), resumed()), damage, lambda path: path.write_bytes(content))


def test_a_stored_run_takes_what_it_asks_for():
    run = train_inline(Dial, steps=8, run_dir="run", keep_checkpoints=1, env_kwargs={"length": 3}).run_dir
    follow("Give a run folder, or a .pt file", a3c.load, "nowhere", run)
    torch.save({}, "other.pt")
    follow("no a3c checkpoint. Give a run folder", a3c.load, "other.pt", run)
    Path("cut.pt").write_bytes((run / "checkpoints/latest.pt").read_bytes()[:999])
    follow("Use another file from the run's checkpoints", a3c.load, "cut.pt", next(run.glob("checkpoints/step-*")))
    follow("must be 'best' or 'latest'", lambda which: a3c.load(run, which), "last", "latest")
    follow("leave out module=", lambda code: a3c.load(run, **code), {"module": Net}, {})
    follow("Resume with the env that the run was trained on", lambda env: resumed(env=env), Clock, Dial)
    follow("the same algorithm and network", lambda name: trains({"init_from": run, "algorithm": name}), "sac", "a3c")
    follow("train a new run", lambda how: how({"hidden_size": 8}), lambda change: resumed(**change), trains)
    (run / "episodes.csv").write_text("step;return\n")
    follow(
        "move it away", lambda move: (move(run / "episodes.csv", "away"), resumed(steps=32)), shutil.copy, shutil.move
    )

    run = train_inline(Dial, steps=8, env_kwargs={"length": torch.tensor(3)}).run_dir
    follow("Pass them again", lambda kwargs: resumed(run, env_kwargs=kwargs), None, {"length": torch.tensor(3)})


def test_a_strangers_env_runs_once_it_is_named(monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("stranger.py").write_text("import gymnasium\ngymnasium.register('Stranger-v0', 'fakes:Clock')")
    saved = checkpoint(train_inline(gym.spec("CartPole-v1"), steps=8).run_dir)
    torch.save(saved | {"env": saved["env"] | {"id": "stranger:CartPole-v1"}}, "theirs.pt")
    follow("name it yourself", lambda env: a3c.evaluate("theirs.pt", env, 1), None, "stranger:CartPole-v1")


def test_a_run_resumes_once_the_disk_has_room(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "full")

    train_inline(Dial, steps=8, run_dir="run")
    follow(
        "free some space, then resume", lambda sync: (monkeypatch.setattr(os, "fsync", sync), resumed()), full, os.fsync
    )


def command(line):
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        if main(line.split()):
            raise a3c.Error(errors.getvalue())


def test_the_mended_commands_work():
    env, quick = f"{ROOT}/tests/fakes.py:Dial", "--backend inline --steps 8 --workers 1 --eval-every None"
    train_inline(Dial, steps=8, run_dir="own", module=Net)
    scoring, module = f"eval own --env {env} --episodes 1", f"--module {ROOT}/tests/own_code.py:Net"
    for remedy, wrong, *mended in (
        ("Did you mean 'check'", f"chek {env}", f"check {env}"),
        ("at least 1", f"check {env} --episodes 0", f"check {env} --episodes 1"),
        ("as in: a3c train CartPole-v1", f"train {quick}", f"train CartPole-v1 {quick}"),
        ("NAME=VALUE pairs", f"check {env} --env-kwargs length", f"check {env} --env-kwargs length=3"),
        ("as --module file.py:name", scoring, f"{scoring} {module}"),
        ("takes path/to/file.py:name", f"{scoring} --module Net", f"{scoring} {module}"),
        ("Give one", f"{scoring} {module} --greedy --sample", f"{scoring} {module} --sample"),
    ):
        follow(remedy, command, wrong, *mended)
    follow(
        "Repeat it in Python",
        lambda how: how(),
        lambda: command(f"train {env} --config own"),
        lambda: trains({"module": Net}),
    )
    train_inline(Dial, steps=8, run_dir="tested", eval_env=Dial, eval_every="auto", eval_episodes=1)
    repeat = f"train {env} --config tested"
    follow("as --eval-env file.py:factory", command, repeat, f"{repeat} --eval-env {env}")

    def configured(text):
        Path("settings.toml").write_text(text)
        command(f"train {env} {quick} --config settings.toml")

    follow("with words in quotes", configured, "core = None", 'core = "None"')
    follow("Did you mean 'gamma'", configured, "gama = 0.9", "gamma = 0.9")
    follow("Keep one", configured, "gamma = 0.9\n[algorithm]\ngamma = 0.8", "gamma = 0.9")


SWEEPS = {
    "Keep it in one": ({"grid": ["gamma=0.9"], "search": ["gamma=0:1"]}, {"grid": ["gamma=0.9"]}),
    "Split it": ({"seeds": 20_000}, {"seeds": 10_000}),
    "as in gamma=0.9,0.99": ({"grid": ["gamma"]}, {"grid": ["gamma=0.9,0.99"]}),
    "Give a number of them with --seeds": ({"grid": ["seed=1,2"]}, {"seeds": 2}),
    "List its values once, with commas": ({"grid": ["gamma=0.9", "gamma=1"]}, {"grid": ["gamma=0.9,1"]}),
    "Write LOW:HIGH, or LOW:HIGH:log": ({"search": ["gamma=0:1:log"]}, {"search": ["gamma=0.1:1:log"]}),
}


@pytest.mark.parametrize("remedy", SWEEPS)
def test_the_mended_sweep_is_planned(remedy):
    follow(remedy, lambda settings: trials_of(Sweep(**settings), 1)[0], *SWEEPS[remedy])


def test_a_sweep_gets_as_far_as_its_cluster_once_its_folders_are_mended(monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.setattr("a3c.cli.sweep.connected", lambda *_, **__: sys.exit())

    def sweep(flags):
        with contextlib.suppress(SystemExit):
            command(f"sweep CartPole-v1 {flags}")

    Path("own.toml").write_text('run_dir = "run"\nbackend = "inline"')
    follow("Drop run_dir and backend", sweep, "--config own.toml", "")
    follow("Choose another --sweep-dir", sweep, "--sweep-dir .", "--sweep-dir new")


@pytest.mark.parametrize(("module", "opening"), [("checkpoints", a3c.load), ("run_folder", resumed)])
def test_a_newer_format_opens_in_the_release_that_knows_it(module, opening, monkeypatch):
    train_inline(Dial, steps=8, run_dir="run")

    def knowing(version):
        monkeypatch.setattr(f"a3c.storage.{module}.FORMAT", version)
        opening("run")

    follow("Upgrade a3c", knowing, FORMAT - 1, FORMAT)


def test_a_trial_starts_once_its_node_sees_the_sweeps_folder():
    pytest.importorskip("ray")
    from a3c.cli.tune import MARKER, Trainable

    Path("mounted").mkdir()
    Path("mounted", MARKER).touch()

    def started(folder):
        job = {"env": Dial, "steps": 8, "backend": "inline", "run_dir": f"{folder}/trial", **QUICK}
        trial = Trainable.__new__(Trainable)
        trial.setup({"trial": 0}, types.SimpleNamespace(unpack=id), [pickle.dumps(job)])
        assert trial._start().wait().steps == 8

    follow("where every node has it mounted", started, "elsewhere", "mounted")
