"""A curiosity bonus, by random network distillation (Burda et al. 2019), on a task that random play never solves.

A predictor learns to copy a frozen random network. Where it is still wrong, the agent has seldom been.
"""

from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

import a3c


class Corridor(gym.Env[Any, Any]):
    """30 cells. One action of three leads on, and the others back. Only the far end pays."""

    observation_space, action_space = gym.spaces.Discrete(30), gym.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.cell = self.time = 0
        return self.cell, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.cell, self.time = int(np.clip(self.cell + (1 if action == self.cell % 3 else -1), 0, 29)), self.time + 1
        return self.cell, float(self.cell == 29), self.cell == 29, self.time == 60, {}


def mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, outputs))


class Net(nn.Module):
    state_size = 0

    def __init__(self, observation_space: gym.spaces.Box, policy_size: int) -> None:
        super().__init__()
        (size,) = observation_space.shape
        self.policy, self.value = mlp(size, policy_size), mlp(size, 1)
        self.predictor, self.target = mlp(size, 16), mlp(size, 16).requires_grad_(False)

    def forward(self, inputs: Any, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.policy(inputs.observation), self.value(inputs.observation).squeeze(-1), state

    def surprise(self, observations: Tensor) -> Tensor:
        return (self.predictor(observations) - self.target(observations)).square().sum(-1)


class Curious(a3c.A3CWorker):
    @torch.no_grad()
    def prepare(self, rollout: a3c.Rollout) -> a3c.Rollout:
        bonus = self.module.surprise(rollout.next_observations)
        return replace(rollout, rewards=rollout.rewards + 5 * self.schedule(floor=0) * bonus)

    def loss(self, rollout: a3c.Rollout) -> tuple[Tensor, dict[str, Any]]:
        loss, metrics = super().loss(rollout)
        surprise = self.module.surprise(rollout.next_observations).mean()
        return loss + surprise, {**metrics, "surprise": surprise}


def main(**settings: Any) -> a3c.Result:
    settings = {"network": a3c.Network(module=Net), "worker": Curious, "steps": 100_000, **settings}
    # The built-in bonus is off, so that this one does the work. It fades fast, so updates come often.
    config = a3c.A3C(learning_rate=3e-3, gamma=0.95, rollout_length=8, whiten_gradients=False, novelty_coefficient=0)
    return a3c.train(Corridor, config, **settings)


if __name__ == "__main__":
    print(f"{a3c.evaluate(main().policy).mean:.1f} of 1")
