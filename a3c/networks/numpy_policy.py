"""A faster copy of the built-in networks' forward pass for one step, in NumPy. You need not read it to follow A3C.

For a small batch, the overhead of each torch call exceeds its arithmetic, and NumPy's overhead is much lower. The
tests check that this file gives the same results as the torch modules.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor, nn

from a3c.networks.actor_critic import ActorCritic, Core, Tower
from a3c.networks.distributions import LOG_STD_RANGE
from a3c.networks.encoders import ConvolutionStack, ImageEncoder, VectorEncoder
from a3c.networks.preprocessor import Features
from a3c.networks.traces import Traces

Array = NDArray[Any]
Layer = Callable[[Array], Array]
_ZERO = np.zeros((), np.float32)  # NumPy is slower to take a number


def for_acting(model: Any) -> NumpyPolicy | TorchPolicy:
    """The NumPy copy, except for an off-policy model, a user's own code, or a GPU."""
    built_in = isinstance(model, ActorCritic) and isinstance(model.actor.encoder, VectorEncoder | ImageEncoder)
    return NumpyPolicy(model) if built_in and next(model.parameters()).is_cpu else TorchPolicy(model)


class TorchPolicy:
    """Any model's `act` and `value`, on arrays and without gradients. `inputs` are as `Preprocessor` gives them."""

    def __init__(self, model: Any) -> None:
        self._model, self._device = model, next(model.parameters()).device

    @torch.no_grad()
    def act(self, inputs: Sequence[Array], state: Array) -> tuple[Array, Array | None, Array]:
        outputs, values, after = self._model.act(*self.tensors(inputs, state))
        return outputs.numpy(force=True), None if values is None else values.numpy(force=True), after.numpy(force=True)

    @torch.no_grad()
    def value(self, inputs: Sequence[Array], state: Array) -> Array:
        return self._model.value(*self.tensors(inputs, state)).numpy(force=True)

    def tensors(self, inputs: Sequence[Array], state: Array) -> tuple[Features, Tensor]:
        return Features.of(inputs).to(self._device), torch.from_numpy(state).to(self._device)


class NumpyPolicy(TorchPolicy):
    """Its arrays are views of the model's weights, so it is never stale."""

    def __init__(self, model: ActorCritic) -> None:
        super().__init__(model)
        self._parameters = [next(model.get_submodule(part).parameters()) for part in model.parts]
        self._addresses: list[int] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return NumpyPolicy, (self._model,)

    @np.errstate(all="ignore")  # as torch does; what is not finite is dropped at the push
    def act(self, inputs: Sequence[Array], state: Array) -> tuple[Array, Array | None, Array]:
        self._follow_weights()
        size, values = self._actor.state_size, None
        features, after = self._actor.step(inputs, state[:, :size] if size else state)
        outputs = self._actor.heads["policy"](features)
        if self._log_std is not None:
            spreads = np.minimum(np.maximum(self._log_std, LOG_STD_RANGE[0]), LOG_STD_RANGE[1])
            outputs = np.concatenate([outputs, spreads[None].repeat(len(outputs), 0)], 1)
        if self._critic is self._actor or size:
            if self._critic is not self._actor:
                features, critic_after = self._critic.step(inputs, state[:, size:])
                after = np.concatenate([after, critic_after], 1)
            values = self._critic.heads["value"](features)[:, 0]
        return outputs, values, self._traces(inputs[0], state) if self._traces else after

    @np.errstate(all="ignore")
    def value(self, inputs: Sequence[Array], state: Array) -> Array:
        self._follow_weights()
        start = 0 if self._critic is self._actor else self._actor.state_size
        return self._critic.heads["value"](self._critic.step(inputs, state[:, start:])[0])[:, 0]

    def _follow_weights(self) -> None:
        """Rebuilds the views if the weights have moved in memory, as they do at a model's first pull."""
        addresses = [parameter.data_ptr() for parameter in self._parameters]
        if addresses != self._addresses:
            model, self._addresses = self._model, addresses
            self._actor = _Tower(model.actor)
            self._critic = _Tower(model.critic) if model.critic else self._actor
            self._traces = _traces(model.traces) if model.traces else None
            self._log_std = _array(model.actor.log_std) if model.distribution.reals else None


class _Tower:
    def __init__(self, tower: Tower) -> None:
        encoder: Any = tower.encoder
        self._pictured, self.state_size = isinstance(encoder, ImageEncoder), tower.state_size
        self._stacks = [_stack(stack) for stack in encoder.images] if self._pictured else []
        vector = encoder.vector if self._pictured else encoder.layers
        self._vector = None if vector is None else _layer(vector)
        self._recalling = None if self._pictured or encoder.recall is None else _recalling(encoder)
        self._core = _core(tower.core) if tower.core else None
        self.heads = {name: _layer(head) for name, head in tower.heads.items()}

    def step(self, inputs: Sequence[Array], state: Array) -> tuple[Array, Array]:
        """`state` is the core's, or else the traces."""
        if self._recalling:
            return self._recalling(inputs[0], state), state
        branches = [stack(image) for stack, image in zip(self._stacks, inputs[1:], strict=True)]
        if self._vector:
            branches.append(self._vector(inputs[0]))
        features = _relu(sum(branches[1:], branches[0])) if self._pictured else branches[0]
        if not self._core:
            return features, state
        hidden, state = self._core(features, state)
        return features + hidden, state


def _stack(stack: ConvolutionStack) -> Layer:
    convolutions = map(_Convolution, list(stack.convolutions)[::2], stack.shapes[:-1], strict=True)
    return _chain(*convolutions, _layer(stack.linear), _layer(stack.norm))


