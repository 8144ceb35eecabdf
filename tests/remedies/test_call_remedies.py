"""What an error says about a setting, or another argument, works when it is followed."""

import importlib.util
import types
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from fakes import Clock, Dial, Levels, Sleepy
from support import QUICK, follow, train_inline, train_spawned, trains

import a3c
from a3c.config import machine
from envs.masked_choice import MaskedChoice

LOGGER = types.SimpleNamespace(log=lambda table, row: None, close=lambda: None)
SETTINGS = {
    "Did you mean 'ppo'": ({"algorithm": "pppo"}, {"algorithm": "ppo"}),
    "Did you mean 'gamma'": ({"gama": 0.9}, {"gamma": 0.9}),
    "Here that is called 'learning_rate'": ({"lr": 0.1}, {"learning_rate": 0.1}),
    "must be a finite number or None": ({"gamma": "high"}, {"gamma": 0.9}, {"gamma": None}),
    "must be at most 1": ({"gamma": 2}, {"gamma": 1}),
    "must be 'cpu', 'cuda' or 'cuda:N'": ({"device": "gpu"}, {"device": "cpu"}),
    "Use device='cpu'": ({"device": "cuda:99"}, {"device": "cpu"}),
    "Did you mean 'workers'": ({"worker": 2}, {"workers": 2}),
    r"Give objects that have log\(table, row\) and close\(\)": ({"loggers": [print]}, {"loggers": [LOGGER]}),
    "Add workers instead": ({"env_threads": True, "envs_per_worker": 5000}, {"env_threads": True, "workers": 2}),
    "Shorten it": ({"run_dir": "x" * 300}, {"run_dir": "x"}),
    "run_dir .* is a file. Give a folder": ({"run_dir": __file__}, {"run_dir": "folder"}),
    "Choose a writable place": ({"run_dir": f"{__file__}/run"}, {"run_dir": "folder"}),
}


@pytest.mark.parametrize("remedy", SETTINGS)
def test_the_mended_settings_train(remedy):
    follow(remedy, trains, *SETTINGS[remedy])


@pytest.mark.parametrize(
    ("remedy", "limit", "wrong", "mended"),
    [
        ("or use a smaller network", ("free_shared_memory", 10**6), {"hidden_size": 512}, {"hidden_size": 8}),
        (r"\(ulimit -f\), or use a smaller network", ("largest_file", 10**6), {"hidden_size": 512}, {"hidden_size": 8}),
        ("shorter rollouts", ("free_memory", 10**8), {"rollout_length": 10**6}, {"rollout_length": 8}),
    ],
)
def test_a_smaller_run_fits(remedy, limit, wrong, mended, monkeypatch):
    monkeypatch.setattr(machine, limit[0], lambda: limit[1])
    follow(remedy, trains, wrong, mended)


@pytest.mark.slow
def test_fewer_workers_fit_the_descriptors(monkeypatch):
    monkeypatch.setattr(machine, "free_descriptors", lambda: 36)
    follow("or use fewer workers", lambda workers: train_spawned(Clock, steps=8, workers=workers), 4, 1)


def test_a_feature_works_once_its_extra_is_installed(monkeypatch):
    find = importlib.util.find_spec

    def attempt(installed):
        monkeypatch.setattr(importlib.util, "find_spec", find if installed else lambda name: None)
        a3c.Trainer(Clock, tensorboard=True)

    follow(r'pip install -e ".\[tensorboard\]"', attempt, False, True)


def test_a_policy_acts_on_what_it_asks_for():
    policy, seen = train_inline(Clock, steps=8, previous_reward=True).policy, np.zeros((2, 2), np.float32)
    state, states = policy.act(seen[0])[1], policy.act_batch(seen)[1]
    follow("None or what `act` returned", lambda given: policy.act(seen[0], given, reward=1), 0, None, state)
    follow("Pass None to start afresh", lambda given: policy.act(seen[0], given, reward=1), states, None)
    follow("pass reward=", lambda reward: policy.act(seen[0], state, reward=reward), None, 1)
    follow("a flag for each of the 2 rows", lambda first: policy.act_batch(seen, first=first), True, [True, False])
    follow("Return finite numbers", policy.act, [np.nan, 0], [0, 0])

    policy, (observation, info) = train_inline(MaskedChoice, steps=8).policy, MaskedChoice().reset(seed=0)
    follow(r"mask=info\['action_mask'\]", lambda mask: policy.act(observation, mask=mask), None, info["action_mask"])


def test_evaluation_takes_what_it_asks_for():
    result = train_inline(Clock, steps=8)
    follow("Pass result.policy", lambda policy: a3c.evaluate(policy, episodes=1), result, result.policy)
    follow("Use the env that it was trained on", lambda env: a3c.evaluate(result.policy, env, 1), Dial, Clock)
    follow(r"evaluate\(function, env\)", lambda env: a3c.evaluate(lambda seen: 0, env, 1), None, Clock)
    follow(
        "take an argument `mask` and follow it",
        lambda function: a3c.evaluate(function, MaskedChoice),
        lambda seen: 0,
        lambda seen, mask: np.argmax(mask),
    )
    evaluating = {"eval_every": "auto", "eval_episodes": 1}
    follow("the training env's spaces", lambda env: trains({"eval_env": env, **evaluating}), Clock, Dial)


def test_a_video_needs_a_picture_and_no_display(monkeypatch):
    class Drawn(Clock):
        def render(self):
            return np.zeros((8, 8, 3), np.uint8)

    policy = train_inline(Clock, steps=8).policy
    follow(r"return a \[height, width, 3\] array", lambda env: a3c.play(policy, env, video="a.gif"), Clock, Drawn)

    class Lacking(Clock):
        def render(self):
            raise gym.error.DependencyNotInstalled("pip install brushes")

    follow("pip install brushes", lambda env: a3c.play(policy, env, video="b.gif"), Lacking, Drawn)
    monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
    monkeypatch.setattr("pygame.display.get_driver", lambda: "offscreen")
    follow("Write a video instead, such as game.gif", lambda to: a3c.play(policy, Drawn, video=to), None, "game.gif")
    assert Path("game.gif").stat().st_size


def test_a_trainer_takes_the_calls_that_it_asks_for():
    trainer = a3c.Trainer(Levels, backend="inline", steps=10**9, **QUICK)
    follow(r"Call start\(\)", lambda ready: ready(trainer).progress(), lambda same: same, a3c.Trainer.start)
    with trainer:
        for remedy, wrong, mended in (
            ("other than reset, step and close", ["reset"], ["level_up"]),
            ("Did you mean 'level_up'", ["levelup"], ["level_up"]),
            ("Use numbers, text, None, arrays", ["set_level", torch.ones(2)], ["set_level", np.ones(2)]),
        ):
            follow(remedy, lambda call: trainer.call_envs(*call), wrong, mended)
        follow("Pass a file's path", lambda name: trainer.call_envs("reward", name), "x" * 10**5, "levels.txt")
        follow(
            "Stop it before you resume it",
            lambda prepare: (prepare(), a3c.resume(trainer.run_dir, env=Levels, steps=1)),
            trainer.progress,
            lambda: (trainer.stop(), trainer.wait()),
        )


@pytest.mark.slow
def test_a_slow_start_is_given_more_time(monkeypatch):
    monkeypatch.setattr("a3c.config.run.Run.start_timeout", property(lambda run: run.env_timeout))
    follow("raise env_timeout", lambda seconds: train_spawned(Sleepy, steps=8, env_timeout=seconds), 0.01, 100)
