"""The remedy that a refusal gives works when it is followed word for word."""

import shutil
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from fakes import Clock, Dial, Spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Text
from gymnasium.wrappers import AtariPreprocessing, FilterObservation, TimeLimit, TransformAction, TransformObservation
from own_code import Net
from support import ROOT, train_inline

import a3c
from a3c.cli import main


def chatty():
    return Spaces(Dict(words=Text(3), number=Discrete(2)))


def talking():
    return Spaces(actions=Text(3))


def locked():
    (env := Clock()).guard = threading.Lock()
    return env


def undeclared(mode=None):
    (env := gym.vector.SyncVectorEnv([Clock] * 2)).metadata = {"autoreset_mode": mode}
    vars(env).pop("autoreset_mode")
    env.step = gym.vector.SyncVectorEnv.step.__get__(gym.vector.SyncVectorEnv([Clock] * 2))
    env.reset = env.step.__self__.reset
    return env


def unequal(padded=False):
    import supersuit
    from mpe2 import simple_speaker_listener_v4

    env = simple_speaker_listener_v4.parallel_env()
    return supersuit.pad_action_space_v0(supersuit.pad_observations_v0(env)) if padded else env


ONE = Clock()
REMEDIES = {
    "FilterObservation": ({"env": chatty}, {"env": lambda: FilterObservation(chatty(), ["number"])}),
    "TransformObservation": (
        {"env": chatty},
        {"env": lambda: TransformObservation(chatty(), lambda seen: len(seen["words"]), Discrete(4))},
    ),
    "TransformAction": ({"env": talking}, {"env": lambda: TransformAction(talking(), "ab".__getitem__, Discrete(2))}),
    "AtariPreprocessing": (
        {"env": "ALE/Pong-v5", "env_kwargs": {"frameskip": 2}},
        {"env": lambda: AtariPreprocessing(gym.make("ALE/Pong-v5", frameskip=1), frame_skip=2), "envs_per_worker": 1},
    ),
    "Pass a function that builds it": ({"env": locked()}, {"env": locked}),
    "Build a new one inside the factory": ({"env": lambda: ONE}, {"env": lambda: Clock()}),
    "Pass its id, class or factory": (
        {"env": Clock(), "env_kwargs": {"length": 2}},
        {"env": Clock, "env_kwargs": {"length": 2}},
    ),
    "Give it in env_kwargs": ({"env": lambda size: Clock()}, {"env": lambda size: Clock(), "env_kwargs": {"size": 1}}),
    r"Set its metadata\['autoreset_mode'\]": (
        {"env": undeclared},
        {"env": lambda: undeclared(gym.vector.AutoresetMode.NEXT_STEP)},
    ),
    "give the factory an argument num_envs": (
        {"env": lambda: gym.vector.SyncVectorEnv([Clock] * 2), "envs_per_worker": 3},
        {"env": lambda num_envs: gym.vector.SyncVectorEnv([Clock] * num_envs), "envs_per_worker": 3},
    ),
    "pad_observations_v0 and pad_action_space_v0": ({"env": unequal}, {"env": lambda: unequal(padded=True)}),
    "Use core='lstm' or None": (
        {"env": lambda: Spaces(Box(0, 255, (8, 8, 1), np.uint8)), "core": "traces"},
        {"env": lambda: Spaces(Box(0, 255, (8, 8, 1), np.uint8)), "core": "lstm"},
    ),
    "use the algorithm 'ppo'": ({"env": Clock, "epochs": 1}, {"env": Clock, "algorithm": "ppo", "epochs": 1}),
    "give it another key": (
        {"env": lambda: Spaces(Dict(action_mask=Box(0, 1, (3,))))},
        {"env": lambda: Spaces(Dict(flags=Box(0, 1, (3,))))},
    ),
}


@pytest.mark.parametrize("remedy", REMEDIES)
def test_following_the_remedy_trains(remedy):
    refused, mended = REMEDIES[remedy]
    with pytest.raises(a3c.ConfigError, match=remedy):
        train_inline(**refused, steps=24)
    assert train_inline(**mended, steps=24, max_restarts=0).steps >= 24


def test_a_time_limit_gives_an_endless_env_its_returns():
    assert "gymnasium.wrappers.TimeLimit" in train_inline(lambda: Clock(10**9), steps=80).notes[0]
    assert train_inline(lambda: TimeLimit(Clock(10**9), 5), steps=80).episodes == 16


def linear():
    return torch.nn.Linear(2, 4)


def unbounded():
    return Spaces(actions=Box(-np.inf, np.inf, (1,)))


