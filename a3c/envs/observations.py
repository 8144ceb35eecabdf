"""Observations of any nesting as one array a leaf, and the time step that holds them."""

import contextlib
import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.envs.actions import ActionCodec, Rows
from a3c.envs.spaces import Description, Leaf, leaves
from a3c.errors import ConfigError, EnvError

MASK_KEY = "action_mask"
_SMALLEST_PICTURE = 24  # an image with a shorter side is a grid
LARGEST = 1e100  # squares of anything larger could overflow the normaliser


class ObservationPart:
    """One leaf as it is stored: images as [height, width, channels], all else flat."""

    def __init__(self, leaf: Leaf, image_layout: str) -> None:
        self.leaf = leaf
        self.axes = _image_axes(leaf, image_layout)
        self.image = self.axes is not None
        self.one_hot = leaf.kind in ("Discrete", "MultiDiscrete")
        self.shape: tuple[int, ...] = (leaf.size,)
        if self.axes is not None:
            height, width, *channels = (leaf.shape[axis] for axis in self.axes)
            self.shape = (height, width, math.prod(channels))
        self.grid = self.image and min(self.shape[:2]) < _SMALLEST_PICTURE
        self.dtype: np.dtype[Any] = np.dtype(np.int64)
        if self.image:
            self.dtype = np.dtype(np.uint8 if leaf.dtype == np.uint8 else np.float32)
        elif leaf.kind == "Box":
            self.dtype = np.dtype(np.float32 if leaf.dtype == np.float32 else np.float64)
        self._as_stored = (self.dtype, self.shape) if not leaf.keys and len(leaf.shape) == 1 else None
        self._whole_numbers = self.dtype.kind != "f"
        self._low, self._high = leaf.low.reshape(-1), leaf.high.reshape(-1)

    def read(self, observation: Any) -> NDArray[Any]:
        """This leaf's value in `observation`, in the stored shape. It may be a view of the env's own array."""
        if type(observation) is np.ndarray and (observation.dtype, observation.shape) == self._as_stored:
            return observation
        leaf, array = self.leaf, self._numbers(observation)
        if array.shape != leaf.shape and not array.size == leaf.size == 1:
            raise EnvError(
                f"{leaf.path} has shape {array.shape}, but its space declares {leaf.shape}. "
                "Correct the one or the other."
            )
        if self.axes is not None:
            return array.transpose(self.axes).reshape(self.shape)
        return array if array.shape == self.shape else array.reshape(self.shape)

    def read_batch(self, observations: Any, count: int) -> NDArray[Any]:
        """As `read`, with a leading axis."""
        leaf, array = self.leaf, self._numbers(observations)
        if array.shape != (count, *leaf.shape) and not (leaf.size == 1 and array.size == count):
            raise EnvError(
                f"{leaf.path} has shape {array.shape}, but a batch of {count} has {(count, *leaf.shape)}. "
                "Correct it or its space."
            )
        return self.shaped(array.reshape(count, *leaf.shape))

    def shaped(self, batch: NDArray[Any]) -> NDArray[Any]:
        """[N, *leaf.shape] -> [N, *shape]."""
        if self.axes is not None:
            batch = batch.transpose(0, *(axis + 1 for axis in self.axes))
        return batch.reshape(len(batch), *self.shape)

    def batch_size(self, observations: Any) -> int:
        return len(np.atleast_1d(self._numbers(observations)))

    def _numbers(self, observation: Any) -> NDArray[Any]:
        leaf, value = self.leaf, observation
        try:
            for key in leaf.keys:
                value = value[key]
        except LookupError, TypeError:
            raise EnvError(f"{leaf.path} is missing. Return every part of observation_space.") from None
        try:
            array = np.asarray(value)
        except ValueError:
            array = np.array(None)
        if array.dtype != self.dtype:
            if array.dtype == object and all(isinstance(item, numbers.Number | np.bool_) for item in array.flat):
                with contextlib.suppress(TypeError, OverflowError):  # a row of pandas, say, or Decimals
                    array = array.astype(np.float64)
            self._check_type(array, value)
        return array

    def fault(self, batch: NDArray[Any]) -> tuple[int, str] | None:
        """The first row of `batch` that holds an impossible value, and what is wrong with it."""
        if not self._whole_numbers:
            if float(np.vdot(batch, batch)) < LARGEST:  # the quickest sum
                return None
            wrong, rule = ~(np.abs(batch.astype(np.float64)) < LARGEST), "finite numbers"
            if not wrong.any():
                return None
        elif self.image or not (wrong := (batch < self._low) | (batch > self._high)).any():
            return None
        else:
            rule = f"values from {self._low.min()} to {self._high.max()}, as its space declares"
        return int(np.argwhere(wrong)[0, 0]), f"{self.leaf.path} holds {batch[wrong][0]}. Return {rule}."

    def _check_type(self, array: NDArray[Any], value: Any) -> None:
        if array.dtype.kind not in "biuf":
            raise EnvError(f"{self.leaf.path} is {value!r:.60}. Return numbers, of shape {self.leaf.shape}.")
        if self._whole_numbers:
            with np.errstate(invalid="ignore"):
                changed = array.astype(self.dtype) != array
            if changed.any():
                raise EnvError(
                    f"{self.leaf.path} holds {array[changed].flat[0]}, but its space declares "
                    f"{self.leaf.dtype}. Correct the one or the other."
                )


