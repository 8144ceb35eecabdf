"""A remedy that names a wrapper, a call or a setting works when it is followed word for word."""

import threading

import gymnasium as gym
import numpy as np
import pytest
from fakes import Clock, Spaces
from gymnasium.spaces import Box, Dict, Discrete, Text
from gymnasium.wrappers import AtariPreprocessing, FilterObservation, TimeLimit, TransformAction, TransformObservation
from support import train_inline

import a3c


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


def spread(kind):
    from mpe2 import simple_spread_v4

    return getattr(simple_spread_v4, kind)()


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
    "parallel_env, give that": ({"env": lambda: spread("env")}, {"env": lambda: spread("parallel_env")}),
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
