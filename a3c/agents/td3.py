"""TD3 (Fujimoto et al. 2018): twin critics, a smoothed target policy and a delayed actor."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from a3c.agents.actor_q import ActorQAgent, ActorQLearner
from a3c.agents.base import Metrics, explained_variance
from a3c.agents.losses import twin_critic_loss
from a3c.agents.numpy_learners import NumpyTD3Learner
from a3c.config.algorithms import TD3
from a3c.data.replay import Minibatch
from a3c.data.runner import EnvRunner
from a3c.envs.actions import ActionCodec
from a3c.errors import ConfigError
from a3c.networks.distributions import ActionDistribution


class TD3Learner(ActorQLearner[TD3]):
    def gradients(self, batch: Minibatch, of_actor: bool) -> Metrics:
        """Where the network has a NumPy twin, numpy_learners.py runs in place of this: keep the two equal."""
        config, model = self.config, self.model
        with torch.no_grad():
            reals = model.outputs(batch.next_inputs, model.target_actor).tanh()
            noise = torch.randn_like(reals).clamp(-2.5, 2.5) * config.target_noise
            values = model.target_critic(model.target_critic.features(batch.next_inputs), (reals + noise).clamp(-1, 1))
            targets = batch.rewards + batch.discounts * values.amin(0).squeeze(-1)
        features = model.critic.features(batch.inputs)
        predictions = model.critic(features, batch.actions).squeeze(-1)
        value = twin_critic_loss(predictions, targets)
        fit: Metrics = {"value_loss": value, "explained_variance": explained_variance(predictions[0].detach(), targets)}
        value.backward()
        if not of_actor:
            return fit

        policy = -model.critic(features.detach(), model.outputs(batch.inputs).tanh(), twins=1, frozen=True).mean()
        policy.backward()
        return {"policy_loss": policy, **fit}


class TD3Agent(ActorQAgent[TD3]):
    learner, numpy_learner = TD3Learner, NumpyTD3Learner
    metrics = ("policy_loss", "value_loss")

    def explore(
        self, runner: EnvRunner, distribution: ActionDistribution, outputs: NDArray[Any]
    ) -> NDArray[np.float32]:
        greedy = distribution.sample(outputs, None, None)
        return np.clip(greedy + self.config.exploration_noise * runner.noise(), -1, 1).astype(np.float32)

    def followed_parts(self, of_actor: bool, updates: int) -> tuple[str, ...]:
        return ("critic", "actor") if of_actor else ()

    def check(self) -> None:
        super().check()
        for leaf in ActionCodec(self.spec.interface.action).leaves:
            if leaf.kind != "Box" and leaf.size:
                raise ConfigError(f"td3 takes only Box actions, and {leaf.path} is a {leaf.kind}. Use sac or ppo.")
