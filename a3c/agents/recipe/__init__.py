"""What the defaults add to A3C and PPO: one addition a file, each switched on by one setting.

The loop reaches them through four hooks: `rewards`, `advantages`, `gradients` and `learning_rates`. Two are penalties
on the policy, which the built-in losses add beside their entropy bonus. docs/a3c.md has what each is worth.
"""

from collections.abc import Sequence

from torch import Tensor

from a3c.agents.base import Context
from a3c.agents.recipe.addition import Addition
from a3c.agents.recipe.advantage_scale import AdvantageScale
from a3c.agents.recipe.barrier import Barrier
from a3c.agents.recipe.imitation import Imitation
from a3c.agents.recipe.kl_control import KLControl
from a3c.agents.recipe.newest_weights import NewestWeights
from a3c.agents.recipe.novelty import Novelty
from a3c.agents.recipe.overshoot import Overshoot
from a3c.agents.recipe.time_limit import TimeLimitHorizon
from a3c.agents.recipe.whitening import Whitening
from a3c.config.algorithms import OnPolicy
from a3c.data.rollout import Rollout
from a3c.networks.spec import OnPolicyModel

# In the order in which they act.
ADDITIONS = (
    TimeLimitHorizon,
    Novelty,
    AdvantageScale,
    NewestWeights,
    Barrier,
    Overshoot,
    Imitation,
    Whitening,
    KLControl,
)


class Recipe:
    """Passes each hook on to the additions that are switched on. `Addition` describes the hooks."""

    def __init__(self, additions: Sequence[Addition]) -> None:
        self.additions = additions

    @classmethod
    def of(cls, config: OnPolicy, model: OnPolicyModel, context: Context) -> Recipe:
        return cls([each(config, model, context) for each in ADDITIONS if config.values().get(each.setting)])

    def rewards(self, rollout: Rollout) -> Rollout:
        for addition in self.additions:
            rollout = addition.rewards(rollout)
        return rollout

    def advantages(self, rollout: Rollout) -> Rollout:
        for addition in self.additions:
            rollout = addition.advantages(rollout)
        return rollout

    def gradients(self) -> None:
        for addition in self.additions:
            addition.gradients()

    def learning_rates(self, rates: dict[str, float], kl: float | None) -> dict[str, float]:
        for addition in self.additions:
            rates = addition.learning_rates(rates, kl)
        return rates

    def penalized(self, loss: Tensor, outputs: Tensor, rollout: Rollout) -> Tensor:
        for addition in self.additions:
            loss = addition.penalized(loss, outputs, rollout)
        return loss

    def metrics(self) -> dict[str, float]:
        return {name: value for addition in self.additions for name, value in addition.metrics.items()}
