"""What an error says about a faulty env works when it is followed."""

import os
import sys
import threading
import types
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from fakes import Clock, Spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from pettingzoo import ParallelEnv
from support import follow, train_spawned, trains

import a3c

ZEROS = np.zeros(2, np.float32)


def stepping(result, space=None, first=ZEROS):
    """An env whose every step returns `result`."""

    def make():
        env = Clock()
        env.observation_space = space or env.observation_space
        env.reset, env.step = lambda seed=None: (first, {}), lambda action: result
        return env

    return make


def showing(observation, space=None, first=ZEROS):
    return stepping((observation, 0.0, False, False, {}), space, first)


def masking(mask):
    return stepping((ZEROS, 0.0, False, False, {"action_mask": mask}))


def nested(depth):
    return Tuple([nested(depth - 1)]) if depth else Discrete(2)


def vector(**changes):
    """A vector env of two, with some of its step's results replaced."""

    def make():
        env = SyncVectorEnv([Clock] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
        sound = {"seen": np.zeros((2, 2), np.float32), "rewards": ZEROS, "ends": [False] * 2, "cuts": [False] * 2}
        env.step = lambda actions: tuple((sound | {"info": {}} | changes).values())
        return env

    return make


class Pair(ParallelEnv):
    """Two agents. Keywords replace its attributes, or what its methods return."""

    def __init__(self, **changes):
        self.possible_agents = self.agents = ["a", "b"]
        seen, nothing = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, False)
        self.start, self.result = (seen, {}), (seen, nothing, nothing, nothing, {})
        vars(self).update(changes)

    def observation_space(self, agent):
        return Discrete(2)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        return self.start

    def step(self, actions):
        return self.result


def pair(**changes):
    return lambda: Pair(**changes)


KEYED, PAIRED = Dict(x=Discrete(2)), np.ones(2, bool)
ENVS = {
    "Return observation, reward, terminated, truncated, info": (stepping((ZEROS, 0.0)), showing(ZEROS)),
    "Return one finite number": (stepping((ZEROS, np.nan, False, False, {})), showing(ZEROS)),
    "Return a dict, if only an empty one": (stepping((ZEROS, 0.0, False, False, "ok")), showing(ZEROS)),
    r"declares \(2,\). Correct the one or the other": (
        showing(np.zeros(3)),
        showing(ZEROS),
        showing(np.zeros(3), Box(-1, 1, (3,)), np.zeros(3)),
    ),
    "declares int64. Correct the one or the other": (
        showing(0.5, Discrete(2), 0),
        showing(1, Discrete(2), 0),
        showing(0.5, Box(0, 1, ()), 0),
    ),
    "Return every part of observation_space": (showing({}, KEYED, {"x": 0}), showing({"x": 1}, KEYED, {"x": 0})),
    "Return finite numbers": (showing(ZEROS + np.inf), showing(ZEROS)),
    "Return values from 0 to 1": (showing(2, Discrete(2), 0), showing(1, Discrete(2), 0)),
    r"Return numbers, of shape \(2,\)": (showing(["a", "b"]), showing([1, 2])),
    "Give a flag for each of its 2 options": (masking([1, 1, 1]), masking([1, 1])),
    r"only 1 \(legal\) and 0": (masking([2, 0]), masking([1, 0])),
    "Allow one, or end the episode": (
        masking([0, 0]),
        masking([0, 1]),
        stepping((ZEROS, 0.0, True, False, {"action_mask": [0, 0]})),
    ),
    "Return an env with reset, step": (lambda: None, Clock),
    "must be an id, an EnvSpec, an Env class or a factory": (3, "CartPole-v1", gym.spec("CartPole-v1"), Clock),
    "Did you mean 'CartPole-v1'": ("CartPol-v1", "CartPole-v1"),
    "Give one env, or a gymnasium.vector.VectorEnv": (lambda: type("VecEnv", (), {})(), Clock, vector()),
    "Give the agent an action": (lambda: Spaces(actions=Tuple([])), lambda: Spaces(actions=Tuple([Discrete(2)]))),
    "side by side in one Dict": (lambda: Spaces(nested(40)), lambda: Spaces(Dict(x=nested(0)))),
    "use str or int keys": (lambda: Spaces(Dict({(1,): Discrete(2)})), lambda: Spaces(Dict({1: Discrete(2)}))),
    "Make it smaller": (lambda: Spaces(actions=MultiBinary(2_000_000)), lambda: Spaces(actions=MultiBinary(2))),
    "Correct it or its space": (vector(seen=np.zeros((3, 2))), vector()),
    "Return a number for each of the 2 envs": (vector(rewards=1.0), vector(rewards=[1, 1])),
    "row 1 is nan. Return finite numbers": (vector(rewards=[1, np.nan]), vector(rewards=[1, 1])),
    "no 'final_obs'. In SAME_STEP mode, give it": (
        vector(ends=PAIRED),
        vector(ends=PAIRED, info={"final_obs": [ZEROS] * 2}),
    ),
    "Give a leading axis, with a row for each env": (
        vector(ends=PAIRED, info={"final_obs": [ZEROS]}),
        vector(ends=PAIRED, info={"final_obs": [ZEROS] * 2}),
    ),
    "List there every agent": (pair(possible_agents=[]), pair()),
    "Return observations and infos, each a dict by agent": (pair(start={"a": 0, "b": 0}), pair()),
    "List at least one in `agents`": (pair(agents=[]), pair(agents=["a"])),
    "Return five dicts by agent": (pair(result=(0, 0, False, False, {})), pair()),
    "Give one to each in `agents`": (pair(start=({"a": 0}, {})), pair()),
    "not among possible_agents. List it there": (pair(possible_agents=["a"]), pair()),
}


