"""Recorded episodes with Minari's fields, checked against an env's spaces and written into one array.

That array has a *record* for each observation: the observation, and the action and reward that led to it. So an episode
of L steps takes L + 1 records, and nothing is held twice.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.envs.actions import row_of
from a3c.envs.observations import LARGEST, MASK_KEY, TimeStep
from a3c.envs.spaces import Leaf, path_of
from a3c.errors import ConfigError, EnvError

FIELDS = ("observations", "actions", "rewards", "terminations", "truncations")
_FORM = f"An episode is a dict, or an object, with the fields {', '.join(FIELDS)}, as a3c.record returns them."


def record_type(template: TimeStep, masks: bool) -> np.dtype[Any]:
    """`masks` tells whether the env has masks outside its observations."""
    fields: list[Any] = [(f"part {index}", part.leaf.dtype, part.shape) for index, part in enumerate(template.parts)]
    codec = template.codec
    fields += [("action", np.float32 if codec.reals else np.min_scalar_type(codec.options), (codec.width,))]
    fields += [("reward", np.float64), ("last", np.bool_), ("terminated", np.bool_)]
    return np.dtype([*fields, ("mask", np.bool_, (codec.options * masks,))])


def episode_starts(records: NDArray[Any]) -> NDArray[np.intp]:
    return np.append(0, np.flatnonzero(records["last"])[:-1] + 1)


def records_of(
    episodes: Any, template: TimeStep, masks: bool, needs_masks: bool, zeros: Callable[[int, Any], NDArray[Any]]
) -> NDArray[Any]:
    """`zeros` makes the array, from its length and dtype. Without `needs_masks`, an episode may lack its masks."""
    if not isinstance(episodes, Iterable) or isinstance(episodes, Mapping | bytes):
        raise ConfigError(f"demonstrations is {episodes!r:.60}. Give a list of episodes, or a file. {_FORM}")
    episodes = list(episodes) if isinstance(episodes, Iterator) else episodes  # they are read twice
    lengths = [_Episode(number, episode).length for number, episode in enumerate(episodes)]
    if not lengths:
        raise ConfigError("demonstrations holds no episode. Give some, or drop it.")
    records, start = zeros(sum(lengths) + len(lengths), record_type(template, masks)), 0
    for number, (episode, length) in enumerate(zip(episodes, lengths, strict=True)):
        _Episode(number, episode).write(records[start : start + length + 1], template, needs_masks)
        start += length + 1
    return records


class _Episode:
    def __init__(self, number: int, episode: Any) -> None:
        self._number = number
        get = episode.get if isinstance(episode, Mapping) else lambda name: getattr(episode, name, None)
        self._fields: dict[str, Any] = {name: get(name) for name in (*FIELDS, "infos")}
        for name in FIELDS:
            if self._fields[name] is None:
                raise self._error(f"it has no {name}. {_FORM}")
        self.length = len(np.atleast_1d(self._numbers("rewards", ())))
        if not self.length:
            raise self._error("it has no rewards, and so no step. Leave it out.")

    def write(self, records: NDArray[Any], template: TimeStep, needs_masks: bool) -> None:
        codec = template.codec
        for index, part in enumerate(template.parts):
            values = self._values("observations", part.leaf, self.length + 1, bounded=part.one_hot)
            records[f"part {index}"] = part.shaped(values)
        actions = [
            self._values("actions", leaf, self.length, bounded=True) if leaf.size else () for leaf in codec.leaves
        ]
        records["action"][1:] = codec.encode(actions, self.length)
        records["reward"][1:] = self._values("rewards", _NUMBER, self.length, bounded=False)
        for name in ("truncations", "terminations"):
            ends = self._values(name, _FLAG, self.length, bounded=True)
            self._require(ends[:-1] == 0, name, ends, "Split the episode there: only its last step may end it.")
        records["last"][-1], records["terminated"][-1] = True, ends[-1]
        if records["mask"].size:
            records["mask"] = self._masks(template, needs_masks)
        legal = masks_in(records, template)[:-1]
        chosen = records["action"][1:, : codec.choices].astype(np.intp) + codec.offsets
        allowed = np.take_along_axis(legal, chosen, 1).all(1)
        if not allowed.all():
            raise self._error("actions holds one that the step's mask forbids. Correct one of them.", allowed.argmin())

    def _masks(self, template: TimeStep, needed: bool) -> Any:
        """Those of `infos`, which has a row for each observation. Nobody acts on the last, so it may be anything."""
        infos = self._fields["infos"]
        if isinstance(infos, list):
            infos = {MASK_KEY: [info.get(MASK_KEY) for info in infos]}
        if (masks := (infos or {}).get(MASK_KEY)) is None:
            if needed:
                raise self._error(
                    f"it has no infos[{MASK_KEY!r}], but the env has masks, and this algorithm would value illegal "
                    "actions without them. Add a mask for each observation, or use ppo or a3c."
                )
            return True
        count = self.length + 1
        with contextlib.suppress(EnvError):
            return template.codec.read_masks(masks, count, slice(None), np.arange(count) == self.length)
        for step in range(self.length):  # to find the step at fault
            try:
                template.codec.read_mask(row_of(masks, step))
            except EnvError as error:
                raise self._error(f"in infos[{MASK_KEY!r}], {error}", step) from None

    def _numbers(self, field: str, keys: tuple[Any, ...]) -> NDArray[Any]:
        """A dict or a tuple is the space's own nesting, with time inside it. Anything else has an item a step."""
        given, name = self._fields[field], path_of(field, keys)
        try:
            if isinstance(given, Mapping | tuple) or not keys:
                column = functools.reduce(operator.getitem, keys, given)
            else:
                column = [functools.reduce(operator.getitem, keys, item) for item in given]
        except LookupError, TypeError:
            raise self._error(f"{name} is missing. Give every part of the env's space.") from None
        if (array := _as_numbers(column)) is not None:
            return array
        items: list[Any] = list(map(_as_numbers, column)) if isinstance(column, list | tuple | np.ndarray) else []
        odd = (step for step, item in enumerate(items) if item is None or item.shape != np.shape(items[0]))
        step = next(odd, None)
        found = column if step is None else column[step]
        raise self._error(f"{name} holds {found!r:.60}. Give numbers, of one shape for every step.", step)

    def _values(self, field: str, leaf: Leaf, count: int, bounded: bool) -> NDArray[Any]:
        """[count, *leaf.shape], all finite and, if `bounded`, inside the leaf's space."""
        values, name = np.atleast_1d(self._numbers(field, leaf.keys)), path_of(field, leaf.keys)
        if len(values) != count:
            rule = "one for each reward" + (", and one more for the end" if count > self.length else "")
            raise self._error(
                f"{name} has {len(values):,} entries, but there are {self.length:,} rewards. Give {rule}."
            )
        if values.shape[1:] != leaf.shape and not (leaf.size == 1 and values.size == count):
            found = f"{name} has shape {values.shape[1:]}, but the env's is {leaf.shape}."
            raise self._error(f"{found} Record the env that you train on.", 0)
        values = values.reshape(count, *leaf.shape)
        with np.errstate(all="ignore"):
            stored = values.astype(leaf.dtype, copy=False)
            if leaf.dtype.kind == "f":
                largest = min(LARGEST, float(np.finfo(leaf.dtype).max))
                self._require((stored >= -largest) & (stored <= largest), name, values, "Give finite numbers.")
            elif stored is not values:
                self._require(stored == values, name, values, f"Give values that {leaf.dtype} can hold.")
        if bounded:
            remedy = f"Keep to its space, from {leaf.low.min():g} to {leaf.high.max():g}."
            self._require((stored >= leaf.low) & (stored <= leaf.high), name, values, remedy)
        return stored

    def _require(self, sound: NDArray[np.bool_], name: str, values: NDArray[Any], remedy: str) -> None:
        if not sound.all():
            place = np.unravel_index(sound.argmin(), sound.shape)
            raise self._error(f"{name} holds {values[place]}. {remedy}", place[0])

    def _error(self, fault: str, step: Any = None) -> ConfigError:
        return ConfigError(f"demonstrations, episode {self._number}{'' if step is None else f', step {step}'}: {fault}")


def masks_in(records: NDArray[Any], template: TimeStep) -> NDArray[np.bool_]:
    """[N, options]. Where a last observation allows nothing, all is allowed, as in training."""
    if template.mask_parts:
        masks = np.concatenate([records[f"part {index}"] == 1 for index in template.mask_parts], 1)
        return masks | (records["last"] & ~np.logical_or.reduceat(masks, template.codec.offsets, 1).all(1))[:, None]
    return records["mask"] if records["mask"].size else np.ones((len(records), template.codec.options), bool)


def _as_numbers(values: Any) -> NDArray[Any] | None:
    try:
        array = np.asarray(values)
        array = np.array(array.tolist()) if array.dtype == object else array
    except ValueError:  # its items differ in shape
        return None
    return array if array.dtype.kind in "biuf" else None


_NUMBER = Leaf("Box", (), "", (), np.dtype(np.float64), np.array(-np.inf), np.array(np.inf))
_FLAG = Leaf("MultiBinary", (), "", (), np.dtype(np.bool_), np.array(0), np.array(1))
