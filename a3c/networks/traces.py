"""History features (`core="traces"`): a memory that is a fixed linear function of the episode's earlier inputs.

They hold the last four inputs, two running means, and the episode's first input. Nothing in them is learned, so no
gradient has to flow back through time, and a loss can take a rollout's steps in any order.
"""

import math

import torch
from torch import Tensor, nn

from a3c.networks.preprocessor import Preprocessor

_LAGS, _SPANS = 4, (8, 64)  # the last inputs, and running means over about so many steps
_SLOTS = _LAGS + len(_SPANS) + 1  # the last one holds the episode's first input
_WIDEST = 16  # more inputs are projected down
_SIZE = 0.25  # the norm of one remembered input. It is small, so that needless memory does not disturb learning.


def traces_size(inputs: int) -> int:
    return _SLOTS * (min(inputs, _WIDEST) + 1)


class Traces(nn.Module):
    """slots <- keep @ slots + write * (input @ projection + constant).

    The constant shows the network how long the episode has lasted. The matrices are frozen parameters, so that a
    checkpoint holds them.
    """

    def __init__(self, preprocessor: Preprocessor) -> None:
        super().__init__()
        inputs, self.state_size = preprocessor.width, traces_size(preprocessor.width)
        active = max(1, sum(part.leaf.size for part in preprocessor.parts))  # a one-hot part has one
        gain, width = _SIZE / math.sqrt(active), min(inputs, _WIDEST)
        projection = torch.eye(width) if width == inputs else torch.randn(inputs, width) / math.sqrt(width)
        constant, keep, write = torch.zeros(width + 1), torch.zeros(_SLOTS, _SLOTS), torch.zeros(2, _SLOTS)
        constant[-1] = gain
        keep[1:_LAGS, : _LAGS - 1] = torch.eye(_LAGS - 1)
        write[:, 0] = 1
        for slot, span in enumerate(_SPANS, _LAGS):
            keep[slot, slot], write[:, slot] = 1 - 1 / span, 1 / span
        keep[-1, -1] = write[1, -1] = 1
        self.projection = nn.Parameter(nn.functional.pad(gain * projection, (0, 1)), requires_grad=False)
        self.constant, self.keep = nn.Parameter(constant, requires_grad=False), nn.Parameter(keep, requires_grad=False)
        self.write = nn.Parameter(write[..., None], requires_grad=False)  # later in an episode, and at its start

    def step(self, vector: Tensor, state: Tensor) -> Tensor:
        """The state [B, state_size] after the inputs [B, width]."""
        slots = state.unflatten(1, (_SLOTS, -1))
        write = torch.where(slots[:, :1, -1:] == 0, self.write[1], self.write[0])
        return (self.keep @ slots + write * (vector @ self.projection + self.constant)[:, None]).flatten(1)

    def unroll(self, vectors: Tensor, state: Tensor, first: Tensor) -> Tensor:
        """The state before each step, [T, B, state_size]."""
        states = []
        for vector, starts in zip(vectors, first, strict=True):
            states.append(state * ~starts[:, None])
            state = self.step(vector, states[-1])
        return torch.stack(states)
