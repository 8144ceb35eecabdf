"""Stable-Baselines3's PPO with its defaults and `VecNormalize`, until a deadline. It prints its steps and its score.

It is a program of its own, so that its imports count in its time, as a3c's do.
"""

import sys
import time

import gymnasium as gym
import numpy as np

from benchmarks import tasks


def main(task: str, seed: int, deadline: float, episodes: int) -> None:
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    def make() -> tasks.Env:
        env = getattr(tasks, task)()
        if len(env.observation_space.shape) > 1:  # its convolutions need larger pictures than these
            flat = gym.spaces.Box(-np.inf, np.inf, (gym.spaces.flatdim(env.observation_space),))
            env = gym.wrappers.TransformObservation(env, lambda picture: picture.ravel().astype(np.float32), flat)
        return env

    env = make()
    normalized = VecNormalize(DummyVecEnv([make]), norm_obs=isinstance(env.observation_space, gym.spaces.Box))
    model = PPO("MlpPolicy", normalized, seed=seed, device="cpu")
    model.learn(10**9, callback=lambda *_: time.time() < deadline)
    total = 0.0
    for episode in range(episodes):
        observation, ended = env.reset(seed=episode)[0], False
        while not ended:
            action = model.predict(normalized.normalize_obs(observation), deterministic=True)[0]
            observation, reward, terminated, truncated, _ = env.step(action if action.ndim else action.item())
            total, ended = total + float(reward), terminated or truncated
    print(model.num_timesteps, total / episodes)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]))
