"""A3C (Mnih et al. 2016) with generalised advantage estimation: one push for each rollout."""

from a3c.agents.losses import divergence, importance_weights, policy_gradient_loss, value_loss
from a3c.agents.on_policy import OnPolicyAgent
from a3c.agents.worker import Loss, Worker
from a3c.config.algorithms import A3C
from a3c.data.rollout import Rollout


class A3CWorker(Worker):
    """Override `choose`, `prepare` or `loss`, and pass the class to `train` as `worker=`."""

    config: A3C

    def loss(self, rollout: Rollout) -> Loss:
        outputs, values = self.unroll(rollout)
        log_probabilities, entropies = self.score(outputs, rollout)
        advantages, metrics = rollout.advantages, {}
        if self.config.pull_before_learning:  # these weights are newer than those that acted
            advantages = advantages * importance_weights(log_probabilities, rollout.log_probabilities)
            metrics["kl"] = self._kl = divergence(log_probabilities, rollout.log_probabilities)

        policy = policy_gradient_loss(log_probabilities, advantages)
        value = value_loss(values, rollout.returns)
        entropy = entropies.mean()
        loss = policy + self.config.value_coefficient * value - self._exploration_bonus(entropy, outputs, rollout)
        return loss, {"policy_loss": policy, "value_loss": value, "entropy": entropy, **metrics}


class A3CAgent(OnPolicyAgent[A3C]):
    worker = A3CWorker
    metrics = ("policy_loss", "value_loss", "entropy")

    @property
    def pulls_while_learning(self) -> bool:
        return self.config.pull_before_learning