def observation_parts(description: Description, image_layout: str) -> list[ObservationPart]:
    parts = [ObservationPart(leaf, image_layout) for leaf in leaves(description, "observation") if leaf.size]
    if not parts:
        raise ConfigError("observation_space is empty. Give the agent something to see, if only Discrete(1).")
    return parts


def mask_parts(parts: list[ObservationPart], codec: ActionCodec) -> tuple[int, ...]:
    """The parts under a Dict's key `action_mask`, in the options' order; none unless they hold a flag for each."""
    under = {part.leaf.keys[1:]: index for index, part in enumerate(parts) if part.leaf.keys[:1] == (MASK_KEY,)}
    choices = [leaf.keys for leaf in codec.leaves if leaf.kind != "Box"]
    found = [under[keys] for keys in choices] if under.keys() == set(choices) else list(under.values())
    fits = sum(parts[index].leaf.size for index in found) == codec.options and not any(parts[i].image for i in found)
    return tuple(found) if fits else ()


def require_fitting_mask(parts: list[ObservationPart], codec: ActionCodec) -> None:
    if any(part.leaf.keys[:1] == (MASK_KEY,) for part in parts) and not mask_parts(parts, codec):
        raise ConfigError(
            f"observation[{MASK_KEY!r}] is not one flag for each of the action's {codec.options} options, in a flat "
            "array. Make it so or, if it is no mask of the actions, give it another key."
        )


def doubts(parts: list[ObservationPart], image_layout: str) -> list[str]:
    """What the user may have meant otherwise than it is read."""
    return [
        f"{part.leaf.path} is read as channels-last. If it is not, set Network(image_layout=...)."
        for part in parts
        if part.image and image_layout == "auto" and _layout_is_ambiguous(part.leaf)
    ]


def _layout_is_ambiguous(leaf: Leaf) -> bool:
    return leaf.kind == "Box" and len(leaf.shape) == 3 and leaf.shape[0] == leaf.shape[2] > 2


def _image_axes(leaf: Leaf, layout: str) -> tuple[int, ...] | None:
    """The leaf's axes in the order height, width, channels; None if it is no image."""
    shape = leaf.shape
    if leaf.kind != "Box" or layout == "flat" or len(shape) not in (2, 3, 4):
        return None
    if len(shape) == 2:
        return (0, 1) if min(shape) >= 16 or layout != "auto" else None
    channels_first = layout == "channels_first"
    if layout == "auto":
        front, middle, back = shape[-3:]
        # Two equal neighbours are a square picture; failing that, the shorter end is the channels.
        channels_first = front != middle and (middle == back or front < back)
    first = len(shape) - 3  # a fourth axis, in front, is a stack of frames
    axes = (first + 1, first + 2, first) if channels_first else (first, first + 1, first + 2)
    if layout == "auto" and min(shape[axes[0]], shape[axes[1]]) < 3:
        return None
    return (*axes[:2], *range(first), axes[2])


