"""Returns and losses, as pure functions of tensors."""

import math

import numpy as np
import torch
from torch import Tensor

from a3c.errors import ConfigError


def generalized_advantages(
    rewards: Tensor, discounts: Tensor, values: Tensor, bootstrap: Tensor, gae_lambda: float
) -> Tensor:
    """A_t = delta_t + lambda * d_t * A_{t+1}, where delta_t = r_t + d_t * V_{t+1} - V_t.

    The result has no gradient. Add `values` to it for the critic's targets.

    Args:
        rewards: [T, ...]. At a time limit, add gamma * V(final observation) to the reward.
        discounts: [T, ...]; gamma, or 0 where an episode ended.
        values: [T, ...], of the states in which the actions were taken.
        bootstrap: [...], the value of the state after the last step.
    """
    return vtrace_advantages(rewards, discounts, values, bootstrap, gae_lambda, None)


def vtrace_advantages(
    rewards: Tensor, discounts: Tensor, values: Tensor, bootstrap: Tensor, gae_lambda: float, weights: Tensor | None
) -> Tensor:
    """A_t = w_t * (delta_t + lambda * d_t * A_{t+1}), for actions of another policy (Espeholt et al. 2018).

    As `generalized_advantages`, with `weights` [T, ...] from `importance_weights`, or None for all 1.
    """
    _same_shape(rewards=rewards, discounts=discounts, values=values)
    _same_shape(bootstrap=bootstrap, one_step_of_values=values[0])
    reward, discount, value, last = (x.detach().cpu().numpy() for x in (rewards, discounts, values, bootstrap))
    advantages = reward + discount * np.concatenate([value[1:], last[None]]) - value
    decay = gae_lambda * discount
    if weights is not None:
        weight = weights.cpu().numpy()
        advantages, decay = weight * advantages, weight * decay
    for time in range(len(advantages) - 2, -1, -1):
        advantages[time] += decay[time] * advantages[time + 1]
    return torch.from_numpy(advantages).to(values.device)


def policy_gradient_loss(log_probabilities: Tensor, advantages: Tensor) -> Tensor:
    """-mean(log pi(a_t) * A_t), over arguments of one shape."""
    _same_shape(log_probabilities=log_probabilities, advantages=advantages)
    return -(log_probabilities * advantages.detach()).mean()


def importance_weights(log_probabilities: Tensor, behaviour: Tensor) -> Tensor:
    """min(1, pi(a) / behaviour(a)), without a gradient, over arguments of one shape (Espeholt et al. 2018)."""
    _same_shape(log_probabilities=log_probabilities, behaviour=behaviour)
    return (log_probabilities - behaviour).detach().clamp(max=0).exp()


def divergence(log_probabilities: Tensor, behaviour: Tensor) -> Tensor:
    """An estimate of KL(behaviour, pi) from the actions taken, without a gradient."""
    _same_shape(log_probabilities=log_probabilities, behaviour=behaviour)
    log_ratios = (log_probabilities.detach() - behaviour).clamp(max=20)
    return (log_ratios.expm1() - log_ratios).mean()


def value_loss(values: Tensor, targets: Tensor) -> Tensor:
    """mean((V_t - G_t)^2), over arguments of one shape."""
    _same_shape(values=values, targets=targets)
    return torch.nn.functional.mse_loss(values, targets.detach())


def clipped_policy_loss(
    log_probabilities: Tensor, behaviour: Tensor, advantages: Tensor, clip_range: float
) -> tuple[Tensor, Tensor, Tensor]:
    """-mean(min(r * A, clip(r, 1 - e, 1 + e) * A)), where r = pi(a) / behaviour(a), over arguments of one shape.

    Also returned: an estimate of the KL divergence from the behaviour policy, and the share of clipped ratios.
    """
    _same_shape(log_probabilities=log_probabilities, behaviour=behaviour, advantages=advantages)
    log_ratios = (log_probabilities - behaviour).clamp(max=20)  # a larger one would overflow
    ratios = log_ratios.exp()
    clipped = ratios.clamp(1 - clip_range, 1 + clip_range)
    loss = -torch.minimum(ratios * advantages, clipped * advantages).mean()
    with torch.no_grad():
        return loss, divergence(log_probabilities, behaviour), (ratios != clipped).float().mean()


def squashed_gaussian(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """a = tanh(mean + std * noise), each [N, reals], and log pi(a), [N]."""
    _same_shape(mean=mean, log_std=log_std, noise=noise)
    unsquashed = torch.addcmul(mean, log_std.exp(), noise)
    # log(1 - tanh(u)^2) = 2 * (log 2 + u + logsigmoid(-2u)), which stays finite for any u.
    terms = log_std + 2 * (unsquashed + torch.nn.functional.logsigmoid(-2 * unsquashed))
    constant = mean.shape[-1] * (0.5 * math.log(2 * math.pi) + 2 * math.log(2))
    return unsquashed.tanh(), -(terms + 0.5 * noise.square()).sum(-1) - constant


def soft_value(values: Tensor, choices: Tensor, entropies: Tensor, temperatures: Tensor) -> Tensor:
    """V = sum_c pi(c) * min(Q1, Q2)(c) + sum_k temperature_k * H_k, [N].

    Args:
        values: [2, N, combinations], of the twin critics.
        choices: [N, combinations], log-probabilities.
        entropies: [N, K], and temperatures: [K].
    """
    _same_shape(one_critics_values=values[0], choices=choices)
    return (values.amin(0) * choices.exp()).sum(-1) + entropies @ temperatures


def twin_critic_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """The mean squared error of both critics' predictions [2, N] against the same targets [N]."""
    _same_shape(one_critics_predictions=predictions[0], targets=targets)
    return value_loss(predictions, targets.expand_as(predictions))


def _same_shape(**tensors: Tensor) -> None:
    """[T] against [T, 1] would broadcast silently."""
    if len({tensor.shape for tensor in tensors.values()}) > 1:
        shapes = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in tensors.items())
        raise ConfigError(f"these must have one shape: {shapes}.")
