"""The gradients of SAC and TD3 without autograd, for the networks that have a NumPy twin. See sac.py and td3.py."""

import math
from typing import Any

import numpy as np
import torch

from a3c.agents.actor_q import ActorQLearner
from a3c.agents.base import Context, Metrics, explained_variance
from a3c.agents.off_policy import OffPolicyAgent
from a3c.config.algorithms import SAC, TD3, OffPolicyActorCritic
from a3c.data.replay import Minibatch
from a3c.networks.actor_q import ActorQ
from a3c.networks.numpy_actor_q import MLP, Array, gaussian, spread_slope


class _NumpyLearner[Config: OffPolicyActorCritic](ActorQLearner[Config]):
    batches_at_once = 8  # transitions are small here, so drawing eight batches costs little more than one

    def __init__(self, agent: OffPolicyAgent[Config], context: Context, model: ActorQ) -> None:
        super().__init__(agent, context, model)
        self.store.pull(model)
        self._actor, self._critics = MLP.of_actor(model.actor), MLP(model.critic.layers, model.critic.relu)
        self._target_critics = MLP(model.target_critic.layers, model.critic.relu)

    def _fit_critics(self, batch: Minibatch, next_values: Array) -> Metrics:
        targets = batch.rewards.numpy() + batch.discounts.numpy() * next_values
        errors = self._critics(_joined(batch.inputs.vector.numpy(), batch.actions.numpy())) - targets[:, None]
        self._critics.backward(errors / len(targets))
        explained = explained_variance(targets + errors[0, :, 0], targets)
        return {"value_loss": float(np.vdot(errors, errors)) / errors.size, "explained_variance": explained}


class NumpySACLearner(_NumpyLearner[SAC]):
    @np.errstate(all="ignore")  # what is not finite is dropped at the push
    def gradients(self, batch: Minibatch, of_actor: bool) -> Metrics:
        log_temperatures: Any = self.model.temperature["log"]
        temperature = float(np.exp(log_temperatures.detach().numpy()[1]))
        vector = batch.next_inputs.vector.numpy()
        reals, entropies, _, _ = self._draw(vector)
        values = self._target_critics(_joined(vector, reals))[..., 0]
        fit = self._fit_critics(batch, np.minimum(*values) + temperature * entropies)
        if not of_actor:
            return fit

        vector = batch.inputs.vector.numpy()
        reals, entropies, log_std, offsets = self._draw(vector)
        (count, width), values = reals.shape, self._critics(_joined(vector, reals))
        lesser = (1 + np.sign(values[::-1] - values)) / 2
        of_reals = self._critics.input_gradient(lesser / -count, width)
        # tanh's slope is 1 - a^2, and the logarithm of that, in the entropy, has a slope of -2a.
        of_means = of_reals * (1 - reals * reals) + (2 * temperature / count) * reals
        of_spreads = (of_means * offsets - temperature / count) * spread_slope(log_std)
        self._actor.backward(_joined(of_means, of_spreads)[None])
        entropy = float(entropies.sum()) / count
        log_temperatures.grad.numpy()[1] = entropy + width
        policy = -float(np.vdot(lesser, values)) / count - temperature * entropy
        return {"policy_loss": policy, **fit, "entropy": entropy, "temperature": temperature}

    def _draw(self, vector: Array) -> tuple[Array, Array, Array, Array]:
        """Returns sampled actions, -log pi of each, the log standard deviations, and the noise that was added."""
        mean, log_std = gaussian(self._actor(vector)[0])
        noise = _noise_like(mean)
        offsets = np.exp(log_std) * noise
        unsquashed = mean + offsets
        reals = np.tanh(unsquashed)
        # log(1 - tanh(u)^2) = -2 * (|u| - log(1 + tanh|u|)), which stays finite for any u.
        terms = log_std + 0.5 * noise * noise - 2 * (np.abs(unsquashed) - np.log(1 + np.abs(reals)))
        return reals, terms.sum(1) + mean.shape[1] * 0.5 * math.log(2 * math.pi), log_std, offsets


class NumpyTD3Learner(_NumpyLearner[TD3]):
    def __init__(self, agent: OffPolicyAgent[TD3], context: Context, model: ActorQ) -> None:
        super().__init__(agent, context, model)
        self._target_actor = MLP.of_actor(model.target_actor)

    @np.errstate(all="ignore")
    def gradients(self, batch: Minibatch, of_actor: bool) -> Metrics:
        vector = batch.next_inputs.vector.numpy()
        reals = np.tanh(self._target_actor(vector)[0])
        noise = _noise_like(reals).clip(-2.5, 2.5) * self.config.target_noise
        values = self._target_critics(_joined(vector, (reals + noise).clip(-1, 1)))[..., 0]
        fit = self._fit_critics(batch, np.minimum(*values))
        if not of_actor:
            return fit

        vector = batch.inputs.vector.numpy()
        reals = np.tanh(self._actor(vector)[0])
        values = self._critics(_joined(vector, reals), 1)
        of_reals = self._critics.input_gradient(np.full_like(values, -1 / len(reals)), reals.shape[1])
        self._actor.backward((of_reals * (1 - reals * reals))[None])
        return {"policy_loss": -float(values.sum()) / len(reals), **fit}


def _joined(left: Array, right: Array) -> Array:
    return np.concatenate([left, right], 1)


def _noise_like(values: Array) -> Array:
    return torch.randn_like(torch.from_numpy(values)).numpy()
