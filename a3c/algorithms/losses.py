"""Returns and losses, as pure functions of tensors."""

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
    _same_shape(rewards=rewards, discounts=discounts, values=values)
    _same_shape(bootstrap=bootstrap, one_step_of_values=values[0])
    reward, discount, value, last = (x.detach().cpu().numpy() for x in (rewards, discounts, values, bootstrap))
    advantages = reward + discount * np.concatenate([value[1:], last[None]]) - value
    decay = gae_lambda * discount
    for time in range(len(advantages) - 2, -1, -1):
        advantages[time] += decay[time] * advantages[time + 1]
    return torch.from_numpy(advantages).to(values.device)


def policy_gradient_loss(log_probabilities: Tensor, advantages: Tensor) -> Tensor:
    """-mean(log pi(a_t) * A_t), over arguments of one shape."""
    _same_shape(log_probabilities=log_probabilities, advantages=advantages)
    return -(log_probabilities * advantages.detach()).mean()


def value_loss(values: Tensor, targets: Tensor) -> Tensor:
    """mean((V_t - G_t)^2), over arguments of one shape."""
    _same_shape(values=values, targets=targets)
    return torch.nn.functional.mse_loss(values, targets.detach())


def _same_shape(**tensors: Tensor) -> None:
    """[T] against [T, 1] would broadcast silently."""
    if len({tensor.shape for tensor in tensors.values()}) > 1:
        shapes = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in tensors.items())
        raise ConfigError(f"these must have one shape: {shapes}.")
