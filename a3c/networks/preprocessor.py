"""From a timestep to the float tensors that a network takes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from a3c.config.run import Network
from a3c.envs.actions import ActionCodec
from a3c.envs.observations import ObservationPart, TimeStep
from a3c.networks.normalizer import Normalizer

VECTOR_CLIP, IMAGE_CLIP = 10.0, 5.0


class Features(NamedTuple):
    vector: Tensor  # [..., width]: the parts that are no images, then the previous action and reward
    images: tuple[Tensor, ...]  # each [..., height, width, channels]
    traces: Tensor | None = None  # [..., size]: the history features, if acting has already computed them

    @classmethod
    def of(cls, arrays: Sequence[NDArray[Any]]) -> Features:
        """From the vector, followed by each image."""
        return cls(torch.from_numpy(arrays[0]), tuple(map(torch.from_numpy, arrays[1:])))

    def map(self, function: Callable[[Tensor], Tensor]) -> Features:
        traces = None if self.traces is None else function(self.traces)
        return Features(function(self.vector), tuple(map(function, self.images)), traces)

    def at(self, index: Any) -> Features:
        return self.map(lambda tensor: tensor[index])

    def to(self, device: torch.device) -> Features:
        return self if device.type == "cpu" else self.map(lambda tensor: tensor.to(device))


class Preprocessor:
    """Normalises, one-hot encodes and joins. It works in NumPy, whose small operations cost less than torch's.

    With `previous_observation`, a vector part is followed by its last value, and an image gets channels
    for its change since then; a user's module gets the last image itself. Every previous input is zero at the start
    of an episode.
    """

    def __init__(self, parts: list[ObservationPart], actions: ActionCodec, network: Network) -> None:
        self.parts, self.actions, self.network = parts, actions, network
        self.normalizer = Normalizer(parts, network.normalize_observations)
        self.copies = 2 if network.previous_observation else 1
        self.image_shapes = [(*p.shape[:2], p.shape[2] * self.copies) for p in parts if p.image]
        self.spans: dict[int, slice] = {}
        self._offsets: dict[int, NDArray[np.int64]] = {}
        width = 0
        for index, part in enumerate(parts):
            if not part.image:
                size = self.copies * (sum(part.leaf.counts) if part.one_hot else part.leaf.size)
                self.spans[index] = slice(width, width + size)
                width += size
            if part.one_hot:
                starts = np.cumsum([0, *part.leaf.counts[:-1]])
                self._offsets[index] = starts - part.leaf.low.ravel().astype(np.int64)
        self._least, self._most = np.array(-VECTOR_CLIP), np.array(VECTOR_CLIP)  # NumPy is slower to take a float
        self.observation_width = width
        self.action_span = slice(width, width + (actions.options + actions.reals) * bool(network.previous_action))
        self.width = self.action_span.stop + bool(network.previous_reward)

    def timestep(self, count: int) -> TimeStep:
        return TimeStep.blank(self.parts, self.actions, count, previous=self.copies == 2)

    def zeros(self, *leading: int) -> list[NDArray[np.float32]]:
        return [np.zeros((*leading, *shape), np.float32) for shape in ((self.width,), *self.image_shapes)]

    def empty(self, *leading: int) -> Features:
        return Features.of(self.zeros(*leading))

    def __call__(self, timestep: TimeStep) -> list[NDArray[np.float32]]:
        """The inputs [N, ...] for `timestep`: the vector, and then each image."""
        first = timestep.first
        vector, images = np.empty((len(first), self.width), np.float32), []
        for index, present in enumerate(timestep.observation):
            previous = timestep.previous_observation[index] if self.copies == 2 else None
            if index not in self.spans:
                images.append(self._image(index, present, previous, first))
                continue
            columns = vector[:, self.spans[index]]
            size = columns.shape[1] // self.copies
            self._vector(index, present, columns[:, :size])
            if previous is not None:
                self._vector(index, previous, columns[:, size:])
                columns[first, size:] = 0
        if self.network.previous_action:
            vector[:, self.action_span] = self.actions.features(timestep.previous_action)
        if self.network.previous_reward:
            vector[:, -1] = (timestep.previous_reward / self.normalizer.reward_size).clip(self._least, self._most)
        if self.width > self.observation_width:
            vector[first, self.observation_width :] = 0
        return [vector, *images]

    def _vector(self, index: int, values: NDArray[Any], out: NDArray[np.float32]) -> None:
        if index in self._offsets:
            out[:] = 0
            out[np.arange(len(values))[:, None], values + self._offsets[index]] = 1
        elif index in self.normalizer.columns:
            scaled = (values - self.normalizer.shifts[index]) * self.normalizer.gains[index]
            np.minimum(np.maximum(scaled, self._least, out=scaled), self._most, out=out)
        else:
            out[:] = values

    def _image(self, index: int, present: NDArray[Any], previous: NDArray[Any] | None, first: NDArray[Any]) -> Any:
        pixels = present.astype(np.float32)
        target = np.empty((*pixels.shape[:-1], pixels.shape[-1] * self.copies), np.float32)
        if previous is None:
            np.subtract(pixels, self.normalizer.shifts[index], out=target)
        else:
            if self.network.module is None:
                change = pixels - previous
            else:
                change = previous.astype(np.float32) - self.normalizer.shifts[index]
            change[first] = 0
            pixels -= self.normalizer.shifts[index]
            if pixels.shape[-1] == 1:  # NumPy interleaves single values several times more slowly
                width = pixels.shape[2]
                cv2.merge([pixels.reshape(-1, width), change.reshape(-1, width)], target.reshape(-1, width, 2))
            else:
                np.concatenate([pixels, change], axis=-1, out=target)
        target *= self.normalizer.gains[index]
        if index in self.normalizer.columns:
            target.clip(-IMAGE_CLIP, IMAGE_CLIP, out=target)
        return target
