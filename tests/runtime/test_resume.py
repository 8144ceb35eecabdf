import errno
import json
import os
import shutil
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from fakes import Clock, Dial
from support import (
    QUICK,
    ROOT,
    checkpoint,
    column,
    contents,
    light,
    read_json,
    rows,
    simplest_env,
    train_inline,
    train_spawned,
)

import a3c
from a3c.cli import main
from a3c.config.algorithms import ALGORITHMS


def resume(run_dir, **settings):
    return a3c.resume(run_dir, **{"quiet": True, **settings})


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_resume_continues_everything(algorithm):
    first = train_inline(
        simplest_env(algorithm), light(algorithm), steps=2000, schedule_steps=4000, eval_every=1000, envs_per_worker=2
    )
    folder = first.run_dir
    before = checkpoint(folder)
    logs = {name: rows(folder, name) for name in ("episodes", "evaluations", "metrics")}
    candidate = checkpoint(folder, "candidate")
    candidate["evaluation"]["returns"] = [1e9] * 10
    torch.save(candidate, folder / "checkpoints/candidate.pt")

    second = resume(folder, env=simplest_env(algorithm), steps=4000, workers=2)
    after = checkpoint(folder)
    assert 4000 <= second.steps < 4010 and second.seconds > first.seconds
    assert second.episodes == len(rows(folder)) > first.episodes
    for name, earlier in logs.items():
        steps = column(folder, "step", name)
        assert rows(folder, name)[: len(earlier)] == earlier and len(steps) > len(earlier) and steps == sorted(steps)
    assert not list(folder.glob("*rolled-back*"))
    # A warm-up aside, the second half is as long as the first: more updates would be a burst.
    assert 0 < second.updates - first.updates <= 2.1 * first.updates
    name = next(iter(after["training"]["optimizer"]))
    assert after["training"]["optimizer"][name]["step"] > 1.5 * before["training"]["optimizer"][name]["step"]
    assert after["normalizer"]["observation"]["count"][0] > 3500
    rates = column(folder, "learning_rate", "metrics")
    resumed = [float(row["learning_rate"]) for row in rows(folder, "metrics")[len(logs["metrics"]) :] if row["lag"]]
    assert max(resumed) < rates[-len(resumed) - 1] < rates[0]  # the schedule has not begun again
    assert checkpoint(folder, "candidate")["evaluation"]["returns"] == [1e9] * 10


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_resume_restores_weights_and_adam_exactly(algorithm):
    folder = train_inline(simplest_env(algorithm), algorithm, steps=1200, envs_per_worker=2).run_dir
    before = checkpoint(folder)
    assert resume(folder, env=simplest_env(algorithm), steps=1202).steps == 1202
    after = checkpoint(folder)
    for state in (lambda saved: saved["weights"], lambda saved: saved["training"]["optimizer"]):
        torch.testing.assert_close(state(after), state(before), rtol=0, atol=0)


@pytest.mark.slow
def test_rows_after_the_checkpoint_move_to_a_side_file(capsys):
    folder = train_spawned("CartPole-v1", steps=1000).run_dir
    kept = rows(folder)
    with open(folder / "episodes.csv", "a") as log:
        log.write("99999,9,0,9,9\n99999,9,")
    assert main(["resume", str(folder), "--steps", "2_000", "--workers", "2"]) == 0
    assert "Resuming at step 1,000" in capsys.readouterr().out
    assert rows(folder)[: len(kept)] == kept and max(column(folder, "step")) < 3000
    assert (folder / "episodes.rolled-back.csv").read_text().splitlines()[1:] == ["99999,9,0,9,9", "99999,9,"]


def test_a_new_limit_lifts_only_the_limits_that_are_spent():
    folder = train_inline(Clock, steps=10_000, episodes=10**6, target_return=-1).run_dir
    untouched = resume(folder, env=Clock)
    assert untouched.stop_reason == "target" and "already reached" in untouched.notes[0]
    assert resume(folder, env=Clock, steps=2000).stop_reason == "steps"
    assert read_json(folder, "config")["run"]["episodes"] == 10**6


