import pytest
from support import read_json, train_inline

import a3c
from a3c.backends import backend_of
from a3c.config.defaults import resolve
from a3c.config.run import Run


def test_a_limit_drops_the_presets_target_and_a_target_keeps_its_limit():
    limited = read_json(train_inline("CartPole-v1", episodes=1).run_dir, "config")["run"]
    aimed = read_json(train_inline("CartPole-v1", target_return=1).run_dir, "config")["run"]
    assert (limited["steps"], limited["target_return"], aimed["steps"]) == (None, None, 500_000)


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
    run, config = resolve(
        Run(), a3c.A3C(), game, atari, atari, workers, backend_of(Run(backend=backend)).traits.fresh_pulls
    )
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
