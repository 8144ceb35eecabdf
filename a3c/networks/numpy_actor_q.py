"""A faster copy of `ActorQ` for vectors and Box actions, in NumPy, with its backward pass written out.

At these sizes autograd's bookkeeping costs about as much as the arithmetic. The tests compare the two.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from a3c.networks.actor_critic import Tower
from a3c.networks.actor_q import SPREAD_OFFSET, ActorQ
from a3c.networks.distributions import LOG_STD_RANGE
from a3c.networks.encoders import VectorEncoder

Array = NDArray[Any]


def has_numpy_twin(model: ActorQ) -> bool:
    plain = isinstance(model.actor.encoder, VectorEncoder) and model.critic.encoder is None
    return plain and not model.counts and next(model.parameters()).is_cpu


class MLP:
    """K networks of one shape, side by side. It reads a model's own memory, and writes the gradients there.

    A model's first pull moves that memory, so it must come first.
    """

    def __init__(self, layers: Sequence[Sequence[Tensor]], relu: bool) -> None:
        """`layers` are pairs of a weight and a bias: a `Linear`'s, or [K, inputs, outputs] and [K, 1, outputs]."""
        self._layers = [_arrays(*layer) for layer in layers]
        self._gradients = [_arrays(weight.grad, bias.grad) for weight, bias in layers]
        self._relu, self._zeros = relu, np.zeros(0, np.float32)
        self._inputs: list[Array] = []  # of each layer, in the last pass

    @classmethod
    def of_actor(cls, actor: Tower) -> MLP:
        modules = list(actor.modules())
        layers = [(each.weight, each.bias) for each in modules if isinstance(each, nn.Linear)]
        return cls(layers, any(isinstance(each, nn.ReLU) for each in modules))

    def __call__(self, values: Array, count: int | None = None) -> Array:
        """[N, inputs] -> [K, N, outputs], through all K networks or the first `count`."""
        self._inputs = []
        for weight, bias in self._layers:
            if self._inputs:
                self._activate(values)
            self._inputs.append(values)
            values = values @ weight[:count]
            values += bias[:count]
        return values

    def backward(self, gradient: Array) -> None:
        """Sets the gradient of every weight, given the `gradient` [K, N, outputs] of the last forward pass's result."""
        ones = np.ones((1, gradient.shape[1]), np.float32)  # a product sums rows faster than `sum` does
        for number in reversed(range(len(self._layers))):
            of_weight, of_bias = self._gradients[number]
            np.matmul(self._inputs[number].swapaxes(-1, -2), gradient, out=of_weight)
            np.matmul(ones, gradient, out=of_bias)
            if number:
                gradient = self._before(number, gradient)

    def input_gradient(self, gradient: Array, last: int) -> Array:
        """Like `backward`, but returns the gradient of the `last` few inputs, [N, last], and sets no weight's."""
        for number in range(len(self._layers) - 1, 0, -1):
            gradient = self._before(number, gradient)
        return (gradient @ self._layers[0][0][: len(gradient), -last:].swapaxes(1, 2)).sum(0)

    def _activate(self, values: Array) -> None:
        if not self._relu:
            np.tanh(values, out=values)
            return
        if len(self._zeros) < values.size:  # NumPy is several times faster against an array than against a number
            self._zeros = np.zeros(values.size, np.float32)
        np.maximum(values, self._zeros[: values.size].reshape(values.shape), out=values)

    def _before(self, number: int, gradient: Array) -> Array:
        """The gradient before a layer and the activation that feeds it."""
        weight, inputs = self._layers[number][0][: len(gradient)].swapaxes(1, 2), self._inputs[number]
        gradient = gradient @ weight if gradient.shape[2] > 1 else gradient * weight
        gradient *= inputs > 0 if self._relu else 1 - inputs * inputs
        return gradient


def gaussian(outputs: Array) -> tuple[Array, Array]:
    """SAC's means and log standard deviations, each [N, reals], from its last layer's [N, 2 * reals]."""
    reals, (low, high) = outputs.shape[1] // 2, LOG_STD_RANGE
    return outputs[:, :reals], (high + low) / 2 + (high - low) / 2 * np.tanh((outputs[:, reals:] + SPREAD_OFFSET) / 2)


def spread_slope(log_std: Array) -> Array:
    """How `gaussian`'s second result changes with the layer's output."""
    low, high = LOG_STD_RANGE
    return (log_std - low) * (high - log_std) / (high - low)


def _arrays(weight: Any, bias: Any) -> tuple[Array, Array]:
    weight, bias = weight.detach().numpy(), bias.detach().numpy()
    return (weight, bias) if weight.ndim == 3 else (weight.T[None], bias[None, None])
