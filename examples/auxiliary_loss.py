"""An auxiliary loss: a third head predicts each step's reward, which trains the trunk that all three share."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor, nn

import a3c


class Net(nn.Module):
    state_size = 0

    def __init__(self, observation_space: gym.spaces.Box, policy_size: int) -> None:
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(observation_space.shape[0], 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh())
        self.policy, self.value, self.reward = nn.Linear(64, policy_size), nn.Linear(64, 1), nn.Linear(64, 1)

    def forward(self, inputs: Any, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.trunk(inputs.observation)
        return self.policy(features), self.value(features).squeeze(-1), state


@dataclass(frozen=True, kw_only=True)
class Config(a3c.PPO):
    reward_coefficient: float = 10.0


class RewardPredictor(a3c.PPOWorker):
    config: Config

    def loss(self, rollout: a3c.Rollout) -> tuple[Tensor, dict[str, Any]]:
        loss, metrics = super().loss(rollout)
        predicted = self.module.reward(self.module.trunk(rollout.observations)).squeeze(-1)
        error = torch.nn.functional.mse_loss(predicted, rollout.rewards)
        return loss + self.config.reward_coefficient * error, {**metrics, "reward_loss": error}


def main(**settings: Any) -> a3c.Result:
    return a3c.train("Pendulum-v1", Config(), network=a3c.Network(module=Net), worker=RewardPredictor, **settings)


if __name__ == "__main__":
    print(f"mean return {a3c.evaluate(main().policy).mean:.0f}")
