"""Envs that do one odd thing each."""

import multiprocessing
import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class Clock(gym.Env):
    """Shows noise and the time; pays 1 for action 1; ends after `length` steps."""

    def __init__(self, length=10, index=0):
        self.observation_space = Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = Discrete(2)
        self.length, self.index, self.total = length, index, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        self.total += 1
        return self.observe(), self.reward(action), self.time >= self.length, False, {}

    def observe(self):
        return np.array([self.np_random.normal(), self.time], np.float32)

    def reward(self, action):
        return float(action == 1)


class Dial(Clock):
    """The same with a Box action, which every algorithm takes."""

    def __init__(self, length=10, index=0):
        super().__init__(length, index)
        self.action_space = Box(-1, 1, (1,), np.float32)

    def reward(self, action):
        return float(action[0])


class Spaces(gym.Env):
    """Random observations of any space. It refuses an action outside its own, and pays `pay(action)`."""

    def __init__(self, observations=None, actions=None, pay=lambda action: 0.0, length=5):
        self.observation_space = Discrete(1) if observations is None else observations
        self.action_space = Discrete(2) if actions is None else actions
        self.pay, self.length = pay, length

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.time += 1
        return self.observation_space.sample(), self.pay(action), self.time >= self.length, False, {}


class Faulty(Dial):
    """Env `victim` fails at its step `at`; with `marker`, a file, only the first time."""

    def __init__(self, fault, at=30, marker=None, victim=0, index=0):
        super().__init__(index=index)
        self.fault, self.at, self.marker, self.victim = fault, at, marker, victim

    def step(self, action):
        if self.index == self.victim and self.total + 1 == self.at and not (self.marker and Path(self.marker).exists()):
            if self.marker:
                Path(self.marker).touch()
            if self.fault == "raise":
                raise RuntimeError("the simulator fell over")
            if self.fault == "exit":
                os._exit(7)
            if self.fault == "spin":  # in C, holding the GIL, deaf to Python's signal handlers
                sum(range(10**12))
            time.sleep(1e6)
        return super().step(action)


class Sleepy(Dial):
    """Each step takes `delay` seconds; `delays` overrides that by index."""

    def __init__(self, delay=0.05, delays=(), length=5, index=0):
        super().__init__(length, index)
        self.delay = dict(delays).get(index, delay)

    def step(self, action):
        time.sleep(self.delay)
        return super().step(action)


class Exclusive(Dial):
    """Holds a file named after its index, and notes its seed and its closing."""

    def __init__(self, index):
        super().__init__(index=index)
        self.file = Path(f"simulator-{index}")
        self.file.touch(exist_ok=False)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            with open("seeds", "a") as seeds:
                print(self.index, seed, file=seeds)
        return super().reset(seed=seed)

    def close(self):
        self.file.unlink()


class WithSimulator(Faulty):
    """Forks a process, which inherits the worker's pipe, and which it never ends."""

    def __init__(self, fault="exit", at=0, marker=None, index=0):
        super().__init__(fault, at, marker, index=index)

    def step(self, action):
        assert self.simulator.is_alive()
        time.sleep(0.005)
        return super().step(action)

    def reset(self, *, seed=None, options=None):
        if seed:  # not the probe's
            self.simulator = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
            self.simulator.start()
            with open("simulators", "a") as pids:
                print(self.simulator.pid, file=pids)
        return super().reset(seed=seed)


def offset_cartpole():
    space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float32)
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda x: x + np.float32(1000), space)


class Glitching(gym.Wrapper):
    """Env 0 gives one wild `value`, as its reward or in its observation, at its step `at`."""

    def __init__(self, env, index, field, value, at=30):
        super().__init__(env)
        self.field, self.value, self.steps_left = field, value, at if index == 0 else -1

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.steps_left -= 1
        if self.steps_left == 0 and self.field == "reward":
            reward = self.value
        elif self.steps_left == 0:
            observation = observation.copy()
            observation.flat[0] = self.value
        return observation, reward, *rest


class Script(gym.Env):
    """Shows its index, episode and time, whatever the action. Odd episodes are truncated, even ones terminate."""

    def __init__(self, index=0):
        self.observation_space, self.action_space = Box(0, 1000, (3,), np.float32), Box(-1, 1, (1,), np.float32)
        self.index, self.episode = index, 0

    def reset(self, *, seed=None, options=None):
        self.episode, self.time = self.episode + 1, 0
        return self.observe(), {"began": self.episode}

    def step(self, action):
        self.time += 1
        over, cut = self.time > (self.index + self.episode) % 5, self.episode % 2 == 1
        return self.observe(), self.index + self.time / 8, over and not cut, over and cut, {"time": self.time}

    def observe(self):
        return np.array([self.index, self.episode, self.time], np.float32)


class Levels(Dial):
    """Each step pays its level."""

    level = 0.0

    def set_level(self, level, times=1):
        self.level = float(np.sum(level)) * times

    def level_up(self):
        self.level += 1

    def reward(self, action):
        return self.level


def wrapped_levels():
    return gym.wrappers.TimeLimit(gym.Wrapper(Levels()), 2)
