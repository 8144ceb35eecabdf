"""Asynchronous n-step Q-learning, the other method of the A3C paper (Mnih et al. 2016, algorithm S2).

The module's "logits" are action values, so greedy evaluation and export need no change. With a lambda of 1, the
engine's returns are n-step returns; `prepare` makes them bootstrap from a target network.
"""

import copy
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor, nn

import a3c


class QNetwork(nn.Module):
    state_size = 0

    def __init__(self, observation_space: gym.spaces.Box, policy_size: int) -> None:
        super().__init__()
        (size,) = observation_space.shape
        self.q = nn.Sequential(nn.Linear(size, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, policy_size))

    def forward(self, inputs: Any, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        values = self.q(inputs.observation)
        return values, values.amax(-1), state


@dataclass(frozen=True, kw_only=True)
class QLearning(a3c.A3C):
    gae_lambda: float = 1.0
    rollout_length: int = 8
    final_epsilon: float = 0.02
    target_every: int = 10  # rollouts of a worker


class QWorker(a3c.A3CWorker):
    config: QLearning

    def __init__(self) -> None:
        self.target, self.rollouts = copy.deepcopy(self.module.q), 0

    def choose(self, outputs: Tensor) -> Tensor:
        exploring = torch.rand_like(outputs[:, 0]) < self.schedule(floor=self.config.final_epsilon)
        uniform = super().choose(torch.zeros_like(outputs))[:, 0]
        return torch.where(exploring, uniform, outputs.argmax(-1))

    @torch.no_grad()
    def prepare(self, rollout: a3c.Rollout) -> a3c.Rollout:
        self.rollouts += 1
        if self.rollouts % self.config.target_every == 0:
            self.target.load_state_dict(self.module.q.state_dict())
        return replace(rollout, bootstrap_values=self.target(rollout.next_observations).amax(-1))

    def loss(self, rollout: a3c.Rollout) -> tuple[Tensor, dict[str, Any]]:
        taken = self.unroll(rollout)[0].gather(-1, rollout.actions.long()).squeeze(-1)
        loss = torch.nn.functional.mse_loss(taken, rollout.returns)
        return loss, {"value_loss": loss, "mean_q": taken.mean()}


def main(**settings: Any) -> a3c.Result:
    settings = {"steps": 300_000, "schedule_steps": 100_000, **settings}
    return a3c.train("CartPole-v1", QLearning(), network=a3c.Network(module=QNetwork), worker=QWorker, **settings)


if __name__ == "__main__":
    print(f"mean return {a3c.evaluate(main().policy).mean:.0f} of 500")
