"""The usual Atari recipe: four stacked 84 x 84 frames into the network of Mnih et al. (2015).

As a program, it prints the steps a second of Stable-Baselines3's A2C with that recipe and its zoo's settings.
"""

import sys
import time
from typing import Any

import ale_py
import gymnasium as gym
from torch import nn

_WARM_UP_SECONDS = 3


def make_env() -> gym.Env[Any, Any]:
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    return gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(gym.make("PongNoFrameskip-v4")), 4)


def make_encoder() -> nn.Module:
    layers = [nn.Conv2d(4, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)]
    convolutions = [module for layer in layers for module in (layer, nn.ReLU())]
    return nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(3136, 512), nn.ReLU())


def main(seconds: float) -> None:
    from stable_baselines3 import A2C
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
    from stable_baselines3.common.vec_env import VecFrameStack

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    env = VecFrameStack(make_atari_env("PongNoFrameskip-v4", n_envs=16, seed=0), 4)
    optimizer = {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5}}
    model = A2C("CnnPolicy", env, ent_coef=0.01, vf_coef=0.25, policy_kwargs=optimizer, device="cpu")
    moments: list[float] = []

    def go_on(*_: Any) -> bool:
        moments.append(time.monotonic())
        return moments[-1] - moments[0] < _WARM_UP_SECONDS + seconds

    model.learn(10**9, callback=go_on)
    timed = [moment for moment in moments if moment >= moments[0] + _WARM_UP_SECONDS]
    print(env.num_envs * (len(timed) - 1) / (timed[-1] - timed[0]))


if __name__ == "__main__":
    main(float(sys.argv[1]))
