"""Encoders: from inputs [N, ...] to features [N, width]."""

import functools
import math
from typing import Any

import torch
from torch import Tensor, nn

from a3c.envs.observations import ObservationPart
from a3c.networks.preprocessor import Features, Preprocessor

_NARROW, _LEAST_UNPADDED, _BOARD_REACH = 64, 7, 3
_ACTIVATIONS: dict[str, Any] = {"tanh": nn.Tanh, "relu": functools.partial(nn.ReLU, inplace=True)}


def orthogonal[Layer: (nn.Linear, nn.Conv2d)](layer: Layer, gain: float = math.sqrt(2)) -> Layer:
    nn.init.orthogonal_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def plan_convolutions(image: ObservationPart, width: int, turns: bool = False) -> list[list[int]]:
    """For each layer: channels, kernel, stride, and the padding of rows and of columns.

    A grid is a small image whose cells each have a meaning. With a small `width`, it keeps 8 features of every cell.
    Only a very small grid is padded: on a larger one, padding is much slower and scores no better.
    In a game with `turns`, a grid is a board. There one wide kernel sees the lines of pieces through each cell.
    """
    side = min(sizes := image.shape[:2])
    if image.grid and turns:
        reach = min(_BOARD_REACH, side - 1)
        return [[32, 2 * reach + 1, 1, reach, reach], [16, 1, 1, 0, 0]]
    if not image.grid:
        layers = [(16, 8, 4) if side >= 64 else (16, 4, 2), (32, 3, 2), (32, 3, 2)]
        layers += [(32, 3, 2)] * max(0, int(math.log2(side / 64)))
    else:
        layers = [(16, 3, 1), (8, 1, 1) if width <= _NARROW else (32, 3, 2 if side > 8 else 1)]
    plan, padded = [], image.grid and side < _LEAST_UNPADDED
    for channels, kernel, stride in layers:
        # Just enough padding that the last rows and columns are seen.
        padding = [kernel // 2 if padded else math.ceil((kernel - size) % stride / 2) for size in sizes]
        sizes = tuple((size + 2 * pad - kernel) // stride + 1 for size, pad in zip(sizes, padding, strict=True))
        plan.append([channels, kernel, stride, *padding])
    return plan


def mlp(inputs: int, width: int, layers: int, activation: str) -> nn.Sequential:
    modules: list[nn.Module] = []
    for size in [inputs] + [width] * (layers - 1):
        modules += [orthogonal(nn.Linear(size, width)), _ACTIVATIONS[activation]()]
    return nn.Sequential(*modules)


class Encoder(nn.Module):
    width: int


class VectorEncoder(Encoder):
    def __init__(self, inputs: int, width: int, layers: int, activation: str, traces: int = 0) -> None:
        super().__init__()
        self.width = width
        self.layers = mlp(inputs, width, layers, activation)
        # History features have a matrix of their own. Whitened together with the inputs, they would slow learning.
        self.recall = orthogonal(nn.Linear(traces, width, bias=False)) if traces else None

    def forward(self, inputs: Features) -> Tensor:
        if self.recall is None:
            return self.layers(inputs.vector)
        assert inputs.traces is not None
        first, *rest = self.layers
        features = first(inputs.vector).addmm_(inputs.traces, self.recall.weight.T)
        for layer in rest:
            features = layer(features)
        return features


class ConvolutionStack(nn.Module):
    """[N, height, width, channels] -> [N, features]. Channels stay last, the layout that CPUs are fast in."""

    def __init__(self, shape: tuple[int, ...], plan: list[list[int]], features: int) -> None:
        super().__init__()
        modules: list[Any] = []
        height, width, depth = shape
        self.shapes = [(height, width, depth)]  # of the image, and then of each layer's result
        for channels, kernel, stride, rows, columns in plan:
            modules += [orthogonal(nn.Conv2d(depth, channels, kernel, stride, (rows, columns))), nn.ReLU(True)]
            height = (height + 2 * rows - kernel) // stride + 1
            width = (width + 2 * columns - kernel) // stride + 1
            depth = channels
            self.shapes.append((height, width, depth))
        self.convolutions = nn.Sequential(*modules)
        for layer in modules[::2]:
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
        self.linear = orthogonal(nn.Linear(height * width * depth, features))
        self.norm = nn.LayerNorm(features)

    def forward(self, image: Tensor) -> Tensor:
        maps = self.convolutions(image.permute(0, 3, 1, 2))
        return self.norm(self.linear(maps.permute(0, 2, 3, 1).flatten(1)))


class ImageEncoder(Encoder):
    """The sum of a convolution stack for each image and a branch for the vector."""

    def __init__(
        self, preprocessor: Preprocessor, plans: list[list[list[int]]], width: int, layers: int, activation: str
    ) -> None:
        super().__init__()
        self.width = width
        shapes = zip(preprocessor.image_shapes, plans, strict=True)
        self.images = nn.ModuleList(ConvolutionStack(shape, plan, width) for shape, plan in shapes)
        self.vector: nn.Module | None = None
        if preprocessor.observation_width:
            self.vector = mlp(preprocessor.width, width, layers, activation)
            self.vector.append(orthogonal(nn.Linear(width, width), 1))
        elif preprocessor.width:  # only the previous action and reward
            self.vector = orthogonal(nn.Linear(preprocessor.width, width, bias=False), 1)

    def forward(self, inputs: Features) -> Tensor:
        branches = [stack(image) for stack, image in zip(self.images, inputs.images, strict=True)]
        if self.vector is not None:
            branches.append(self.vector(inputs.vector))
        return sum(branches[1:], branches[0]).relu()