# The refused settings, and each change that the remedy offers.
CHANGES = {
    "Use a3c or ppo, or drop worker=": (
        {"algorithm": "sac", "worker": a3c.A3CWorker},
        [{"algorithm": "a3c"}, {"worker": None}],
    ),
    "Declare them, or use ppo or a3c": ({"env": unbounded, "algorithm": "td3"}, [{"env": Dial}, {"algorithm": "ppo"}]),
    "name the algorithm that it belongs to": ({"worker": a3c.PPOWorker}, [{"algorithm": "ppo"}]),
    "Use ppo or a3c.$": (
        {"env": lambda: Spaces(actions=MultiDiscrete([9] * 9)), "algorithm": "sac"},
        [{"algorithm": "ppo"}],
    ),
    "Use sac or ppo": ({"env": Clock, "algorithm": "td3"}, [{"algorithm": "sac"}, {"algorithm": "ppo"}]),
    "Use ppo or a3c, or core=None": ({"algorithm": "sac", "core": "gru"}, [{"algorithm": "ppo"}, {"core": None}]),
    "Drop separate_critic, or use ppo": (
        {"algorithm": "sac", "separate_critic": False},
        [{"separate_critic": None}, {"algorithm": "ppo"}],
    ),
    "Give it an encoder, or use ppo": (
        {"algorithm": "sac", "module": Net},
        [{"module": None, "encoder": linear}, {"algorithm": "ppo"}],
    ),
    "Pass its class, or a function": ({"encoder": linear()}, [{"encoder": linear}]),
    "your module replaces. Drop it": ({"module": Net, "layers": 3}, [{"layers": None}]),
    "Add backend='ray', or drop it": ({"max_lag": 3}, [{"max_lag": None}]),
    "Drop one of them": ({"eval_env": Dial}, [{"eval_env": None}, {"eval_every": "auto"}]),
    "env_threads is for single envs. Drop it": (
        {"env": lambda: gym.vector.SyncVectorEnv([Dial]), "env_threads": True},
        [{"env_threads": False}],
    ),
    "under another key": ({"info_keys": ["length"]}, [{"info_keys": ["size"]}]),
    "if only Discrete": ({"env": lambda: Spaces(Dict())}, [{"env": lambda: Spaces(Discrete(1))}]),
    "as a MultiDiscrete, or make it a Box": (
        {"env": lambda: Spaces(Discrete(10**8))},
        [{"env": lambda: Spaces(MultiDiscrete([100] * 4))}, {"env": lambda: Spaces(Box(0, 10**8, (), np.int64))}],
    ),
    "as in .*fakes.py:make_env": ({"env": f"{ROOT}/tests/fakes.py"}, [{"env": f"{ROOT}/tests/fakes.py:Dial"}]),
    "Remove that wrapper": ({"env": lambda: gym.wrappers.NormalizeReward(Dial())}, [{"env": Dial}]),
}


@pytest.mark.parametrize("remedy", CHANGES)
def test_each_change_that_a_remedy_offers_trains(remedy):
    refused, changes = CHANGES[remedy]
    with pytest.raises(a3c.ConfigError, match=remedy):
        train_inline(**{"env": Dial, "steps": 8} | refused)
    for change in changes:
        assert train_inline(**{"env": Dial, "steps": 8, "max_restarts": 0} | refused | change).steps >= 8


def test_the_remedies_for_a_stored_run_work():
    run = train_inline(Dial, encoder=linear, eval_env=Dial, eval_every="auto", steps=8, keep_checkpoints=1).run_dir
    settings = {"quiet": True}
    for remedy, change in (
        ("Pass it again, as encoder=", {"encoder": linear}),
        ("Pass it again: env=", {"env": Dial}),
        ("Pass it again, or eval_every=None", {"eval_every": None}),
    ):
        with pytest.raises(a3c.ConfigError, match=remedy):
            a3c.resume(run, **settings)
        settings |= change
    (latest := run / "checkpoints/latest.pt").unlink()
    with pytest.raises(a3c.ConfigError, match=r"copy a step-\*\.pt checkpoint to that name"):
        a3c.resume(run, **settings)
    shutil.copy(next(run.glob("checkpoints/step-*.pt")), latest)
    assert a3c.resume(run, steps=16, **settings).steps == 16
    for change in ({"plain": True}, {"seed": 5}):
        with pytest.raises(a3c.ConfigError, match="train a new run with init_from"):
            a3c.resume(run, **settings, **change)
        assert train_inline(Dial, encoder=linear, init_from=run, steps=8, **change).steps == 8

    run = train_inline("Pendulum-v1", "sac", steps=8).run_dir
    (replay := run / "checkpoints/replay.npz").write_text("damaged")
    with pytest.raises(a3c.ConfigError, match="Move it away"):
        a3c.resume(run, steps=16)
    replay.rename("away")
    assert a3c.resume(run, steps=16, quiet=True).steps == 16


def test_the_remedies_of_the_commands_work(capsys):
    Path("game.py").write_text("from fakes import Dial")
    train_inline("game.py:Dial", steps=8, run_dir="run")
    for refused, remedy, mended in (
        ("eval run", "--env path/to/file.py:factory", "eval run --env game.py:Dial"),
        ("train --config run", "a3c train file.py:factory --config", "train game.py:Dial --config run"),
        ("train game.py:Dial --run-dir run", "`a3c resume", "resume run --env game.py:Dial --steps 16"),
        ("train CartPole-v1 --total-timesteps 8", "--steps", "train CartPole-v1 --steps 8 --config run"),
        ("plot run -o x.jpg", ".png or", "plot run -o x.png --diagnostics"),
    ):
        assert main(refused.split()) == 2 and remedy in capsys.readouterr().err
        assert main(mended.split()) == 0
