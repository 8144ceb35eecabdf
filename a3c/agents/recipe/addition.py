"""The base of every addition. It changes nothing; a subclass overrides the hooks that it needs."""

from typing import ClassVar

from torch import Tensor

from a3c.agents.base import Context
from a3c.config.algorithms import OnPolicy
from a3c.data.rollout import Rollout
from a3c.networks.spec import OnPolicyModel


class Addition:
    """Each worker has its own instance. Numbers that workers share, and checkpoints keep, are in `store.adaptive`."""

    setting: ClassVar[str]  # of the config; the addition is left out where that is 0 or False

    def __init__(self, config: OnPolicy, model: OnPolicyModel, context: Context) -> None:
        self.config, self.model, self.context, self.store = config, model, context, context.shared.store
        self.metrics: dict[str, float] = {}  # for metrics.csv

    def rewards(self, rollout: Rollout) -> Rollout:
        """Called for each rollout, before its advantages are estimated."""
        return rollout

    def advantages(self, rollout: Rollout) -> Rollout:
        """Called for each rollout, after its advantages are estimated."""
        return rollout

    def gradients(self) -> None:
        """Called in each update, between the backward pass and Adam. It may change the model's gradients in place."""

    def learning_rates(self, rates: dict[str, float], kl: float | None) -> dict[str, float]:
        """The rates of "actor" and "critic" for one update. `kl` is how far the last rollout moved the policy."""
        return rates

    def penalized(self, loss: Tensor, outputs: Tensor, rollout: Rollout) -> Tensor:
        """A built-in loss, with any penalty on the policy's `outputs` [T, B, ...]."""
        return loss
