"""A log barrier (Agarwal et al. 2021): the loss gains -barrier_coefficient * mean over legal actions of log pi(a).

The entropy's gradient vanishes for an action whose probability has vanished, so a policy that is sure of a losing move
never tries another. The barrier's gradient does not. Its weight follows the entropy's schedule.
"""

from torch import Tensor

from a3c.agents.recipe.addition import Addition
from a3c.data.rollout import Rollout


class Barrier(Addition):
    setting = "barrier_coefficient"

    def penalized(self, loss: Tensor, outputs: Tensor, rollout: Rollout) -> Tensor:
        if not self.model.distribution.choices:
            return loss
        weight = self.config.barrier_coefficient * self.context.monitor.schedule(self.config.entropy_floor)
        return loss - weight * self.model.distribution.mean_log_probability(outputs, rollout.masks)
