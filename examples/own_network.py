"""An actor-critic of your own: convolutions and a GRU that reads the previous action, with Tuple actions."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

import a3c


class Relay(gym.Env[Any, Any]):
    """A lamp lights one of 8 columns. Aim the dial at it, and never press the same button twice running."""

    observation_space = gym.spaces.Box(0, 255, (8, 8, 1), np.uint8)
    action_space = gym.spaces.Tuple((gym.spaces.Discrete(3), gym.spaces.Box(0, 7, (1,))))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.time, self.button = 0, None
        return self.light(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        button, (dial,) = action
        reward = float(button != self.button) * max(0.0, 1 - abs(float(dial) - self.column) / 4)
        self.time, self.button = self.time + 1, button
        return self.light(), reward, self.time == 10, False, {}

    def light(self) -> Any:
        self.column, picture = int(self.np_random.integers(8)), np.zeros((8, 8, 1), np.uint8)
        picture[:, self.column] = 255
        return picture


class ConvGru(nn.Module):
    state_size = 64

    def __init__(self, observation_space: gym.spaces.Box, policy_size: int) -> None:
        super().__init__()
        channels, height, width = observation_space.shape
        self.eye = nn.Sequential(nn.Conv2d(channels, 8, 3, padding=1), nn.ReLU(), nn.Flatten())
        self.core = nn.GRUCell(8 * height * width + policy_size, self.state_size)
        self.policy, self.value = nn.Linear(self.state_size, policy_size), nn.Linear(self.state_size, 1)

    def forward(self, inputs: Any, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        state = self.core(torch.cat([self.eye(inputs.observation), inputs.previous_action], -1), state)
        return self.policy(state), self.value(state).squeeze(-1), state


def main(**settings: Any) -> a3c.Result:
    network = a3c.Network(module=ConvGru, previous_action=True)
    return a3c.train(Relay, a3c.A3C(gamma=0.5), network=network, **{"steps": 60_000, **settings})


if __name__ == "__main__":
    print(f"{a3c.evaluate(main().policy).mean:.1f} of 10")
