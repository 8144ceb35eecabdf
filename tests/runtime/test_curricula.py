"""`call_envs`, and a resume with other settings."""

import threading

import gymnasium as gym
import numpy as np
import pytest
from fakes import Clock, Dial, Levels, wrapped_levels
from support import QUICK, children_of, column, contents, read_json, rows, train_inline, wait_until

import a3c
from a3c.cli import main


def settles_at(trainer, value):
    seen = trainer.progress().episodes
    wait_until(lambda: trainer.progress().episodes > seen + 200 and set(trainer.progress().recent_returns) == {value})


@pytest.mark.slow
def test_calls_reach_every_env_and_come_again_after_a_restart_and_a_resume():
    with a3c.Trainer(wrapped_levels, **QUICK | {"workers": 2}) as trainer:
        trainer.call_envs("set_level", np.array([1, 1]), times=np.int64(2))
        trainer.call_envs("level_up")
        settles_at(trainer, 10)
        with pytest.raises(a3c.ConfigError, match=r"no method 'set_levle'.*Did you mean 'set_level'"):
            trainer.call_envs("set_levle", 1)
        with pytest.raises(a3c.ConfigError, match="raised TypeError"):
            trainer.call_envs("level_up", 1)
        for child in children_of():
            child.kill()
        wait_until(lambda: trainer.progress().restarts == 2)
        trainer.call_envs("level_up")
        settles_at(trainer, 12)
    with pytest.raises(a3c.ConfigError, match="has ended"):
        trainer.call_envs("level_up")
    before = len(rows(trainer.run_dir))
    a3c.resume(trainer.run_dir, env=wrapped_levels, steps=trainer.wait().steps + 200, backend="inline", quiet=True)
    assert set(column(trainer.run_dir, "return")[before:]) == {12}
    with pytest.raises(a3c.ConfigError, match="no method 'set_level'"):
        a3c.resume(trainer.run_dir, env=Dial, steps=10**9, backend="inline", quiet=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (wrapped_levels, {"env_threads": True}),
        (lambda: gym.wrappers.vector.RecordEpisodeStatistics(gym.vector.SyncVectorEnv([wrapped_levels] * 3)), {}),
        (lambda: gym.vector.AsyncVectorEnv([wrapped_levels] * 2), {}),
    ],
    ids=["threads", "vector", "async vector"],
)
def test_a_callback_calls_the_envs(env, settings):
    def curriculum(progress):
        progress.call_envs("set_level", 3)

    result = a3c.train(env, callbacks=[curriculum], target_return=6, seconds=60, **QUICK | settings)
    assert (result.stop_reason, result.restarts) == ("target", 0)


def test_a_call_that_cannot_be_kept_is_refused():
    with a3c.Trainer(Levels, backend="inline", **QUICK) as trainer:
        for call, message in [
            (("set_level", threading.Lock()), "cannot hold"),
            (("set_level", [0.5] * 20_000), "bytes of arguments"),
            (("reset",), "other than reset"),
            ((len,), "the name of a method"),
        ]:
            with pytest.raises(a3c.ConfigError, match=message):
                trainer.call_envs(*call)
    assert trainer.wait().stop_reason == "stopped"


def test_a_resume_takes_new_settings_and_records_them():
    run_dir = train_inline(Clock, a3c.PPO(learning_rate_floor=1), steps=1024).run_dir
    a3c.resume(run_dir, env=Clock, steps=2048, learning_rate=1e-4, quiet=True)
    assert column(run_dir, "learning_rate", "metrics")[-1] == pytest.approx(1e-4)
    updates = a3c.resume(run_dir, env=Clock, steps=3072, quiet=True).updates
    assert column(run_dir, "learning_rate", "metrics")[-1] == pytest.approx(1e-4)
    assert a3c.resume(run_dir, env=Clock, steps=4096, epochs=1, quiet=True).updates == updates + 4
    config = read_json(run_dir, "config")
    assert [tuple(change.values()) for change in config["changes"]] == [
        (1024, "learning_rate", 3e-3, 1e-4),
        (1024, "critic_learning_rate", 3e-3, 1e-4),
        (3072, "epochs", 4, 1),
    ]


def test_the_command_resumes_with_a_new_rate():
    run_dir = train_inline("CartPole-v1", steps=256).run_dir
    assert main(["resume", str(run_dir), "--steps", "512", "--learning-rate", "1e-4", "--quiet"]) == 0
    assert read_json(run_dir, "config")["model"]["algorithm"]["learning_rate"] == 1e-4


def test_a_setting_that_would_change_a_shape_leaves_the_run_unharmed():
    before = contents(run_dir := train_inline(Clock, steps=256, network=a3c.Network(separate_critic=False)).run_dir)
    for change, message in [
        ({"hidden_size": 8}, "hidden_size would change the shape"),
        ({"critic_learning_rate": 0.1}, "would change the shape"),
        ({"learning_rate": -1}, "at least 0"),
        ({"epochs": 2}, "with a3c, has no setting 'epochs'"),
    ]:
        with pytest.raises(a3c.ConfigError, match=message):
            a3c.resume(run_dir, env=Clock, steps=512, **change)
    assert contents(run_dir) == before
