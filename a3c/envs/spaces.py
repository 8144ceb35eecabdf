"""Gymnasium spaces as plain data. No other module looks inside a space."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from a3c.errors import ConfigError

Description = dict[str, Any]

_KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Tuple", "Dict")
_DEEPEST, _MOST_OPTIONS, _MOST_ELEMENTS = 32, 1_000_000, {"observation": 50_000_000, "action": 1_000_000}
_WRAPPERS = {
    "observation": "gymnasium.wrappers.FilterObservation (to drop it) or TransformObservation",
    "action": "gymnasium.wrappers.TransformAction",
}
_ALTERNATIVES = {
    "Text": "a MultiDiscrete of character codes or a Box of embeddings",
    "Sequence": "a Box padded to the greatest length",
    "Graph": "Boxes padded to the greatest number of nodes and edges",
    "OneOf": "a Tuple of a Discrete selector and every alternative",
}


def describe(space: Any, role: str, keys: tuple[Any, ...] = ()) -> Description:
    """`space` as plain data. `role` is "observation" or "action".

    Classes are told by name, so that the old `gym.spaces` pass too.
    """
    names = [cls.__name__ for cls in type(space).__mro__]
    kind = next((name for name in names if name in _KINDS), None)
    if len(keys) > _DEEPEST:
        raise ConfigError(f"{role}_space is nested more than {_DEEPEST} deep. Put its parts side by side in one Dict.")
    if kind == "Tuple":
        return {"kind": kind, "parts": [describe(s, role, (*keys, i)) for i, s in enumerate(space.spaces)]}
    if kind == "Dict":
        for key in space.spaces:
            if type(key) not in (str, int):
                raise ConfigError(f"{path_of(role, keys)} has the key {key!r}: use str or int keys.")
        parts = [describe(part, role, (*keys, key)) for key, part in space.spaces.items()]
        return {"kind": kind, "keys": list(space.spaces), "parts": parts}
    if kind is None:
        instead = next((_ALTERNATIVES[name] for name in names if name in _ALTERNATIVES), "a Box or Discrete")
        raise ConfigError(
            f"{path_of(role, keys)} is a {names[0]} space, which has no fixed size that a network could take. "
            f"Make it {instead}, in the env or with {_WRAPPERS[role]}."
        )
    if kind == "Box":
        low, high = np.asarray(space.low), np.asarray(space.high)
    elif kind == "MultiBinary":
        low, high = np.array(0), np.array(1)
    else:
        low = np.asarray(getattr(space, "start", 0)).astype(np.int64)
        high = low + np.asarray(space.n if kind == "Discrete" else space.nvec).astype(np.int64) - 1
    shape = [int(size) for size in space.shape]
    _check_size(kind, role, path_of(role, keys), shape, low, high)
    dtype = np.dtype(space.dtype).name
    return {"kind": kind, "shape": shape, "dtype": dtype, "low": _compact(low), "high": _compact(high)}


def _check_size(kind: str, role: str, path: str, shape: list[int], low: NDArray[Any], high: NDArray[Any]) -> None:
    if math.prod(shape) > _MOST_ELEMENTS[role]:
        raise ConfigError(
            f"{path} has {math.prod(shape):,} elements, and {_MOST_ELEMENTS[role]:,} are the most. Make it smaller, "
            f"in the env or with {_WRAPPERS[role]}."
        )
    if kind in ("Discrete", "MultiDiscrete") and (options := np.sum(high - low + 1.0)) > _MOST_OPTIONS:
        raise ConfigError(
            f"{path} has {options:,.0f} options, each of which costs the network a unit, and {_MOST_OPTIONS:,} are the "
            "most. Split it into the factors that it combines, as a MultiDiscrete, or make it a Box."
        )


def _compact(bound: NDArray[Any]) -> Any:
    """One number where all are equal, as they are for images. JSON has no infinity, so that becomes text."""
    flat = bound.ravel()
    uniform = flat.size and (flat == flat[0]).all()
    values = [value if math.isfinite(value) else str(value) for value in flat[: 1 if uniform else None].tolist()]
    return values[0] if uniform else values


def path_of(role: str, keys: tuple[Any, ...]) -> str:
    return role + "".join(f"[{key!r}]" for key in keys)


@dataclass(frozen=True)
class Leaf:
    """A space that holds no other. `low` and `high` have its shape, and both are included."""

    kind: str
    keys: tuple[Any, ...]
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    low: NDArray[Any]
    high: NDArray[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def counts(self) -> list[int]:
        """The number of options in each element of a leaf that is not a Box."""
        return (self.high.astype(np.int64) - self.low.astype(np.int64) + 1).ravel().tolist()


def leaves(description: Description, role: str, keys: tuple[Any, ...] = ()) -> list[Leaf]:
    if "parts" in description:
        parts = zip(_keys(description), description["parts"], strict=True)
        return [leaf for key, part in parts for leaf in leaves(part, role, (*keys, key))]
    shape, dtype = tuple(description["shape"]), np.dtype(description["dtype"])
    low, high = (
        np.broadcast_to(np.array(description[side], dtype), math.prod(shape)).reshape(shape) for side in ("low", "high")
    )
    return [Leaf(description["kind"], keys, path_of(role, keys), shape, dtype, low, high)]


def nest(
    description: Description,
    values: Iterator[Any],
    as_tuple: Callable[[Any], Any] = tuple,
    as_dict: Callable[[Any], Any] = dict,
) -> Any:
    """Put a value for each leaf back into the space's tuples and dicts."""
    if "parts" not in description:
        return next(values)
    parts = [nest(part, values, as_tuple, as_dict) for part in description["parts"]]
    if description["kind"] == "Tuple":
        return as_tuple(parts)
    return as_dict(list(zip(description["keys"], parts, strict=True)))


