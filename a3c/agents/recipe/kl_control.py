"""A KL-adaptive learning rate (Rudin et al. 2022): the actor's rate is multiplied by exp(-s), and in each update

    s <- s + 0.05 * min(2, kl / target - 1),   kept between 0 and log 50.

The same step moves a policy of many narrow Gaussians much further than one of a few discrete actions, so no one rate
suits both. The target is `target_kl`, and falls as the scheduled rate does. All workers share s.
"""

import math

from a3c.agents.recipe.addition import Addition

_GAIN, _MOST_SLOWDOWN = 0.05, math.log(50)


class KLControl(Addition):
    setting = "target_kl"

    def learning_rates(self, rates: dict[str, float], kl: float | None) -> dict[str, float]:
        slowdown = before = self.store.adaptive["kl_slowdown"]
        if rates["actor"] and kl is not None and math.isfinite(kl):
            target = self.config.target_kl * rates["actor"] / self.config.learning_rate
            slowdown = min(max(0, before + _GAIN * min(2, kl / target - 1)), _MOST_SLOWDOWN)
            self.store.adaptive.add("kl_slowdown", slowdown - before)
        return rates | {"actor": rates["actor"] * math.exp(-slowdown)}
