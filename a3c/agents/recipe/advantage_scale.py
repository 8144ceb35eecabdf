"""Advantage normalisation: A <- A / sqrt(m), where m is a running mean of A^2 over about 100 rollouts.

The usual form divides by each batch's own spread (Andrychowicz et al. 2021). In a small batch without a reward, that
would magnify noise, and it would shrink just those batches that hold a rare large reward.
"""

import math
from dataclasses import replace

from a3c.agents.recipe.addition import Addition
from a3c.data.rollout import Rollout

_ROLLOUTS = 100


class AdvantageScale(Addition):
    setting = "normalize_advantages"
    _mean_square, _count = 0.0, 0

    def advantages(self, rollout: Rollout) -> Rollout:
        if math.isfinite(square := float(rollout.advantages.square().mean())):
            self._count = min(self._count + 1, _ROLLOUTS)
            self._mean_square += (square - self._mean_square) / self._count
        return replace(rollout, advantages=rollout.advantages / (math.sqrt(self._mean_square) + 1e-4))