def _chain(*layers: Layer) -> Layer:
    def forward(values: Array) -> Array:
        for layer in layers:
            values = layer(values)
        return values

    return forward


class _Convolution:
    """With its ReLU: each patch is gathered into a row, and one matrix product does the rest."""

    def __init__(self, layer: Any, shape: tuple[int, int, int]) -> None:
        (kernel, _), (stride, _), (rows, columns) = layer.kernel_size, layer.stride, layer.padding
        height, width, depth = self._shape = shape
        self._weight, self._bias = _array(layer.weight).transpose(0, 2, 3, 1), _array(layer.bias)[None]
        self._padded = (height + 2 * rows, width + 2 * columns, depth)
        self._inside = np.s_[:, rows : rows + height, columns : columns + width]
        # Patches are made of runs of this many neighbouring numbers, each of which is copied as one.
        self._run = depth * math.gcd(kernel, stride, self._padded[1])
        places = np.arange(math.prod(self._padded)).reshape(self._padded)
        patches = sliding_window_view(places, (kernel, kernel, depth))[::stride, ::stride]
        self._runs = patches.reshape(-1, self._run)[:, 0] // self._run
        self._positions = patches.shape[0] * patches.shape[1]
        self._zeros = np.zeros(self._positions * len(self._weight), np.float32)

    def __call__(self, maps: Array) -> Array:
        """[N, height, width, channels], or the same flat. The result is flat."""
        count, weight = len(maps), self._weight.reshape(len(self._weight), -1).T.copy()
        if self._shape != self._padded:
            inside, maps = maps, np.zeros((count, *self._padded), np.float32)
            maps[self._inside] = inside.reshape(count, *self._shape)
        patches = maps.reshape(count, -1, self._run).take(self._runs, 1, mode="wrap")  # the mode that checks least
        # Picture by picture, and with nothing transposed, OpenBLAS multiplies without first copying its operands.
        rows = (patches.reshape(count, self._positions, -1) @ weight).reshape(count, -1)
        # NumPy is several times faster along long rows, and against an array than against a number.
        rows += self._bias.repeat(self._positions, 0).ravel()
        return np.maximum(rows, self._zeros, out=rows)


def _layer(module: nn.Module) -> Layer:
    if isinstance(module, nn.Sequential):
        return _chain(*map(_layer, module))
    if isinstance(module, nn.Tanh | nn.ReLU):
        return np.tanh if isinstance(module, nn.Tanh) else _relu
    weight, bias = _array(module.weight), 0 if module.bias is None else _array(module.bias)
    if isinstance(module, nn.Linear):
        transposed = weight.T
        return lambda values: values.dot(transposed) + bias
    assert isinstance(module, nn.LayerNorm)
    averaging, eps = np.full((len(weight), 1), 1 / len(weight), np.float32), module.eps

    def normalise(values: Array) -> Array:
        centred = values - np.dot(values, averaging)
        return centred / np.sqrt(np.dot(centred * centred, averaging) + eps) * weight + bias

    return normalise


def _recalling(encoder: VectorEncoder) -> Callable[[Array, Array], Array]:
    assert encoder.recall is not None
    first, rest, recall = _layer(encoder.layers[0]), _layer(encoder.layers[1:]), _array(encoder.recall.weight)
    return lambda vector, traces: rest(first(vector) + traces.dot(recall.T))


def _traces(traces: Traces) -> Callable[[Array, Array], Array]:
    """`keep` and `write`, which are constants over the slots, become matrices over the flat state."""
    projection, constant, (later, first) = map(_array, (traces.projection, traces.constant, traces.write))
    identity = np.eye(len(constant), dtype=np.float32)
    keep, write, write_first = (np.kron(each.T, identity) for each in (_array(traces.keep), later, first - later))

    def step(vector: Array, state: Array) -> Array:
        seen = vector.dot(projection) + constant
        after = state.dot(keep)
        after += seen.dot(write)
        if np.count_nonzero(begun := state[:, len(constant) - 1]) < len(state):
            after += (seen * (begun == 0)[:, None]).dot(write_first)
        return after

    return step


def _core(core: Core) -> Callable[[Array, Array], tuple[Array, Array]]:
    input_weight, hidden_weight, input_bias, hidden_bias = map(_array, core.rnn.parameters())
    width = core.rnn.hidden_size
    first, second, third, fourth = (np.s_[:, gate * width : (gate + 1) * width] for gate in range(4))

    def lstm(features: Array, state: Array) -> tuple[Array, Array]:
        sums = _gate_sums(features, input_weight) + _gate_sums(state[first], hidden_weight) + (input_bias + hidden_bias)
        gates = _sigmoid(sums)
        cell = gates[second] * state[second] + gates[first] * np.tanh(sums[third])
        hidden = gates[fourth] * np.tanh(cell)
        return hidden, np.concatenate([hidden, cell], 1)

    def gru(features: Array, state: Array) -> tuple[Array, Array]:
        seen, recalled = np.dot(features, input_weight.T) + input_bias, np.dot(state, hidden_weight.T) + hidden_bias
        gates = _sigmoid(seen + recalled)
        proposal = np.tanh(seen[third] + gates[first] * recalled[third])
        hidden = proposal + gates[second] * (state - proposal)
        return hidden, hidden

    return lstm if isinstance(core.rnn, nn.LSTM) else gru


def _gate_sums(values: Array, weight: Array) -> Array:
    """`values @ weight.T`, in the order for which OpenBLAS does not first copy a tall `weight`."""
    return np.dot(weight, values.T.copy()).T


def _sigmoid(values: Array) -> Array:
    return 1 / (1 + np.exp(-values))


def _relu(values: Array) -> Array:
    return np.maximum(values, _ZERO)


def _array(parameter: Any) -> Array:
    return parameter.detach().numpy()
