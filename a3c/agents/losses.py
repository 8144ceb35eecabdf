"""The losses of PPO, SAC, TD3 and imitation, as pure functions of tensors."""

import math

import torch
from torch import Tensor

from a3c.agents.base import same_shape
from a3c.networks.distributions import ActionDistribution


def value_loss(values: Tensor, targets: Tensor) -> Tensor:
    """mean((V_t - G_t)^2), over arguments of one shape."""
    same_shape(values=values, targets=targets)
    return torch.nn.functional.mse_loss(values, targets.detach())


def clipped_policy_loss(
    log_probabilities: Tensor, behaviour: Tensor, advantages: Tensor, clip_range: float
) -> tuple[Tensor, Tensor, Tensor]:
    """-mean(min(r * A, clip(r, 1 - e, 1 + e) * A)), where r = pi(a) / behaviour(a), over arguments of one shape.

    Also returned: an estimate of the KL divergence from the behaviour policy, and the share of clipped ratios.
    """
    same_shape(log_probabilities=log_probabilities, behaviour=behaviour, advantages=advantages)
    log_ratios = (log_probabilities - behaviour).clamp(max=20)  # a larger one would overflow
    ratios = log_ratios.exp()
    clipped = ratios.clamp(1 - clip_range, 1 + clip_range)
    loss = -torch.minimum(ratios * advantages, clipped * advantages).mean()
    with torch.no_grad():
        return loss, (log_ratios.expm1() - log_ratios).mean(), (ratios != clipped).float().mean()


def squashed_gaussian(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Returns a = tanh(mean + std * noise) and log pi(a), [N]. The arguments and a are [N, continuous actions]."""
    same_shape(mean=mean, log_std=log_std, noise=noise)
    unsquashed = torch.addcmul(mean, log_std.exp(), noise)
    # log(1 - tanh(u)^2) = 2 * (log 2 + u + logsigmoid(-2u)), which stays finite for any u.
    terms = log_std + 2 * (unsquashed + torch.nn.functional.logsigmoid(-2 * unsquashed))
    constant = mean.shape[-1] * (0.5 * math.log(2 * math.pi) + 2 * math.log(2))
    return unsquashed.tanh(), -(terms + 0.5 * noise.square()).sum(-1) - constant


def soft_value(values: Tensor, choices: Tensor, entropies: Tensor, temperatures: Tensor) -> Tensor:
    """V = sum_c pi(c) * min(Q1, Q2)(c) + sum_k temperature_k * H_k, [N].

    Here c is a combination of the discrete actions, and k tells the discrete from the continuous ones.

    Args:
        values: [2, N, combinations], of the twin critics.
        choices: [N, combinations], log pi(c).
        entropies: [N, K], and temperatures: [K].
    """
    same_shape(one_critics_values=values[0], choices=choices)
    return (values.amin(0) * choices.exp()).sum(-1) + entropies @ temperatures


def twin_critic_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """The mean squared error of both critics' predictions [2, N] against the same targets [N]."""
    same_shape(one_critics_predictions=predictions[0], targets=targets)
    return value_loss(predictions, targets.expand_as(predictions))


def imitation_loss(distribution: ActionDistribution, outputs: Tensor, actions: Tensor, masks: Tensor | None) -> Tensor:
    """The mean of -log pi(a) for a teacher's `actions` [..., width], up to a constant.

    Each Gaussian counts as having a spread of 0.2 here. Its own would shrink to nothing on a teacher without noise.
    """
    fixed = outputs.new_full((*outputs.shape[:-1], distribution.reals), math.log(0.2))
    outputs = torch.cat([outputs[..., : distribution.options + distribution.reals], fixed], -1)
    return -distribution.score(outputs, actions, masks)[0].mean()
