"""The suite's envs, as factories: `train` sees no name that it could know (the `bench` extra has their packages)."""

from typing import Any

import gymnasium as gym

Env = gym.Env[Any, Any]


def cartpole() -> Env:
    return gym.make("CartPole-v1")


def wide_cartpole() -> Any:
    return gym.make_vec("CartPole-v1", 256, vectorization_mode="vector_entry_point")


def lunar_lander() -> Env:
    return gym.make("LunarLander-v3")


def continuous_lander() -> Env:
    return gym.make("LunarLanderContinuous-v3")


def hopper() -> Env:
    return gym.make("Hopper-v5")


def half_cheetah() -> Env:
    return gym.make("HalfCheetah-v5")


def pendulum() -> Env:
    return gym.make("Pendulum-v1")


def mountain_car() -> Env:
    return gym.make("MountainCar-v0")


def frozen_lake() -> Env:
    return gym.make("FrozenLake8x8-v1")


def door_key() -> Env:
    from minigrid.wrappers import ImgObsWrapper

    return ImgObsWrapper(gym.make("MiniGrid-DoorKey-6x6-v0"))


def rooms() -> Env:
    from minigrid.wrappers import ImgObsWrapper

    return ImgObsWrapper(gym.make("MiniGrid-MultiRoom-N6-v0"))


def repeat_previous() -> Env:
    return gym.make("popgym:popgym-RepeatPreviousEasy-v0")


def breakout() -> Env:
    from minatar.gym import BaseEnv

    return gym.wrappers.TimeLimit(BaseEnv("breakout", use_minimal_action_set=True), 2500)


def simple_spread() -> Any:
    from mpe2 import simple_spread_v4

    return simple_spread_v4.parallel_env()


def humanoid() -> Env:
    return gym.make("Humanoid-v5")


pong = "PongNoFrameskip-v4"
