"""Gradient whitening, with the two covariances of Shampoo (Gupta et al. 2018). Before Adam sees the gradient G of a
weight matrix,

    G <- L^(-1/2) G R^(-1/2),   where L and R are running means of G G^T and G^T G.

Adam rescales each weight by itself. But a layer's inputs are correlated, so a few directions make up nearly all of
each gradient. Dividing by the covariances lets the other directions be learned as fast.

Each worker has its own statistics, and gathers them again after a restart.
"""

import functools

import torch
from torch import Tensor, nn

from a3c.agents.recipe.addition import Addition

_WIDEST_INPUT, _WIDEST_OUTPUT = 1024, 128  # a larger covariance would cost more than it saves
_NARROWEST_OUTPUT = 9  # the few outputs of a head are left alone: one direction of logits never has a gradient
_DECAY, _DAMPING, _FIRST_DAMPING = 0.98, 0.003, 0.3  # the last is added, and fades as samples gather
# Adam's first steps are its largest, and without whitening they shift all outputs together. That only disturbs a
# policy, so it is whitened from the first update. A separate critic needs just that shift, so it waits.
_FIRST_INVERSIONS = (1, 2, 3, 5, 7)
# In this worker's updates. With more than two workers the weights move further in each, so the intervals are shorter.
_WARM_UP, _SAMPLE_EVERY, _INVERT_EVERY, _LEAST_INVERT_EVERY = 10, 3, 100, 20
# With few inputs, the features span only a few directions, which drift between two inversions. Whitening would then
# magnify the drift and little else. So this share of the plain gradient is added back, unless there are convolutions.
_PLAIN_SHARE = 0.3
_norm = torch.linalg.vector_norm


class Whitening(Addition):
    setting = "whiten_gradients"

    @functools.cached_property
    def _whitener(self) -> Whitener:
        return Whitener(self.model, self.context.workers)

    def gradients(self) -> None:
        self._whitener.apply()


class Whitener:
    def __init__(self, model: nn.Module, workers: int) -> None:
        self._weights = [
            (
                weight,
                [_Side(size, weight.device) if wanted else None for size, wanted in _sides(weight)],
                () if name.startswith("critic.") else _FIRST_INVERSIONS,
            )
            for name, weight in model.named_parameters()
            if weight.requires_grad and weight.dim() in (2, 4) and weight.numel()
        ]
        self._updates, self._keeps_plain = 0, all(weight.dim() == 2 for weight, _, _ in self._weights)
        self._sample_every = max(1, 2 * _SAMPLE_EVERY // max(2, workers))
        self._invert_every = max(_LEAST_INVERT_EVERY, 2 * _INVERT_EVERY // max(2, workers))

    def apply(self) -> None:
        """G <- L^(-1/2) G R^(-1/2), in place, where L and R are running means of G G^T and G^T G."""
        self._updates += 1
        early = self._updates <= 4 * _WARM_UP
        sample = early or self._updates % self._sample_every == 0
        invert = self._updates % (_WARM_UP if early else self._invert_every) == 0
        for weight, (inputs, outputs), first_inversions in self._weights:
            if weight.grad is None:
                continue
            view = weight.grad if weight.dim() == 2 else weight.grad.permute(0, 2, 3, 1)
            gradient = whitened = view.flatten(1)
            for side, matrix in ((inputs, gradient), (outputs, gradient.T)):
                if side and sample:
                    side.add(matrix)
                if side and (invert or self._updates in first_inversions):
                    side.invert(_DAMPING + _FIRST_DAMPING / self._updates)
            if inputs and inputs.root is not None:
                whitened = whitened @ inputs.root
            if outputs and outputs.root is not None:
                whitened = outputs.root @ whitened
            if whitened is not gradient:
                if self._keeps_plain:
                    whitened.addcmul_(gradient, _norm(whitened) / (_norm(gradient) + 1e-20), value=_PLAIN_SHARE)
                view.copy_(whitened.view_as(view))


def _sides(weight: Tensor) -> list[tuple[int, bool]]:
    outputs, inputs = len(weight), weight[0].numel()
    return [(inputs, 1 < inputs <= _WIDEST_INPUT), (outputs, _NARROWEST_OUTPUT <= outputs <= _WIDEST_OUTPUT)]


class _Side:
    def __init__(self, size: int, device: torch.device) -> None:
        self._covariance = torch.zeros(size, size, device=device)
        self.root: Tensor | None = None  # the inverse square root

    def add(self, matrix: Tensor) -> None:
        self._covariance.addmm_(matrix.T, matrix, beta=_DECAY)

    def invert(self, damping: float) -> None:
        """The covariance is first divided by its mean eigenvalue, so that the gradient keeps its own scale."""
        mean = self._covariance.diagonal().mean()
        if not 0 < mean < torch.inf:  # no gradient yet, or one that was not finite: start again
            self._covariance.zero_()
            return
        damped = self._covariance / mean
        damped.diagonal().add_(damping)
        values, vectors = torch.linalg.eigh(damped)
        self.root = (vectors * values.clamp(min=damping).rsqrt()) @ vectors.T
