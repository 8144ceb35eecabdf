"""A3C (Mnih et al. 2016) with generalised advantage estimation: one push for each rollout."""

from a3c.algorithms.losses import policy_gradient_loss, value_loss
from a3c.algorithms.on_policy import OnPolicyWorker
from a3c.experience.collector import Rollout


class A3CWorker(OnPolicyWorker):
    METRICS = ("policy_loss", "value_loss", "entropy")
    PULLS_WHILE_LEARNING = False

    def learn(self, rollout: Rollout) -> None:
        advantages, targets = self.advantages_and_targets(rollout)
        outputs, values = self.model.unroll(rollout.inputs, rollout.state, rollout.first)
        log_probabilities, entropies = self.model.distribution.score(outputs, rollout.actions, rollout.masks)

        policy = policy_gradient_loss(log_probabilities, advantages)
        value = value_loss(values, targets)
        bonus = self.exploration_bonus(entropies, outputs, values, rollout.masks)
        loss = policy + self.config.value_coefficient * value - bonus
        self.push(loss, {"policy_loss": policy, "value_loss": value, "entropy": entropies.mean()})
