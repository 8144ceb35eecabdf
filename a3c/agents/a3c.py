"""A3C (Mnih et al. 2016), with generalised advantage estimation and a shared Adam.

Every worker process runs `A3CLoop.turn` again and again, on a private copy of the network and its own envs. Only the
weights and Adam's state are shared, and nobody takes a lock on them (Hogwild).

`recipe` holds what the defaults add to the algorithm. With `plain=True` it is empty, and its hooks change nothing.
Tensors are [T, B] unless stated: T steps of B envs.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from a3c.agents.base import explained_variance, report_update, same_shape
from a3c.agents.on_policy import OnPolicyAgent, OnPolicyLoop
from a3c.agents.worker import Loss, Worker
from a3c.config.algorithms import A3C
from a3c.data.rollout import Rollout


class A3CLoop(OnPolicyLoop):
    def turn(self) -> None:
        """Copies the shared weights, plays `rollout_length` steps of each env with them, and learns from those."""
        self.store.pull(self.model)
        self.acted_at = self.store.version
        rollout = self.collector.collect(self.choose)
        if rollout is None:  # the run has stopped
            return
        self.monitor.enter("learning")
        rollout = self.recipe.rewards(self.worker.prepare(rollout))
        rollout = self.recipe.advantages(with_advantages(rollout, self.config.gamma, self.config.gae_lambda))
        self.measured["explained_variance"] = explained_variance(rollout.values.ravel(), rollout.returns.ravel())
        self.learn(rollout)
        if self.kl_is_due():  # for the logs, and for the recipe
            self.measured["kl"] = self.measure_kl(rollout)

    def learn(self, rollout: Rollout) -> None:
        """One update: the gradient is taken on the private weights, and Adam applies it to the shared ones."""
        self.model.set_training(True)
        loss, metrics = self.worker.loss(rollout)
        self.model.set_training(False)

        rates = self.recipe.learning_rates(self.scheduled_rates(), self.measured.get("kl"))
        lag = self.store.version - self.acted_at  # updates since the weights that acted
        norms = []
        if loss.isfinite():
            loss.backward()
            self.recipe.gradients()
            for part in self.model.parts:  # the actor, and the critic if it has a network of its own
                norms.append(self.store.push(self.model, part, rates[part], self.config.max_grad_norm))
        report_update(self.monitor, {**self.measured, **metrics, **self.recipe.metrics()}, norms, rates["actor"], lag)


class A3CWorker(Worker):
    """Override `choose`, `prepare` or `loss`, and pass the class to `train` as `worker=`."""

    config: A3C

    def loss(self, rollout: Rollout) -> Loss:
        """-log pi(a) * A + value_coefficient * (V - G)^2 - entropy_coefficient * H(pi), averaged over the steps."""
        # The network runs over the rollout again, now with gradients. It starts from the memory that the rollout
        # started with, which is detached: no gradient reaches an earlier rollout.
        outputs, values = self.unroll(rollout)
        log_probabilities, entropies = self.score(outputs, rollout)
        same_shape(values=values, advantages=rollout.advantages, returns=rollout.returns)

        policy_loss = -(log_probabilities * rollout.advantages.detach()).mean()
        value_loss = torch.nn.functional.mse_loss(values, rollout.returns.detach())
        entropy = entropies.mean()

        entropy_weight = self.config.entropy_coefficient * self.schedule(self.config.entropy_floor)
        loss = policy_loss + self.config.value_coefficient * value_loss - entropy_weight * entropy
        metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return self._recipe.penalized(loss, outputs, rollout), metrics


def with_advantages(rollout: Rollout, gamma: float, gae_lambda: float) -> Rollout:
    # A time limit is no end of the task, so the value of the final observation stands in for what would follow.
    rewards = rollout.rewards + gamma * rollout.bootstrap_values.where(rollout.truncated, 0)
    last_values = rollout.bootstrap_values[-1]
    advantages = generalized_advantages(rewards, rollout.discounts, rollout.values, last_values, gae_lambda)
    return replace(rollout, advantages=advantages, returns=advantages + rollout.values)


def generalized_advantages(
    rewards: Tensor, discounts: Tensor, values: Tensor, bootstrap: Tensor, gae_lambda: float
) -> Tensor:
    """A_t = delta_t + lambda * d_t * A_{t+1}, where delta_t = r_t + d_t * V_{t+1} - V_t (Schulman et al. 2016).

    The result has no gradient. Add `values` to it for the critic's targets; with a lambda of 1 those are the n-step
    returns of the A3C paper.

    Args:
        rewards: [T, ...]. At a time limit, add gamma * V(final observation) to the reward.
        discounts: [T, ...]; gamma, or 0 where an episode ended.
        values: [T, ...], of the states in which the actions were taken.
        bootstrap: [...], the value of the state after the last step.
    """
    same_shape(rewards=rewards, discounts=discounts, values=values)
    same_shape(bootstrap=bootstrap, one_step_of_values=values[0])
    # In NumPy, since a loop of small operations is several times slower in torch.
    reward, discount, value, last = (x.detach().cpu().numpy() for x in (rewards, discounts, values, bootstrap))
    advantages = reward + discount * np.concatenate([value[1:], last[None]]) - value
    decay = gae_lambda * discount
    for time in reversed(range(len(advantages) - 1)):
        advantages[time] += decay[time] * advantages[time + 1]
    return torch.from_numpy(advantages).to(values.device)


class A3CAgent(OnPolicyAgent[A3C]):
    loop, worker = A3CLoop, A3CWorker
    metrics = ("policy_loss", "value_loss", "entropy")
