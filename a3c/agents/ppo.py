"""PPO (Schulman et al. 2017): A3C's loop, but a rollout serves for several updates, whose loss is clipped."""

from collections.abc import Iterator

import numpy as np
import torch

from a3c.agents.a3c import A3CLoop
from a3c.agents.losses import clipped_policy_loss, value_loss
from a3c.agents.on_policy import OnPolicyAgent
from a3c.agents.worker import Loss, Worker
from a3c.config.algorithms import PPO
from a3c.data.rollout import Rollout, select, single_steps


class PPOLoop(A3CLoop):
    config: PPO

    def learn(self, rollout: Rollout) -> None:
        for minibatch in self.minibatches(rollout):
            self.store.pull(self.model)  # the weights after this worker's last update, and any of the others'
            super().learn(minibatch)

    def kl_is_due(self) -> bool:
        return bool(self.config.target_kl) and super().kl_is_due()  # the logs take the loss's own estimate

    def minibatches(self, rollout: Rollout) -> Iterator[Rollout]:
        """`epochs` passes over the rollout, each in a new random order."""
        if self.config.minibatches == 1:
            yield from [rollout] * self.config.epochs
            return
        rollout = single_steps(rollout)
        columns = len(rollout.state)
        for _ in range(self.config.epochs):
            for piece in np.array_split(self.random.permutation(columns), min(self.config.minibatches, columns)):
                yield select(rollout, torch.from_numpy(piece).to(rollout.first.device))


class PPOWorker(Worker):
    """Override `choose`, `prepare` or `loss`, and pass the class to `train` as `worker=`."""

    config: PPO

    def loss(self, rollout: Rollout) -> Loss:
        outputs, values = self.unroll(rollout)
        log_probabilities, entropies = self.score(outputs, rollout)

        policy, kl, clipped = clipped_policy_loss(
            log_probabilities, rollout.log_probabilities, rollout.advantages, self.config.clip_range
        )
        value = value_loss(values, rollout.returns)
        entropy = entropies.mean()

        entropy_weight = self.config.entropy_coefficient * self.schedule(self.config.entropy_floor)
        loss = policy + self.config.value_coefficient * value - entropy_weight * entropy
        metrics = dict(zip(PPOAgent.metrics, (policy, value, entropy, kl, clipped), strict=True))
        return self._recipe.penalized(loss, outputs, rollout), metrics


class PPOAgent(OnPolicyAgent[PPO]):
    loop, worker = PPOLoop, PPOWorker
    metrics = ("policy_loss", "value_loss", "entropy", "kl", "clip_fraction")

    @property
    def pushes_per_rollout(self) -> int:
        return self.config.epochs * self.config.minibatches
