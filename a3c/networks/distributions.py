"""The policy's distribution over actions: independent categoricals and Gaussians.

An action of any space is one vector. These three counts describe it, here and throughout the package:

    choices   the discrete parts; each is an index, drawn from a categorical
    options   the values that all those parts can take, and so the number of logits
    reals     the continuous parts; each is drawn from a Gaussian

A network's *outputs* are [..., options + 2 * reals]: logits, then means, then log standard deviations.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from a3c.envs.actions import ActionCodec

# Finite, so that an illegal option adds 0 * log 0 = 0 to the entropy, not NaN.
ILLEGAL = -1e30
LOG_STD_RANGE, INITIAL_LOG_STD = (-5.0, 2.0), -0.5
_HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


def with_log_std(policy: Tensor, log_std: Tensor) -> Tensor:
    """Appends the learned, state-independent `log_std` [reals] to logits and means [..., options + reals]."""
    bounded = _Bounded.apply(log_std) if torch.is_grad_enabled() else log_std.clamp(*LOG_STD_RANGE)
    return torch.cat([policy, bounded.expand(*policy.shape[:-1], -1)], -1)


class _Bounded(torch.autograd.Function):
    """A clamp that lets a gradient through if it points back inside. With torch's, a value outside would be stuck."""

    @staticmethod
    def forward(ctx: Any, log_std: Tensor) -> Tensor:
        bounded = log_std.clamp(*LOG_STD_RANGE)
        ctx.excess = log_std - bounded
        return bounded

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient * (gradient * ctx.excess >= 0)


class ActionDistribution:
    """Pure functions of a network's outputs. Choices of unequal size are padded with illegal options."""

    def __init__(self, codec: ActionCodec, squashed: bool = False) -> None:
        """If `squashed`, `sample` passes the reals through tanh; `score` does not apply then."""
        self.squashed = squashed
        self.choices, self.options, self.reals = codec.choices, codec.options, codec.reals
        self.reach = torch.tensor(codec.reach, dtype=torch.float32)  # of each real's Box, either side of 0
        self._widest = max(codec.counts, default=1)
        self._real = np.arange(self._widest) < np.array(codec.counts, np.int64)[:, None]
        self._ragged = not self._real.all()
        self._padded = np.where(self._real, codec.offsets[:, None] + np.arange(self._widest), 0)

    def sample(
        self,
        outputs: NDArray[np.float32],
        mask: NDArray[np.bool_] | None,
        random: np.random.Generator | None,
        noise: NDArray[Any] | None = None,
        gumbel: NDArray[Any] | None = None,
    ) -> NDArray[np.float32]:
        """Action vectors [N, width]; the likeliest ones if `random` is None.

        Args:
            outputs: [N, options + 2 * reals].
            mask: [N, options], the legal options.
            noise: [N, reals] of unit variance, to use in place of independent draws.
            gumbel: [N, options], likewise for the discrete actions.
        """
        actions = np.empty((len(outputs), self.choices + self.reals), np.float32)
        if self.choices:
            logits: NDArray[Any] = outputs[:, : self.options]
            if random is not None:
                logits = logits + (random.gumbel(size=logits.shape) if gumbel is None else gumbel)
            if mask is not None:
                logits = np.where(mask, logits, -np.inf)
            if self._ragged:
                logits = np.where(self._real, logits[:, self._padded], -np.inf)
            actions[:, : self.choices] = logits.reshape(len(outputs), self.choices, -1).argmax(-1)
        if self.reals:
            reals: NDArray[Any] = outputs[:, self.options : self.options + self.reals]
            if random is not None:
                noise = random.standard_normal(reals.shape) if noise is None else noise
                reals = reals + np.exp(outputs[:, self.options + self.reals :]) * noise
            actions[:, self.choices :] = np.tanh(reals) if self.squashed else reals
        return actions

    def log_probabilities(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        """The log-probability of every option: [..., choices, options of the widest choice]."""
        logits = outputs[..., : self.options] if self.reals else outputs
        if mask is not None:
            logits = logits.masked_fill(~mask, ILLEGAL)
        if self._ragged:
            real = torch.as_tensor(self._real, device=logits.device)
            return logits[..., self._padded].masked_fill(~real, ILLEGAL).log_softmax(-1)
        return logits.unflatten(-1, (self.choices, self._widest)).log_softmax(-1)

    def mean_log_probability(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        """A scalar: the mean over each choice's legal options, summed over the choices, and averaged over the rest."""
        every = self.log_probabilities(outputs, mask)
        if mask is not None or self._ragged:
            legal = every > ILLEGAL / 2
            every = (every * legal).sum(-1) / legal.sum(-1)
        return every.mean() * self.choices

    def unpadded(self, by_choice: Tensor) -> Tensor:
        """[..., choices, widest] -> [..., options]."""
        return by_choice[..., torch.from_numpy(self._real)] if self._ragged else by_choice.flatten(-2)

    def gaussian(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The means and log standard deviations, each [..., reals]."""
        middle = self.options + self.reals
        return outputs[..., self.options : middle], outputs[..., middle:]

    def divergence(self, before: Tensor, after: Tensor, mask: Tensor | None) -> Tensor:
        """KL(before, after) between two policies' outputs: [...], summed over the parts."""
        terms = []
        if self.choices:
            old, new = self.log_probabilities(before, mask), self.log_probabilities(after, mask)
            terms.append((old.exp() * (old - new)).sum((-2, -1)))
        if self.reals:
            (old_mean, old_log_std), (mean, log_std) = self.gaussian(before), self.gaussian(after)
            distance, narrowing = (mean - old_mean) * (-log_std).exp(), old_log_std - log_std
            terms.append((0.5 * (distance.square() + (2 * narrowing).expm1()) - narrowing).sum(-1))
        return sum(terms[1:], terms[0])

    def score(self, outputs: Tensor, actions: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """The log-probability of `actions` [..., width] and the entropy: each [...], summed over the parts."""
        terms = []
        if self.choices:
            every = self.log_probabilities(outputs, mask)
            taken = every.gather(-1, actions[..., : self.choices, None].long())
            terms.append((taken.sum((-2, -1)), -(every.exp() * every).sum((-2, -1))))
        if self.reals:
            mean, log_std = self.gaussian(outputs)
            distance = (actions[..., self.choices :] - mean) * (-log_std).exp()
            spread = log_std.sum(-1) + self.reals * _HALF_LOG_TAU
            terms.append((-0.5 * distance.square().sum(-1) - spread, spread + self.reals / 2))
        if len(terms) == 1:
            return terms[0]
        return terms[0][0] + terms[1][0], terms[0][1] + terms[1][1]
