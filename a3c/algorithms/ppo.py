"""PPO (Schulman et al. 2017), Hogwild: a rollout serves for several clipped pushes, with a pull before each."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from a3c.algorithms.losses import clipped_policy_loss, value_loss
from a3c.algorithms.on_policy import OnPolicyWorker
from a3c.experience.collector import Rollout


class PPOWorker(OnPolicyWorker):
    METRICS = ("policy_loss", "value_loss", "entropy", "kl", "clip_fraction")

    def learn(self, rollout: Rollout) -> None:
        config, model = self.config, self.model
        advantages, targets = self.advantages_and_targets(rollout)
        behaviour = model.distribution.score(rollout.outputs, rollout.actions, rollout.masks)[0]

        for steps, envs in self._minibatches(*rollout.first.shape):
            self.store.pull(model)
            masks = None if rollout.masks is None else rollout.masks[steps]
            outputs, values = model.unroll(rollout.inputs.at(steps), rollout.state[envs], rollout.first[steps])
            log_probabilities, entropies = model.distribution.score(outputs, rollout.actions[steps], masks)

            policy, kl, clipped = clipped_policy_loss(
                log_probabilities, behaviour[steps], advantages[steps], config.clip_range
            )
            value = value_loss(values, targets[steps])
            entropy = entropies.mean()
            loss = policy + config.value_coefficient * value - self.exploration_bonus(entropy, outputs, masks)
            self.push(loss, dict(zip(self.METRICS, (policy, value, entropy, kl, clipped), strict=True)))

    def _minibatches(self, length: int, envs: int) -> Iterator[tuple[Any, torch.Tensor]]:
        """An index into [T, B] that leaves two axes, and the env of each column that it picks.

        A recurrent network needs its envs' sequences whole; any other takes single steps.
        """
        units = envs if self.model.state_size else length * envs
        for _ in range(self.config.epochs):
            for piece in np.array_split(self.random.permutation(units), min(self.config.minibatches, units)):
                chosen = torch.from_numpy(piece)
                if self.model.state_size:
                    yield (slice(None), chosen), chosen
                else:
                    yield (chosen[None] // envs, chosen[None] % envs), chosen % envs
