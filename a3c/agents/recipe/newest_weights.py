"""A3C's gradient at the newest weights, with truncated importance weights (Espeholt et al. 2018):

    A <- A * min(1, pi(a) / pi_that_acted(a)).

Other workers update the weights while this one collects. With a high learning rate, a gradient from the older weights
does harm, so the worker copies the newest ones before it computes the loss.
"""

from dataclasses import replace

import torch

from a3c.agents.recipe.addition import Addition
from a3c.data.rollout import Rollout


class NewestWeights(Addition):
    setting = "pull_before_learning"

    def advantages(self, rollout: Rollout) -> Rollout:
        model = self.model
        self.store.pull(model)
        with torch.set_grad_enabled(not model.has_modes):  # the loss can then use this pass too
            outputs, values = model.unroll(rollout._features, rollout.state, rollout.first)
        log_probabilities = model.distribution.score(outputs.detach(), rollout.actions, rollout.masks)[0]
        weights = (log_probabilities - rollout.log_probabilities).clamp(max=0).exp()
        unrolled = None if model.has_modes else (outputs, values)
        return replace(rollout, advantages=rollout.advantages * weights, _unrolled=unrolled)
