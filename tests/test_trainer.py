import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from fakes import Clock
from support import QUICK, checkpoint, column, read_json, rows, run_python, train_inline, wait_until

import a3c
from a3c.loggers.terminal import progress_line


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"steps": 3}, "steps"),
        ({"episodes": 1}, "episodes"),
        ({"seconds": 0.01}, "seconds"),
        ({"target_return": -5}, "target"),
        ({"steps": 100, "algorithm": a3c.A3C(gamma=0)}, "steps"),
    ],
)
def test_small_budgets_and_odd_settings_end_cleanly(settings, reason):
    result = train_inline(Clock, **settings)
    assert result.stop_reason == read_json(result.run_dir, "summary")["stop_reason"] == reason
    assert any("gamma" in note for note in result.notes) == ("algorithm" in settings)
    assert reason != "target" or result.episodes >= 20


CALLER = """
import multiprocessing, os, random, signal, sys, numpy, torch, a3c
torch.set_num_threads(2)
(torch.rand(1500, 1500) @ torch.rand(1500, 1500)).sum()
signal.signal(signal.SIGTERM, print)
def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    randoms = random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    own = dict(os.environ), sys.modules["__main__"], torch.tensor(1e-30).mul(1e-10).item()
    return multiprocessing.get_start_method(allow_none=True), torch.get_num_threads(), handlers, randoms, own
import cv2, ale_py  # these set variables of their own
before = state()
for backend in ("local", "inline"):
    a3c.evaluate(a3c.train("CartPole-v1", steps=500, workers=1, backend=backend, quiet=True).policy)
    print([pair for pair in zip(state(), before) if pair[0] != pair[1]])
"""


@pytest.mark.slow
def test_the_caller_is_left_as_it_was():
    assert run_python("-c", CALLER) == "[]\n[]\n"


@pytest.mark.slow
def test_a_trainer_does_not_block_and_its_snapshots_are_frozen():
    with pytest.raises(a3c.ConfigError, match="start"):
        a3c.Trainer(Clock).progress()
    with a3c.Trainer(Clock, **QUICK, seconds=200) as trainer:
        early = trainer.snapshot()
        value = early.value([0, 1])
        wait_until(lambda: trainer.progress().updates > 20)
        assert early.value([0, 1]) == value != trainer.snapshot().value([0, 1])
        assert re.search(
            r"[\d,]+ steps \| [\d,]+/s \| return \S+ \| at most \S+ left", progress_line(trainer.progress(), 0)
        )
        trainer.stop()
        assert trainer.wait().stop_reason == "stopped"


def test_the_run_folder_holds_what_the_manual_says():
    result = train_inline("CartPole-v1", steps=1000, eval_every="auto")
    folder = result.run_dir
    assert folder.parent == Path("runs").absolute()
    assert list(rows(folder)[0]) == ["step", "seconds", "worker", "return", "length"]
    assert list(rows(folder, "evaluations")[0]) == ["step", "seconds", "mean_return", "episodes", "capped"]
    shares = [column(folder, f"{name}_share", "metrics")[-1] for name in ("env", "acting", "learning", "waiting")]
    assert sum(shares) == pytest.approx(1, abs=0.001)
    summary = read_json(folder, "summary")
    for name in ("steps", "updates", "episodes", "seconds", "stop_reason", "mean_return", "restarts"):
        assert summary[name] == getattr(result, name)
    assert result.mean_return == pytest.approx(np.mean(column(folder, "return")[-20:]))
    config = read_json(folder, "config")
    assert config["format"] == checkpoint(folder, "best")["a3c_checkpoint_format"] == 2
    assert None not in config["model"]["algorithm"].values()
    assert (folder / "curve.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: a3c.train("CartPole-v1", worker=2), "Did you mean 'workers'"),
        (lambda: a3c.train("CartPole-v1", epochs=2), "use the algorithm 'ppo'"),
        (lambda: a3c.train("Cartpole-v1"), "Did you mean 'CartPole-v1'"),
        (lambda: a3c.train("LunarLander-v2"), "Did you mean 'LunarLander-v3'"),
        (lambda: a3c.train("Pong-v5"), "Did you mean '(ALE/Pong-v5|Pong-v4)'"),
        (lambda: a3c.train("CartPole-v1", "a2c"), "Choose from 'a3c', 'ppo'"),
        (lambda: a3c.train("CartPole-v1", workers=0), "workers must be at least 1"),
        (lambda: a3c.train("CartPole-v1", steps=1.5), "steps must be a whole number"),
        (lambda: a3c.train("CartPole-v1", seconds=float("nan")), "finite"),
        (lambda: a3c.train("CartPole-v1", device="gpu"), "'cuda'"),
        (lambda: a3c.train("CartPole-v1", info_keys=["Return"]), "already a column"),
        (lambda: a3c.train("PongNoFrameskip-v4", env_kwargs={"frameskip": 2}), "always 4 frames"),
        (lambda: a3c.A3C(gama=1), "Did you mean 'gamma'"),
        (lambda: a3c.A3C(gamma=1.5), "at most 1"),
        (lambda: a3c.Network(core="LSTM2"), "Did you mean 'lstm'"),
        (lambda: a3c.load("nowhere"), "no checkpoint"),
        (lambda: a3c.resume("."), "holds no run"),
    ],
)
def test_a_mistake_gets_one_clear_message(mistake, message, tmp_path):
    with pytest.raises(a3c.ConfigError, match=message):
        mistake()
    assert not list(tmp_path.iterdir())


def test_flat_settings_reach_the_algorithm_and_the_network_and_override_a_config():
    config, network = a3c.PPO(gamma=0.9, epochs=3), a3c.Network(layers=1)
    folder = train_inline("CartPole-v1", config, network=network, epochs=2, hidden_size=24, steps=1).run_dir
    algorithm, network = (read_json(folder, "config")["model"][part] for part in ("algorithm", "network"))
    assert (algorithm["gamma"], algorithm["epochs"], network["layers"], network["hidden_size"]) == (0.9, 2, 1, 24)


def test_no_network_is_the_default_one_and_a_batch_may_be_empty():
    policy = train_inline("Pendulum-v1", network=None, steps=8).policy
    assert policy.act_batch(np.zeros((0, 3)))[0].shape == (0, 1)


def test_advice_is_not_far_fetched():
    with pytest.raises(a3c.ConfigError, match=r"no setting 'banana'\. None is like it"):
        a3c.train("CartPole-v1", banana=1)
    (note,) = train_inline("PongNoFrameskip-v4", steps=8, envs_per_worker=1).notes
    assert "No episode" in note and "TimeLimit" not in note


def test_signatures_can_be_read_though_their_types_are_imported_late():
    for each in (a3c.plot, a3c.compare, a3c.Result, a3c.Result.policy.func, a3c.Trainer.snapshot):
        assert inspect.signature(each).parameters
