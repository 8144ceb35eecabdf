"""A3C (Mnih et al. 2016) with generalised advantage estimation: one push for each rollout."""

from a3c.algorithms.losses import importance_weights, policy_gradient_loss, value_loss
from a3c.algorithms.on_policy import OnPolicyWorker
from a3c.experience.collector import Rollout


class A3CWorker(OnPolicyWorker):
    METRICS = ("policy_loss", "value_loss", "entropy")

    @property
    def pulls_while_learning(self) -> bool:
        return bool(self.config.pull_before_learning)

    def learn(self, rollout: Rollout) -> None:
        distribution = self.model.distribution
        advantages, targets = self.advantages_and_targets(rollout)
        if self.pulls_while_learning:
            self.store.pull(self.model)
        outputs, values = self.model.unroll(rollout.inputs, rollout.state, rollout.first)
        log_probabilities, entropies = distribution.score(outputs, rollout.actions, rollout.masks)
        if self.pulls_while_learning:
            behaviour = distribution.score(rollout.outputs, rollout.actions, rollout.masks)[0]
            advantages = advantages * importance_weights(log_probabilities, behaviour)

        policy = policy_gradient_loss(log_probabilities, advantages)
        value = value_loss(values, targets)
        entropy = entropies.mean()
        loss = policy + self.config.value_coefficient * value - self.exploration_bonus(entropy, outputs, rollout.masks)
        self.push(loss, {"policy_loss": policy, "value_loss": value, "entropy": entropy})