def test_a_run_that_was_killed_before_its_first_checkpoint_starts_again():
    folder = train_inline("CartPole-v1", steps=300).run_dir
    for path in [*folder.glob("*.csv"), *folder.glob("checkpoints/*")]:
        path.unlink()
    assert resume(folder).steps == 304


def cut_off(path):
    path.write_bytes(path.read_bytes()[:-500])


def flip_a_weight(path):
    data = bytearray(path.read_bytes())
    data[data.index(torch.load(path)["weights"]["actor.encoder.layers.2.weight"].numpy().tobytes()) + 9] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut_off, "cut off"),
        (flip_a_weight, "damaged"),
        (
            lambda path: shutil.copy(train_inline(Clock, steps=1).run_dir / "checkpoints/latest.pt", path),
            "does not fit",
        ),
        (lambda path: torch.save({**torch.load(path), "a3c_checkpoint_format": 99}, path), "format 99.*Upgrade"),
        (lambda path: (path.parents[1] / "config.json").write_text('{"format": 99}'), "format 99.*Upgrade"),
        (lambda path: (path.parents[1] / "config.json").write_text('{"format": '), "not valid JSON"),
        (lambda path: (path.parents[1] / "episodes.csv").write_text("step;return\n"), "spreadsheet"),
        (lambda path: (path.parents[1] / "config.json").write_text('{"format": 1}'), "lost its env.name"),
        (Path.unlink, "missing"),
    ],
)
def test_a_bad_file_is_a_plain_error_and_nothing_is_overwritten(damage, message):
    folder = train_inline("CartPole-v1", steps=300).run_dir
    damage(folder / "checkpoints/latest.pt")
    before = contents(folder)
    with pytest.raises(a3c.ConfigError, match=message):
        resume(folder, steps=600)
    assert contents(folder) == before


def test_a_factory_is_asked_for_again_and_checked():
    folder = train_inline(Clock, steps=100, env_kwargs={"length": 3}).run_dir
    with pytest.raises(a3c.ConfigError, match="env="):
        resume(folder, steps=200)
    for attempt in (lambda: resume(folder, env=Dial, steps=200), lambda: a3c.load(folder, env=Dial)):
        with pytest.raises(a3c.ConfigError, match="its action is Box"):
            attempt()
    with pytest.raises(a3c.ConfigError, match="seed is fixed"):
        resume(folder, env=Clock, seed=3)
    assert a3c.load(folder, env=Clock).make_env().length == 3


def test_a_folder_that_holds_a_run_or_a_live_one_is_refused():
    folder = train_inline(Clock, steps=100).run_dir
    before = contents(folder)
    with pytest.raises(a3c.ConfigError, match="a3c resume"):
        train_inline(Clock, run_dir=folder)
    assert contents(folder) == before
    settings = {**QUICK, "backend": "inline", "run_dir": "live", "seconds": 100}
    late = a3c.Trainer(Clock, **settings)
    with a3c.Trainer(Clock, **settings):
        for attempt in (late.start, lambda: resume("live", env=Clock), lambda: a3c.train(Clock, **settings)):
            with pytest.raises(a3c.ConfigError, match="resume"):
                attempt()


def test_a_full_disk_stops_the_run_and_leaves_the_last_checkpoint_whole(monkeypatch):
    fsync, saves = os.fsync, []

    def filling(descriptor):
        saves.extend(Path("run/checkpoints").glob(".latest.pt.*"))
        if len(saves) > 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        with pytest.raises(a3c.Error, match=r"disk is full.*latest\.pt"):
            train_inline("CartPole-v1", seconds=100, checkpoint_every=0.1, run_dir="run")
    assert os.listdir("run/checkpoints") == ["latest.pt"]
    steps = checkpoint("run")["steps"]
    assert resume("run", steps=steps + 800).steps == steps + 800 > 800