@dataclass
class TimeStep:
    """All that N agents know when they must act, before any normalising: arrays with a row for each.

    Where `first` is set, the three `previous` ones mean nothing.
    """

    parts: list[ObservationPart]
    codec: ActionCodec
    observation: list[NDArray[Any]]  # [N, *part.shape] for each part
    previous_observation: list[NDArray[Any]]  # likewise; an empty list if the network does not take it
    previous_action: NDArray[np.float32]  # [N, action width]
    previous_reward: NDArray[np.float64]  # [N]
    first: NDArray[np.bool_]  # [N], at the start of an episode
    mask: NDArray[np.bool_]  # [N, options], the legal ones
    masked: bool = False  # whether any env has given a mask
    mask_parts: tuple[int, ...] = ()  # those of the observation that are its mask

    @classmethod
    def blank(cls, parts: list[ObservationPart], codec: ActionCodec, count: int, previous: bool = False) -> TimeStep:
        """`count` envs at the start of an episode, whose observations are still to be written."""
        observation = [np.zeros((count, *part.shape), part.dtype) for part in parts]
        for part, batch in zip(parts, observation, strict=True):
            if part.one_hot:
                batch[:] = part.leaf.low.ravel()
        before = [batch.copy() for batch in observation] if previous else []
        action, mask = np.zeros((count, codec.width), np.float32), np.ones((count, codec.options), bool)
        arrays = observation, before, action, np.zeros(count), np.ones(count, bool), mask
        return cls(parts, codec, *arrays, mask_parts=mask_parts(parts, codec))

    def see(self, row: int, observation: Any, mask: Any, last: bool = False) -> None:
        """Writes what an env gave. Nobody acts on an episode's `last` observation, so its mask may be anything."""
        for index, part in enumerate(self.parts):
            self.observation[index][row] = part.read(observation)
        if mask is None and self.mask_parts:
            mask = np.concatenate([self.observation[index][row] for index in self.mask_parts])
        if mask is not None and self.codec.choices:
            self.masked = True
            try:
                self.mask[row] = self.codec.read_mask(mask)
                return
            except EnvError:
                if not last:
                    raise
        if self.masked:
            self.mask[row] = True

    def see_batch(self, observations: Any, masks: Any, rows: Rows = slice(None), last: Any = False) -> None:
        """As `see`, from a batch of all rows, of which only `rows` are written. `last` has a flag for each of those."""
        for index, part in enumerate(self.parts):
            self.observation[index][rows] = part.read_batch(observations, len(self.first))[rows]
        if masks is None and self.mask_parts:
            masks = np.concatenate([self.observation[index] for index in self.mask_parts], 1)
        if masks is not None and self.codec.choices:
            self.masked = True
            self.mask[rows] = self.codec.read_masks(masks, len(self.first), rows, last)
        elif self.masked:
            self.mask[rows] = True

    def fault(self) -> tuple[int, str] | None:
        """A row that holds an impossible observation, and what is wrong with it."""
        for part, batch in zip(self.parts, self.observation, strict=True):
            if fault := part.fault(batch):
                return fault
        return None

    def advance(self, actions: NDArray[np.float32], rows: Rows = slice(None)) -> None:
        """Turns the present into the past, before the next observations are written."""
        for previous, present in zip(self.previous_observation, self.observation, strict=False):
            previous[rows] = present[rows]
        self.previous_action[rows] = actions
        self.first[rows] = False

    def arrays(self) -> list[NDArray[Any]]:
        rest: list[NDArray[Any]] = [self.previous_action, self.previous_reward, self.first, self.mask]
        return [*self.observation, *self.previous_observation, *rest]

    def holding(self, arrays: list[NDArray[Any]]) -> TimeStep:
        """A time step of this one's structure, from arrays in the order of `arrays()`."""
        parts, (action, reward, first, mask) = len(self.observation), arrays[-4:]
        held = arrays[:parts], arrays[parts:-4], action, reward, first, mask
        return TimeStep(self.parts, self.codec, *held, self.masked, self.mask_parts)

    def take(self, rows: Any) -> TimeStep:
        """A copy of the listed rows."""
        return self.holding([array[rows] for array in self.arrays()])
