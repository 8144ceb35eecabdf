import functools

import gymnasium as gym
import pytest
from fakes import Spaces
from support import read_json, train_inline

import a3c
from a3c.backends import backend_of
from a3c.cli import main
from a3c.config.defaults import _PRESETS, resolve
from a3c.config.run import Run


def test_a_limit_drops_the_presets_target_and_a_target_keeps_its_limit():
    limited = read_json(train_inline("CartPole-v1", episodes=1).run_dir, "config")["run"]
    aimed = read_json(train_inline("CartPole-v1", target_return=1).run_dir, "config")["run"]
    assert (limited["steps"], limited["target_return"], aimed["steps"]) == (None, None, 500_000)


@pytest.mark.parametrize(
    ("game", "backend", "workers", "expected"),
    [
        ("pong", "local", 2, (0.5, 4e-3, 8, 32, True)),
        ("pong", "local", 3, (0, 3.27e-3, 8, 32, True)),
        ("pong", "local", 8, (0, 2e-3, 4, 32, True)),
        ("pong", "local", 18, (0, 1.33e-3, 4, 32, True)),
        ("pong", "ray", 8, (0, 2e-3, 4, 32, False)),
        ("", "local", 8, (0, 5e-3, 4, 16, True)),
        ("", "local", 36, (0, 2.5e-3, 4, 16, True)),
        ("", "ray", 8, (0, 2.5e-3, 4, 16, True)),
    ],
)
def test_defaults_follow_the_number_of_workers_but_leave_what_is_set(game, backend, workers, expected):
    atari = bool(game)
    run, config = resolve(
        Run(), a3c.A3C(), game, atari, atari, workers, backend_of(Run(backend=backend)).traits.fresh_pulls
    )
    rollout = run.envs_per_worker, config.rollout_length
    assert (config.adam_beta1, config.learning_rate, *rollout, config.pull_before_learning) == expected
    assert run.workers == workers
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


@pytest.mark.parametrize("preset", _PRESETS)
@pytest.mark.parametrize("kind", [a3c.A3C, a3c.PPO])
@pytest.mark.parametrize("workers", [2, 8])
def test_a_preset_gives_a3c_and_ppo_only_stop_rules(preset, kind, workers):
    atari = "pong" in preset
    named, unknown = (resolve(Run(steps=9, seed=1), kind(), name, atari, atari, workers) for name in (preset, ""))
    assert named == unknown


@pytest.mark.parametrize(
    ("workers", "given", "expected"),
    [
        (3, {}, (8, 64, 2, 2.45e-3)),
        (4, {}, (4, 64, 1, 2.12e-3)),
        (8, {}, (4, 32, 1, 1.5e-3)),
        (4, {"envs_per_worker": 8}, (8, 64, 2, 2.12e-3)),
        (4, {"env_threads": True}, (8, 64, 2, 2.12e-3)),
    ],
)
def test_more_workers_take_smaller_rollouts_at_a_lower_rate(workers, given, expected):
    run, config = resolve(Run(**given), a3c.PPO(), "", False, False, workers)
    assert (run.envs_per_worker, config.rollout_length, config.minibatches, config.learning_rate) == expected


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("total_timesteps", "steps"),
        ("lr", "learning_rate"),
        ("n_steps", "rollout_length"),
        ("ent_coef", "entropy_coefficient"),
        ("n_envs", "envs_per_worker"),
    ],
)
def test_stable_baselines_names_are_answered_with_ours(theirs, ours, capsys):
    for mistake in (functools.partial(a3c.train, "CartPole-v1"), a3c.PPO):
        with pytest.raises(a3c.ConfigError, match=f"called '{ours}'"):
            mistake(**{theirs: 1})
    assert (
        main(["train", "CartPole-v1", f"--{theirs}", "1"]) == 2
        and f"--{ours.replace('_', '-')}" in capsys.readouterr().err
    )


def test_a_long_rollout_of_the_users_keeps_its_minibatches():
    assert resolve(Run(), a3c.PPO(rollout_length=512), "", False, False, 8)[1].minibatches == 2


def pictures(side):
    return Spaces(gym.spaces.Box(0, 1, (side, side, 2)), gym.spaces.Discrete(2))


@pytest.mark.parametrize(
    ("algorithm", "side", "towers", "second_layer"),
    [("ppo", 10, 2, [8, 1, 1, 0, 0]), ("ppo", 24, 1, [32, 3, 2, 0, 0]), ("a3c", 10, 1, [8, 1, 1, 0, 0])],
)
def test_grids_get_narrow_towers(algorithm, side, towers, second_layer):
    model = read_json(train_inline(lambda: pictures(side), algorithm, steps=1).run_dir, "config")["model"]
    assert (1 + model["network"]["separate_critic"], model["convolutions"][0][1]) == (towers, second_layer)


def test_init_from_keeps_the_donors_convolutions(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("a3c.networks.spec.plan_convolutions", lambda *_: [[5, 3, 1, 1, 1]])
        donor = train_inline(lambda: pictures(10), "ppo", steps=1).run_dir
    heir = train_inline(lambda: pictures(10), "ppo", steps=1, init_from=donor).run_dir
    assert read_json(heir, "config")["model"]["convolutions"] == [[[5, 3, 1, 1, 1]]]
