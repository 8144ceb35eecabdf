"""A count-based exploration bonus, with states counted by SimHash (Tang et al. 2017):

    r <- r + novelty_coefficient * weight * (n(s)^-1/2 / its running mean - 1).

The bonus has a mean of 0, so it gives no reason to end an episode or to prolong one. The hash is taken of the next
observation as a linear regression predicts it. Noise cannot be predicted, so it does not count as new.

The weight falls from 1 to 0 as the task's own rewards are found, and in any case during the third quarter of the run.
Each worker has its own counts and regression, which start afresh after a restart.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from a3c.agents.recipe.addition import Addition
from a3c.data.rollout import Rollout

_TABLES, _BITS = 3, 16
_WIDEST = 128  # more inputs are projected down
_ENOUGH_SUCCESSES, _ENOUGH_COSTS = 100, 30_000


class Novelty(Addition):
    setting = "novelty_coefficient"
    _rollouts, _square, _usual = 0, 0.0, 0.0

    def rewards(self, rollout: Rollout) -> Rollout:
        progress = 1 - self.context.monitor.schedule(floor=0)
        weight = min(1 - self.store.adaptive["faded"], 3 - 4 * progress)
        self.metrics["novelty_weight"] = max(0, weight)
        if weight <= 0:
            return rollout
        # A success is a positive reward, or an end of the task that stops a cost. Costs that vary are a signal too.
        rewards, terminated = rollout.rewards, (rollout.discounts == 0) & ~rollout.truncated
        successes, costs = (rewards > 0) | (terminated & (rewards.amin(0) < 0)), rewards != rewards[0, 0]
        self.store.adaptive.add("faded", int(successes.sum()) / _ENOUGH_SUCCESSES + int(costs.sum()) / _ENOUGH_COSTS)

        features = rollout._features
        inputs = torch.cat([features.vector, *(image.flatten(2) for image in features.images)], -1).cpu()
        if not self._rollouts:
            self._begin(inputs.shape[-1])
        self._rollouts += 1
        rarity = self._count(self._predictable(inputs @ self._projection, rollout.first.cpu())) ** -0.5
        rarity = rarity.mean(-1)
        self._usual += (rarity.mean() - self._usual) * (0.1 if self._rollouts > 1 else 1)
        bonus = torch.from_numpy(rarity / self._usual - 1).to(rewards)
        return replace(rollout, rewards=rewards + self.config.novelty_coefficient * weight * bonus)

    def _begin(self, inputs: int) -> None:
        width = min(inputs, _WIDEST)
        self._projection = torch.nn.init.orthogonal_(torch.empty(inputs, width))
        self._gram, self._cross = torch.zeros(2, width, width, dtype=torch.float64)
        self._planes, self._counts = torch.randn(width + 1, _TABLES * _BITS), np.zeros((_TABLES, 2**_BITS))

    def _predictable(self, inputs: Tensor, first: Tensor) -> Tensor:
        """[T, B, width] -> the ridge regression's prediction of each one's successor, fitted to all steps so far."""
        now, following = inputs[:-1][~first[1:]].double(), inputs[1:][~first[1:]].double()
        self._gram += now.T @ now
        self._cross += now.T @ following
        ridge = (1e-3 * self._gram.diagonal().mean() + 1e-12) * torch.eye(len(self._gram))
        return inputs @ torch.linalg.solve(self._gram + ridge, self._cross).float()

    def _count(self, inputs: Tensor) -> np.ndarray:
        """Adds [T, B, width] to the tables, and returns how often each has been seen, [T, B, tables]."""
        self._square += (float(inputs.square().sum(-1).mean()) - self._square) / self._rollouts
        sides = (inputs @ self._planes[1:] > self._square**0.5 * self._planes[0]).numpy()
        cells = np.arange(_TABLES), sides.reshape(*sides.shape[:2], _TABLES, _BITS) @ 2 ** np.arange(_BITS)
        np.add.at(self._counts, cells, 1)
        return self._counts[cells]
