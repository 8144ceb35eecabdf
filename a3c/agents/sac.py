"""SAC (Haarnoja et al. 2018) with twin critics and tuned temperatures. Discrete actions are summed over."""

import math

import torch
from torch import Tensor

from a3c.agents.actor_q import ActorQAgent, ActorQLearner
from a3c.agents.base import Metrics, explained_variance
from a3c.agents.losses import soft_value, squashed_gaussian, twin_critic_loss
from a3c.agents.numpy_learners import NumpySACLearner
from a3c.config.algorithms import SAC
from a3c.data.replay import Minibatch
from a3c.envs.actions import ActionCodec
from a3c.errors import ConfigError
from a3c.networks.preprocessor import Features

_CHOICE_ENTROPY_SHARE = 0.1  # the target, as a share of the greatest entropy over legal discrete actions
_MOST_COMBINATIONS = 4096


class SACLearner(ActorQLearner[SAC]):
    def gradients(self, batch: Minibatch, of_actor: bool) -> Metrics:
        """Where the network has a NumPy twin, numpy_learners.py runs in place of this: keep the two equal."""
        model, codec = self.model, self.model.distribution
        log_temperatures = model.temperature["log"]
        temperatures = log_temperatures.detach().exp()

        with torch.no_grad():
            reals, choices, entropies = self._draw(batch.next_inputs, batch.next_masks)
            values = model.target_critic(model.target_critic.features(batch.next_inputs), reals)
            targets = batch.rewards + batch.discounts * soft_value(values, choices, entropies, temperatures)
        features = model.critic.features(batch.inputs)
        predictions = model.taken(model.critic(features, batch.actions[:, codec.choices :]), batch.actions)
        value = twin_critic_loss(predictions, targets)
        fit: Metrics = {"value_loss": value, "explained_variance": explained_variance(predictions[0].detach(), targets)}
        if not of_actor:
            value.backward()
            return fit

        reals, choices, entropies = self._draw(batch.inputs, batch.masks)
        values = model.critic(features.detach(), reals, frozen=True)
        policy = -soft_value(values, choices, entropies, temperatures).mean()

        entropy = entropies.detach().mean(0)
        most = (choices > -1e20).sum(-1).log().mean() if codec.choices else entropy.new_zeros(())
        wanted = torch.stack([_CHOICE_ENTROPY_SHARE * most, most.new_tensor(-codec.reals)])
        # Each loss reaches only its own part, so one backward pass serves all three.
        (value + policy + log_temperatures @ (entropy - wanted)).backward()
        temperature = temperatures[1 if codec.reals else 0]
        return {"policy_loss": policy, **fit, "entropy": entropy.sum(), "temperature": temperature}

    def _draw(self, inputs: Features, masks: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Returns sampled continuous actions [N, reals], the log-probability of each combination of discrete actions,
        and the entropies [N, 2] of the discrete and of the continuous ones. The latter is estimated from the sample."""
        outputs = self.model.outputs(inputs)
        mean, log_std = self.model.distribution.gaussian(outputs)
        reals, log_probabilities = squashed_gaussian(mean, log_std, torch.randn_like(mean))
        choices = self.model.combinations(outputs, masks)
        return reals, choices, -torch.stack([(choices.exp() * choices).sum(-1), log_probabilities], -1)


class SACAgent(ActorQAgent[SAC]):
    learner, numpy_learner = SACLearner, NumpySACLearner
    metrics = ("policy_loss", "value_loss", "entropy", "temperature")

    @property
    def temperature(self) -> float:
        return self.config.initial_temperature

    def check(self) -> None:
        super().check()
        if (combinations := math.prod(ActionCodec(self.spec.interface.action).counts)) > _MOST_COMBINATIONS:
            raise ConfigError(
                f"sac values every combination of the discrete actions, and {combinations:,} are more than its "
                f"{_MOST_COMBINATIONS:,}. Use ppo or a3c."
            )
