"""What the on-policy algorithms have in common: pull, collect, estimate advantages, push."""

import math
from typing import Any

from torch import Tensor

from a3c.algorithms.losses import generalized_advantages
from a3c.algorithms.whitening import Whitener
from a3c.experience.actor import Actor
from a3c.experience.collector import Collector, Rollout
from a3c.hogwild.store import Store
from a3c.model.actor_critic import ActorCritic


class OnPolicyWorker:
    METRICS: tuple[str, ...]

    def __init__(self, config: Any, model: ActorCritic, store: Store, actor: Actor) -> None:
        """`config` is an `OnPolicy` with no unset field."""
        self.config, self.model, self.store, self.monitor = config, model, store, actor.monitor
        self.collector = Collector(actor, model, config.rollout_length, keep_maps=not self.pulls_while_learning)
        self.random = actor.random
        self._whitener = Whitener(model, self.monitor.workers) if config.whiten_gradients else None
        self._acted_at = 0
        self._mean_square, self._rollouts = 0.0, 0

    @property
    def pulls_while_learning(self) -> bool:
        return True

    def turn(self) -> None:
        """Collect one rollout and learn from it."""
        self.monitor.enter("acting")
        self.store.pull(self.model)
        self._acted_at = self.store.version
        if rollout := self.collector.collect():
            self.monitor.enter("learning")
            self.model.set_training(True)
            self.learn(rollout)
            self.model.set_training(False)

    def learn(self, rollout: Rollout) -> None:
        raise NotImplementedError

    def advantages_and_targets(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """Each [T, B], on the model's device."""
        values, bootstrap = rollout.values[:-1], rollout.values[-1]
        advantages = generalized_advantages(
            rollout.rewards, rollout.discounts, values, bootstrap, self.config.gae_lambda
        )
        targets = advantages + values
        if self.config.normalize_advantages and math.isfinite(square := float(advantages.square().mean())):
            # A running size, not this batch's: in a small batch without a reward, that would blow noise up.
            self._rollouts += 1
            self._mean_square += (square - self._mean_square) / min(self._rollouts, 100)
            advantages /= math.sqrt(self._mean_square) + 1e-4
        return advantages.to(rollout.actions.device), targets.to(rollout.actions.device)

    def exploration_bonus(self, entropy: Tensor, outputs: Tensor, masks: Tensor | None) -> Tensor:
        config, distribution = self.config, self.model.distribution
        bonus = config.entropy_coefficient * entropy
        if config.barrier_coefficient and distribution.choices:
            bonus = bonus - config.barrier_coefficient * distribution.barrier(outputs, masks).mean()
        return self.monitor.schedule(config.entropy_floor) * bonus

    def push(self, loss: Tensor, metrics: dict[str, Tensor]) -> None:
        config, lag = self.config, self.store.version - self._acted_at
        loss.backward()
        if self._whitener:
            self._whitener.apply()
        factor = self.monitor.schedule(config.learning_rate_floor)
        rates = {"actor": config.learning_rate * factor, "critic": config.critic_learning_rate * factor}
        applied = [self.store.push(self.model, part, rates[part], config.max_grad_norm) for part in self.model.parts]
        numbers = {name: value.item() for name, value in metrics.items()} if all(applied) else {}
        self.monitor.updated({**numbers, "learning_rate": rates["actor"], "lag": lag, "skipped": not all(applied)})
