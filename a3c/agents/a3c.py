"""A3C (Mnih et al. 2016) with generalised advantage estimation: one push for each rollout, and any replays."""

from a3c.agents.base import Context
from a3c.agents.losses import divergence, importance_weights, policy_gradient_loss, value_loss
from a3c.agents.on_policy import OnPolicyAgent, OnPolicyLoop
from a3c.agents.replay_loop import ReplayLoop
from a3c.agents.worker import Loss, Worker
from a3c.config.algorithms import A3C
from a3c.data.actor import Actor
from a3c.data.rollout import Rollout
from a3c.data.sequences import step_bytes
from a3c.networks.spec import OnPolicyModel


class A3CWorker(Worker):
    """Override `choose`, `prepare` or `loss`, and pass the class to `train` as `worker=`."""

    config: A3C

    def loss(self, rollout: Rollout) -> Loss:
        outputs, values = self.unroll(rollout)
        log_probabilities, entropies = self.score(outputs, rollout)
        advantages, metrics = rollout.advantages, {}
        if self.config.pull_before_learning or self.config.replays:  # these weights are newer than those that acted
            metrics["kl"] = self._kl = divergence(log_probabilities, rollout.log_probabilities)
            if not self.config.replays:  # V-trace's advantages are weighted already
                advantages = advantages * importance_weights(log_probabilities, rollout.log_probabilities)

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
        return self.config.pull_before_learning or self.config.replays > 0

    @property
    def pushes_per_rollout(self) -> int:
        return 1 + self.config.replays

    @property
    def private_replay_bytes(self) -> int:
        size = self.config.replay_size if self.config.replays else 0
        return size * step_bytes(self.spec.preprocessor(), self.custom_worker is not None)

    def worker_loop(self, context: Context, model: OnPolicyModel, actor: Actor) -> OnPolicyLoop:
        return (ReplayLoop if self.config.replays else OnPolicyLoop)(self, context, model, actor)
