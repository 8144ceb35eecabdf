"""A penalty on Gaussian means outside their Box: the loss gains overshoot_coefficient * max(0, |mean| - 1)^2.

Once a mean is far outside, nearly every sample is clipped to the same action. All then have the same advantage, and
the policy gradient cannot bring the mean back. This is the "bounds loss" of rl_games.
"""

from torch import Tensor

from a3c.agents.recipe.addition import Addition
from a3c.data.rollout import Rollout


class Overshoot(Addition):
    setting = "overshoot_coefficient"

    def penalized(self, loss: Tensor, outputs: Tensor, rollout: Rollout) -> Tensor:
        distribution = self.model.distribution
        if not distribution.reals:
            return loss
        beyond = (distribution.gaussian(outputs)[0].abs() - distribution.reach.to(outputs.device)).relu()
        return loss + self.config.overshoot_coefficient * beyond.square().sum(-1).mean()