def box_space(description: Description, shapes: list[tuple[int, ...]]) -> gym.Space[Any]:
    """A space with the nesting of `description`, whose leaves are unbounded float32 Boxes of `shapes`."""
    boxes = (gym.spaces.Box(-np.inf, np.inf, shape, np.float32) for shape in shapes)
    return nest(description, boxes, gym.spaces.Tuple, gym.spaces.Dict)


def difference(expected: Description, found: Description, role: str) -> str | None:
    """How two spaces differ, in words; None if one policy serves both.

    The order of a Dict's keys is no difference, since values are looked up by key. Nor are the bounds and
    dtype of a Box of observations, which the network never reads.
    """
    ours, theirs = ({leaf.path: leaf for leaf in leaves(space, role)} for space in (expected, found))
    if ours.keys() != theirs.keys():
        return f"it has {', '.join(theirs)} in place of {', '.join(ours)}"
    for path, leaf in ours.items():
        other = theirs[path]
        same = (leaf.kind, leaf.shape) == (other.kind, other.shape)
        if same and (role, leaf.kind) != ("observation", "Box"):
            same = leaf.dtype == other.dtype and np.array_equal([leaf.low, leaf.high], [other.low, other.high])
        if not same:
            return f"its {path} is {summary(other)}, not {summary(leaf)}"
    return None


def summary(leaf: Leaf) -> str:
    bounds = f" from {leaf.low.min():g} to {leaf.high.max():g}" if leaf.size else ""
    return f"{leaf.kind} {leaf.shape} of {leaf.dtype}{bounds}"


def could_be_observation(description: Description, pair: tuple[Any, Mapping[Any, Any]]) -> bool:
    """Whether what looks like `(observation, info)` is the space's own Tuple of something and a Dict."""
    parts = description["parts"] if description["kind"] == "Tuple" else []
    return len(parts) == 2 and parts[1]["kind"] == "Dict" and set(parts[1]["keys"]) == set(pair[1]) != set()


def _keys(description: Description) -> list[Any]:
    return description.get("keys", list(range(len(description["parts"]))))


@dataclass(frozen=True)
class EnvInterface:
    observation: Description
    action: Description
    masked: bool = False
    time_limit: int | None = None  # in steps, where the env declares one

    def require(self, other: EnvInterface, what: str, remedy: str) -> None:
        """Raise unless a policy for this interface can act in `other`."""
        mismatch = difference(self.observation, other.observation, "observation")
        if mismatch := mismatch or difference(self.action, other.action, "action"):
            raise ConfigError(f"{what} does not fit the policy: {mismatch}. {remedy}")