@pytest.mark.parametrize("remedy", ENVS)
def test_the_mended_env_trains(remedy):
    follow(remedy, lambda env: trains({"env": env}), *ENVS[remedy])


def test_vector_envs_of_one_size_train():
    def growing(index):
        return SyncVectorEnv([Clock] * (2 + index))

    follow("Give every index the same size", lambda env: trains({"env": env, "workers": 2}), growing, vector())


def test_a_batch_that_is_registered_without_a_time_limit_trains():
    def registered(limit):
        trains({"env": gym.envs.registration.EnvSpec("Pair-v0", Pair, max_episode_steps=limit)})

    follow("Register it without those", registered, 5, None)


def test_an_env_trains_once_its_file_or_module_can_be_found(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own").mkdir()
    Path("own/maze.py").write_text("from fakes import Clock\nclass Maze(Clock): pass")
    Path("own/empty.py").touch()
    for remedy, wrong in (
        ("path/to/file.py:factory", "maze.py:Maze"),
        ("Did you mean 'Maze'", "own/maze.py:Mace"),
        ("Define a class or function there", "own/empty.py:Maze"),
    ):
        follow(remedy, lambda env: trains({"env": env}), wrong, "own/maze.py:Maze")
    follow("Did you mean 'length'", lambda kwargs: trains({"env_kwargs": kwargs}), {"lenght": 3}, {"length": 3})

    Path("away").mkdir()
    Path("away/far_clock.py").write_text("import gymnasium\ngymnasium.register('FarClock-v0', 'fakes:Clock')")

    def from_folder(folder):
        os.chdir(folder)
        trains({"env": "far_clock:FarClock-v0"})

    follow("run from its folder", from_folder, ".", "away")

    def needing(installed):
        if installed:
            monkeypatch.setitem(sys.modules, "physics", types.SimpleNamespace(Clock=Clock))
        trains({"env": gym.envs.registration.EnvSpec("Physics-v0", "physics:Clock")})

    follow("not installed: No module named 'physics'", needing, False, True)


@pytest.mark.parametrize(
    ("remedy", "wrong", "mended"),
    [
        ("drop render_mode or use that", {"render_mode": "human"}, [{}, {"render_mode": "rgb_array"}]),
        ("shrink must be 1, 2 or 4", {"shrink": 3}, [{"shrink": 2}]),
        ("within 0 to 210", {"rows": (0, 300)}, [{"rows": (0, 210)}]),
    ],
)
def test_an_atari_env_takes_the_options_that_it_asks_for(remedy, wrong, mended):
    follow(remedy, lambda options: a3c.AtariEnv("ALE/Pong-v5", **options).close(), wrong, *mended)


def test_another_game_is_built_by_gymnasium():
    follow("Use gymnasium.make for it", lambda make: make("CartPole-v1").reset(), a3c.AtariEnv, gym.make)


@pytest.mark.slow
def test_what_cannot_be_sent_is_created_inside_the_factory(monkeypatch):
    monkeypatch.syspath_prepend(".")
    lock = threading.Lock()
    follow(
        "Create that object inside the factory",
        lambda env: train_spawned(env, steps=8),
        lambda: lock and Clock(),
        lambda: threading.Lock() and Clock(),
    )
    Path("guarded.py").write_text("from fakes import Clock\nGUARD = None\nclass Guarded(Clock): pass")
    import guarded

    def inside():
        guarded.GUARD = threading.Lock()
        return guarded.Guarded()

    def attempt(case):
        guarded.GUARD, env = case
        train_spawned(env, steps=8)

    follow("Set it inside the env's factory", attempt, (lock, guarded.Guarded), (None, inside))
