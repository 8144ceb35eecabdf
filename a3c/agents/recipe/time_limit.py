"""A horizon no longer than the time limit: gamma <- min(gamma, 1 - truncations / steps), counted over the whole run.

At a time limit, the value of the final observation stands in for the rest of the episode (Pardo et al. 2018). But no
step starts from that observation, so its value is never trained. If episodes are short and gamma is high, every other
value consists mostly of that untrained estimate, and all can diverge together. Where a limit of L steps ends every
episode, the bound is 1 - 1 / L. Where truncations are rare, it has no effect.
"""

from dataclasses import replace

import torch

from a3c.agents.recipe.addition import Addition
from a3c.data.rollout import Rollout


def bounded_gamma(gamma: float, truncations: float, steps: float) -> float:
    return max(0, min(gamma, 1 - truncations / steps))


class TimeLimitHorizon(Addition):
    setting = "adapt_horizon"

    def rewards(self, rollout: Rollout) -> Rollout:
        counts, gamma = self.store.adaptive, self.config.gamma
        counts.add("truncations", int(rollout.truncated.sum()))
        counts.add("steps", rollout.truncated.numel())
        self.metrics["gamma"] = bound = bounded_gamma(gamma, counts["truncations"], counts["steps"])
        if bound == gamma:
            return rollout
        values = rollout.bootstrap_values  # the loop will discount those at a time limit by the config's gamma
        values = torch.where(rollout.truncated, values * (bound / gamma), values)
        return replace(rollout, discounts=rollout.discounts.clamp(max=bound), bootstrap_values=values)
