"""PPO (Schulman et al. 2017), Hogwild: a rollout serves for several clipped pushes, with a pull before each."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from a3c.algorithms.losses import clipped_policy_loss, value_loss
from a3c.algorithms.on_policy import OnPolicyWorker
from a3c.experience.collector import Rollout
from a3c.experience.memory import Lessons, Memory


class PPOWorker(OnPolicyWorker):
    METRICS = ("policy_loss", "value_loss", "entropy", "kl", "clip_fraction")

    @functools.cached_property
    def _memory(self) -> Memory:
        return Memory(self.config.remembered_rollouts or 1)

    def learn(self, rollout: Rollout) -> None:
        config, model = self.config, self.model
        behaviour = model.distribution.score(rollout.outputs, rollout.actions, rollout.masks)[0]
        played = rollout.inputs, rollout.state[None], rollout.first, rollout.masks, rollout.actions
        known, start = self._memory.add(Lessons(*played, behaviour, *self.advantages_and_targets(rollout)))

        for steps, envs in self._minibatches(*rollout.first.shape, start, known.first.shape[1]):
            self.store.pull(model)
            masks = None if known.masks is None else known.masks[steps]
            outputs, values = model.unroll(known.inputs.at(steps), known.states[0, envs], known.first[steps])
            log_probabilities, entropies = model.distribution.score(outputs, known.actions[steps], masks)

            policy, kl, clipped = clipped_policy_loss(
                log_probabilities, known.behaviour[steps], known.advantages[steps], config.clip_range
            )
            value = value_loss(values, known.targets[steps])
            bonus = self.exploration_bonus(entropies, outputs, values, masks)
            loss = policy + config.value_coefficient * value - bonus
            self.push(loss, dict(zip(self.METRICS, (policy, value, entropies.mean(), kl, clipped), strict=True)))

    def _minibatches(self, length: int, envs: int, start: int, width: int) -> Iterator[tuple[Any, torch.Tensor]]:
        """An index into [T, width] that leaves two axes, and the column of each sequence that it picks.

        The new rollout has `envs` columns from `start`. A recurrent network needs whole columns; any other takes
        single steps.
        """
        config, random = self.config, self.random
        each = 1 if self.model.state_size else length  # units in a column
        new = start * each + np.arange(envs * each)
        if width == envs:
            order = np.concatenate([random.permutation(new) for _ in range(config.epochs)])
        else:
            recalled = random.integers(width * each, size=len(new) * (config.epochs - 1))
            order = random.permutation(np.concatenate([new, recalled]))
        for epoch in np.split(order, config.epochs):
            for piece in np.array_split(epoch, min(config.minibatches, len(new))):
                columns, times = map(torch.from_numpy, np.divmod(piece, each))
                yield ((slice(None), columns) if self.model.state_size else (times[None], columns[None])), columns
