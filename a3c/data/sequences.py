"""A3C's replay: a worker's own recent rollouts, each env's part of one as a sequence."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from a3c.data.rollout import Rollout, observed
from a3c.networks.custom import Unpacker
from a3c.networks.preprocessor import Features, Preprocessor

_KEPT = (
    *("first", "masks", "actions", "outputs", "log_probabilities"),
    *("rewards", "discounts", "truncated", "values", "bootstrap_values"),
)
_LEVELS = 127  # of a pixel, either side of 0
_LEAST_PRIORITY = 1e-6

Places = NDArray[np.intp]


def step_bytes(preprocessor: Preprocessor, users_worker: bool) -> int:
    """About what the replay takes for a step."""
    inputs = 4 * preprocessor.width + sum(map(math.prod, preprocessor.image_shapes))
    return (1 + users_worker) * inputs + 4 * (preprocessor.actions.options + 3 * preprocessor.actions.reals + 8)


class SequenceReplay:
    """The newest `capacity` sequences, in the machine's own memory. A number of an image takes one byte."""

    def __init__(self, capacity: int, random: np.random.Generator, unpacker: Unpacker | None) -> None:
        """`unpacker` is for a user's worker, which also gets the observations, and the next ones."""
        self._capacity, self._random, self._unpacker, self._added = capacity, random, unpacker, 0
        self._buffers: dict[str, NDArray[np.generic]] = {}  # each [capacity, T, ...]
        self._priorities = np.full(capacity, _LEAST_PRIORITY)
        self._like: Rollout  # the last one added

    def add(self, rollout: Rollout) -> Places:
        """Copies it over the oldest sequences."""
        places = (self._added + np.arange(len(rollout.state))) % self._capacity
        tensors = {name: tensor for name in _KEPT if (tensor := getattr(rollout, name)) is not None}
        tensors |= {"state": rollout.state[None], **_packed("inputs", rollout._features)}
        tensors |= _packed("next", rollout._next_features) if self._unpacker else {}
        for name, tensor in tensors.items():
            sequences = tensor.cpu().numpy().swapaxes(0, 1)
            if name not in self._buffers:  # filled at once, so that a worker's memory does not grow later
                self._buffers[name] = np.ones((self._capacity, *sequences.shape[1:]), sequences.dtype)
            self._buffers[name][places] = sequences
        self._added += len(places)
        self._like = rollout
        return places

    def prioritize(self, places: Places, advantages: Tensor) -> None:
        """A sequence is drawn in proportion to its mean squared advantage, as that was last estimated."""
        squares = advantages.square().mean(0).nan_to_num(0, 0).cpu().numpy()
        self._priorities[places] = squares + _LEAST_PRIORITY

    def draw(self) -> tuple[Places, Rollout]:
        """As many sequences as the last rollout had, none twice."""
        like, weights = self._like, self._priorities[: self._added]
        places = self._random.choice(len(weights), len(like.state), replace=False, p=weights / weights.sum())
        tensors = {
            name: torch.from_numpy(np.ascontiguousarray(buffer[places].swapaxes(0, 1))).to(like.state.device)
            for name, buffer in self._buffers.items()
        }
        images = len(like._features.images)
        fields: dict[str, Any] = {name: tensors.get(name) for name in _KEPT}
        fields |= {"state": tensors["state"][0], "_features": _unpacked("inputs", tensors, images)}
        if self._unpacker:
            fields |= observed(self._unpacker, fields["_features"], _unpacked("next", tensors, images))
        return places, Rollout(**fields)


def _packed(name: str, features: Features) -> dict[str, Tensor]:
    """Each picture is rounded to a grid that just holds its largest number."""
    tensors = {name: features.vector}
    for index, image in enumerate(features.images):
        pixels = image.flatten(2)
        unit = torch.maximum(pixels.amax(2), -pixels.amin(2))[..., None, None, None] / _LEVELS + 1e-30
        tensors |= {f"{name} {index}": (image / unit).round_().to(torch.int8), f"{name} {index} unit": unit}
    return tensors


def _unpacked(name: str, tensors: dict[str, Tensor], images: int) -> Features:
    pictures = (tensors[f"{name} {index}"].float().mul_(tensors[f"{name} {index} unit"]) for index in range(images))
    return Features(tensors[name], tuple(pictures))
