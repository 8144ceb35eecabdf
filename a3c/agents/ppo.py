"""PPO (Schulman et al. 2017), Hogwild: a rollout serves for several clipped pushes, with a pull before each."""

from collections.abc import Iterator

import numpy as np
import torch

from a3c.agents.losses import clipped_policy_loss, value_loss
from a3c.agents.on_policy import OnPolicyAgent
from a3c.agents.worker import Loss, Worker
from a3c.config.algorithms import PPO
from a3c.data.rollout import Rollout, select, single_steps


class PPOWorker(Worker):
    """Override `choose`, `prepare` or `loss`, and pass the class to `train` as `worker=`."""

    config: PPO

    def loss(self, rollout: Rollout) -> Loss:
        outputs, values = self.unroll(rollout)
        log_probabilities, entropies = self.score(outputs, rollout)

        policy, self._kl, clipped = clipped_policy_loss(
            log_probabilities, rollout.log_probabilities, rollout.advantages, self.config.clip_range
        )
        value = value_loss(values, rollout.returns)
        entropy = entropies.mean()
        loss = policy + self.config.value_coefficient * value - self._exploration_bonus(entropy, outputs, rollout)
        return loss, dict(zip(PPOAgent.metrics, (policy, value, entropy, self._kl, clipped), strict=True))


class PPOAgent(OnPolicyAgent[PPO]):
    worker = PPOWorker
    metrics = ("policy_loss", "value_loss", "entropy", "kl", "clip_fraction")

    @property
    def pushes_per_rollout(self) -> int:
        return self.config.epochs * self.config.minibatches

    def minibatches(self, rollout: Rollout, random: np.random.Generator) -> Iterator[Rollout]:
        if self.config.minibatches == 1:
            yield from [rollout] * self.config.epochs
            return
        rollout = single_steps(rollout)
        columns = len(rollout.state)
        for _ in range(self.config.epochs):
            for piece in np.array_split(random.permutation(columns), min(self.config.minibatches, columns)):
                yield select(rollout, torch.from_numpy(piece).to(rollout.first.device))
