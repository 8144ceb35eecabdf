import json
import re
from pathlib import Path

import numpy as np
import pytest
from fakes import Clock
from support import QUICK, ROOT, checkpoint, column, read_json, rows, run_python, train_inline, wait_until

import a3c
from a3c.cli import main
from a3c.config.defaults import resolve
from a3c.config.run import Run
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
def test_c9_small_budgets_and_odd_settings_end_cleanly(settings, reason):
    result = train_inline(Clock, **settings)
    assert result.stop_reason == read_json(result.run_dir, "summary")["stop_reason"] == reason
    assert any("gamma" in note for note in result.notes) == ("algorithm" in settings)
    assert reason != "target" or result.episodes >= 20


def test_a_limit_drops_the_presets_target_and_a_target_keeps_its_limit():
    limited = read_json(train_inline("CartPole-v1", episodes=1).run_dir, "config")["run"]
    aimed = read_json(train_inline("CartPole-v1", target_return=1).run_dir, "config")["run"]
    assert (limited["steps"], limited["target_return"], aimed["steps"]) == (None, None, 500_000)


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


def test_c10_the_caller_is_left_as_it_was():
    assert run_python("-c", CALLER) == "[]\n[]\n"


def test_a_trainer_does_not_block_and_its_snapshots_are_frozen():
    with pytest.raises(a3c.ConfigError, match="start"):
        a3c.Trainer(Clock).progress()
    with a3c.Trainer(Clock, **QUICK, seconds=200) as trainer:
        early = trainer.snapshot()
        value = early.value([0, 1])
        wait_until(lambda: trainer.progress().updates > 20)
        assert early.value([0, 1]) == value != trainer.snapshot().value([0, 1])
        assert re.search(
            r"[\d,]+ steps \| [\d,]+/s \| return \S+ \| at most \S+ left", progress_line(trainer.progress())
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
    assert config["format"] == checkpoint(folder, "best")["a3c_checkpoint_format"] == 1
    assert None not in config["model"]["algorithm"].values()
    assert (folder / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_acting_leaves_its_state_as_it_was():
    policy = train_inline(Clock, steps=200, network=a3c.Network(previous_observation=True, previous_action=True)).policy
    state = policy.act([1, 0])[1]
    value = policy.value([0, 1], state)
    policy.act([5, 5], state)
    assert policy.value([0, 1], state) == value != policy.value([0, 1])
    with pytest.raises(a3c.Error, match="shape"):
        policy.act([[0, 1]])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: a3c.train("CartPole-v1", worker=2), "Did you mean 'workers'"),
        (lambda: a3c.train("CartPole-v1", gamma=0.9), r"a3c.A3C\(gamma="),
        (lambda: a3c.train("Cartpole-v1"), "Did you mean 'CartPole-v1'"),
        (lambda: a3c.train("LunarLander-v2"), "Did you mean 'LunarLander-v3'"),
        (lambda: a3c.train("Pong-v5"), "Did you mean '(ALE/Pong-v5|Pong-v4)'"),
        (lambda: a3c.train("CartPole-v1", "a2c"), "Did you mean 'a3c'"),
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


def test_help_and_mistakes_need_no_torch():
    code = (
        "import sys, contextlib, a3c.cli\n"
        "with contextlib.suppress(SystemExit): a3c.cli.main(['train', '--help'])\n"
        "assert a3c.cli.main(['train', 'CartPol-v1']) == 2\n"
        "assert 'torch' not in sys.modules"
    )
    assert "--target-return" in run_python("-c", code)


def test_the_commands_train_evaluate_and_plot(capsys):
    flags = "--backend inline --steps 1e3 --gamma 0.9 --core gru --previous-action true --eval-every None --run-dir 007"
    assert main(["train", "CartPole-v1", *flags.split()]) == 0
    assert "curve.png" in (closing := capsys.readouterr().out) and "latest.pt" in closing and "Time: env" in closing
    model = read_json("007", "config")["model"]
    assert (model["algorithm"]["gamma"], model["network"]["core"], model["network"]["previous_action"]) == (
        0.9,
        "gru",
        True,
    )
    assert main(["eval", "007", "--episodes", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["returns"] == a3c.evaluate("007", episodes=2).returns
    assert main(["plot", "007", "-o", "out/curve.svg", "--window", "5"]) == 0
    assert b"<svg" in Path("out/curve.svg").read_bytes()
    for mistake in (["trian"], ["train", "CartPole-v1", "--steps", "many"], ["eval", "nowhere"]):
        assert main(mistake) == 2
        assert capsys.readouterr().err.count("\n") == 1


def test_run_pong_takes_trains_flags_and_keeps_its_target():
    output = run_python(
        ROOT / "run_pong.py", "--steps", 256, "--envs-per-worker", 2, "--eval-episodes", 1, "--run-dir", "pong"
    )
    assert "best.pt" in output
    config = read_json("pong", "config")
    assert (config["run"]["target_return"], config["model"]["network"]["core"]) == (18, "lstm")
    assert column("pong", "mean_return", "evaluations")[0] < -15


@pytest.mark.parametrize(
    ("game", "backend", "workers", "expected"),
    [
        ("pong", "local", 2, (0.5, 4.5e-3, 12, False)),
        ("pong", "local", 4, (0, 3e-3, 4, True)),
        ("pong", "local", 8, (0, 2.27e-3, 4, True)),
        ("pong", "local", 12, (0, 1.5e-3, 4, True)),
        ("pong", "ray", 5, (0, 1.5e-3, 4, False)),
        ("breakout", "local", 4, (0.875, 1.5e-3, 16, False)),
        ("breakout", "local", 8, (0.75, 1.5e-3, 8, False)),
        ("breakout", "local", 16, (0, 1.5e-3, 4, True)),
        ("breakout", "ray", 41, (0, 7.5e-4, 4, False)),
        ("", "local", 8, (0.75, 1e-3, 8, False)),
        ("", "local", 41, (0, 5e-4, 8, False)),
    ],
)
def test_defaults_follow_the_number_of_workers_but_leave_what_is_set(game, backend, workers, expected):
    atari = bool(game)
    run, config = resolve(Run(backend=backend), a3c.A3C(), game, images=atari, atari=atari, cores=workers)
    assert (config.adam_beta1, config.learning_rate, run.envs_per_worker, config.pull_before_learning) == expected
    assert run.workers == workers and config.rollout_length * run.envs_per_worker == (384 if workers == 2 else 128)
    assert resolve(Run(), a3c.A3C(adam_beta1=0.6), "", atari, atari, workers)[1].adam_beta1 == 0.6


@pytest.mark.parametrize(
    ("given", "least"),
    [
        ({}, 18),
        ({"steps": 1000, "target_return": 18}, 18),
        ({"steps": 1000}, None),
        ({"target_return": 0}, None),
        ({"eval_every": None}, None),
        ({"target_return": 0, "least_evaluation": -5}, -5),
    ],
)
def test_pongs_least_evaluation_goes_only_with_its_own_target(given, least):
    assert resolve(Run(**given), a3c.A3C(), "pong", images=True, atari=True, cores=2)[0].least_evaluation == least