def test_numbered_checkpoints_and_init_from():
    source = train_inline(Clock, seconds=1, checkpoint_every=0.1, keep_checkpoints=2).run_dir
    assert len(list(source.glob("checkpoints/step-*.pt"))) == 2
    fresh = train_inline(Clock, init_from=source, steps=1, seed=2)
    torch.testing.assert_close(checkpoint(fresh.run_dir)["weights"], checkpoint(source)["weights"])
    assert fresh.steps == 8 and fresh.updates == 0
    with pytest.raises(a3c.ConfigError, match="same algorithm and network"):
        train_inline(Clock, init_from=source, network=a3c.Network(hidden_size=5))


@pytest.mark.slow
@pytest.mark.parametrize("saved", sorted((ROOT / "tests/formats").glob("*")), ids=lambda path: path.name)
def test_runs_of_every_released_format_still_open_act_and_resume(saved, monkeypatch):
    """These folders are never regenerated."""
    monkeypatch.setattr("a3c.runtime.selection._ENOUGH_EPISODES", 2)
    shutil.copytree(saved, "run")
    expected = json.loads(Path("run/expected.json").read_text())
    policy = a3c.load("run", "latest")
    observation = policy.make_env().reset(seed=0)[0]
    assert policy.value(observation) == pytest.approx(expected["value"], rel=1e-3, abs=1e-4)
    assert policy.act(observation)[0] == pytest.approx(expected["action"], rel=1e-3, abs=1e-4)
    best, state = a3c.load("run"), None
    observation = (env := best.make_env()).reset(seed=0)[0]
    for expected_action in expected.get("best_actions", ()):
        action, state = best.act(observation, state)
        assert action == pytest.approx(expected_action, rel=1e-3, abs=1e-4)
        observation = env.step(action)[0]
    earlier = rows("run")
    resumed = resume("run", steps=checkpoint("run")["steps"] + 1100, eval_episodes=1, eval_max_steps=20)
    assert resumed.updates > read_json(saved, "summary")["updates"]
    assert rows("run")[: len(earlier)] == earlier
    config = read_json("run", "config")
    assert config["format"] == 2 and "replays" not in config["model"]["algorithm"]


def test_env_kwargs_come_back_as_they_were_or_are_asked_for_again():
    given = []

    def make(size):
        given.append(size)
        return Clock()

    resume(train_inline(make, env_kwargs={"size": (2, [3])}, steps=8).run_dir, env=make, steps=16)
    assert given[-1] == given[0] == (2, [3])
    with pytest.raises(a3c.ConfigError, match="not plain data"):
        resume(train_inline(make, env_kwargs={"size": range(3)}, steps=8).run_dir, env=make, steps=16)


def test_a_resume_without_the_evaluator_keeps_the_eval_env_for_later():
    run_dir = train_inline("CartPole-v1", eval_env="CartPole-v0", eval_every="auto", eval_episodes=1, steps=8).run_dir
    resume(run_dir, steps=16, eval_every=None)
    resume(run_dir, steps=24, eval_every="auto")
    assert read_json(run_dir, "config")["eval_env"]["id"] == "CartPole-v0"


def test_on_another_env_new_episodes_must_meet_the_target():
    def paying(level):
        return lambda: gym.wrappers.TransformReward(Clock(), lambda reward: level)

    run_dir = train_inline(paying(1), target_return=5, steps=10**6).run_dir
    assert resume(run_dir, env=paying(1)).steps == (steps := checkpoint(run_dir)["steps"])
    assert resume(run_dir, env=paying(0), target_return=5, steps=steps + 800).stop_reason == "steps"


def test_a_target_is_judged_once_every_env_has_finished_an_episode():
    class Quick(Clock):
        """Short episodes are the good ones, and only env 0 has them."""

        def __init__(self, index):
            super().__init__(200 if index else 1)

        def reward(self, action):
            return -1

    assert train_inline(Quick, target_return=-2, steps=1200).stop_reason == "steps"
