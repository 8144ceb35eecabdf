"""Actions of any nesting as one float32 vector, and their masks.

The vector holds an index for each *choice* (an element of a Discrete, MultiDiscrete or MultiBinary), then a
*real* for each element of a Box, where -1 and 1 stand for its bounds. Rollouts, the replay, the
previous-action input and `Policy.act` all use it.
"""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.envs.spaces import Description, Leaf, leaves, nest
from a3c.errors import ConfigError, EnvError

Rows = slice | Sequence[int] | NDArray[np.intp]
_NO_BOUND = 1e30  # people write float32's largest number to mean infinity


class ActionCodec:
    def __init__(self, description: Description) -> None:
        self._description = description
        self.leaves = leaves(description, "action")
        self._choices = [leaf for leaf in self.leaves if leaf.kind != "Box"]
        self._starts = {leaf.path: leaf.low.ravel().astype(np.int64) for leaf in self._choices}
        self.counts = [count for leaf in self._choices for count in leaf.counts]
        self.choices, self.options = len(self.counts), sum(self.counts)
        self.reals = sum(leaf.size for leaf in self.leaves if leaf.kind == "Box")
        self.width = self.choices + self.reals
        if not self.width:
            raise ConfigError("action_space is empty, so there is nothing to learn. Give the agent an action.")
        self.offsets = np.cumsum([0, *self.counts])[:-1].astype(np.int64)

        self.columns: list[slice] = []
        self.boxes = {leaf.path: _BoxMap(leaf) for leaf in self.leaves if leaf.kind == "Box"}
        starts = {False: 0, True: self.choices}
        for leaf in self.leaves:
            start = starts[leaf.kind == "Box"]
            self.columns.append(slice(start, start + leaf.size))
            starts[leaf.kind == "Box"] += leaf.size
        # A real beyond its bounds acts as the bound; as an input, an unbounded one is cut off further out.
        self.reach = np.concatenate([[], *(np.where(box.bounded, 1, 10) for box in self.boxes.values())])

    @property
    def unbounded(self) -> list[str]:
        """The paths of the Boxes that lack a bound."""
        return [path for path, box in self.boxes.items() if not box.bounded.all()]

    def decode(self, actions: NDArray[np.float32]) -> list[Any]:
        """[N, width] -> N members of the action space, which the envs may keep or change."""
        columns: list[list[Any]] = []
        for leaf, span in zip(self.leaves, self.columns, strict=True):
            if leaf.kind == "Discrete":
                start = leaf.low.item()
                columns.append([int(index) + start for index in actions[:, span.start].tolist()])
            else:
                batch = self._decoded(leaf, actions[:, span])
                columns.append([batch[i, ...] for i in range(len(batch))])
        if "parts" not in self._description:
            return columns[0]
        return [nest(self._description, iter(values)) for values in zip(*columns, strict=True)]

    def decode_batch(self, actions: NDArray[np.float32]) -> Any:
        """[N, width] -> one member of the batched space, as a vector env takes it."""
        spans = zip(self.leaves, self.columns, strict=True)
        return nest(self._description, (self._decoded(leaf, actions[:, span]) for leaf, span in spans))

    def encode(self, values: Sequence[Any], count: int) -> NDArray[np.float32]:
        """The inverse of `decode_batch`: [count, *leaf.shape] for each leaf -> [count, width]."""
        actions = np.zeros((count, self.width), np.float32)
        for leaf, span, batch in zip(self.leaves, self.columns, values, strict=True):
            flat, box = np.reshape(batch, (count, leaf.size)), self.boxes.get(leaf.path)
            actions[:, span] = (flat - box.centre) / box.scale.clip(1e-300) if box else flat - self._starts[leaf.path]
        return actions

    def _decoded(self, leaf: Leaf, columns: NDArray[np.float32]) -> NDArray[Any]:
        if leaf.kind == "Box":
            batch = self.boxes[leaf.path].decode(columns)
        else:
            batch = (columns.astype(np.int64) + self._starts[leaf.path]).astype(leaf.dtype, copy=False)
        return batch.reshape(len(columns), *leaf.shape)

    def allows(self, action: Any, legal: NDArray[np.bool_]) -> bool:
        """Whether the discrete parts of the env's own `action` are among the `legal` options."""
        try:
            parts = [
                np.reshape(functools.reduce(operator.getitem, leaf.keys, action), leaf.size) - self._starts[leaf.path]
                for leaf in self._choices
            ]
        except LookupError, TypeError, ValueError:
            return False
        chosen = np.concatenate([[], *parts])
        inside = ((chosen >= 0) & (chosen < self.counts) & (chosen % 1 == 0)).all()
        return bool(inside and legal[chosen.astype(np.int64) + self.offsets].all())

    def features(self, actions: NDArray[np.float32]) -> NDArray[np.float32]:
        """[N, width] -> [N, options + reals]: a one-hot vector a choice, then the reals as they acted."""
        features = np.zeros((len(actions), self.options + self.reals), np.float32)
        if self.choices:
            hot = actions[:, : self.choices].astype(np.int64) + self.offsets
            features[np.arange(len(actions))[:, None], hot] = 1
        if self.reals:
            features[:, self.options :] = np.clip(actions[:, self.choices :], -self.reach, self.reach)
        return features

    def by_leaf(self, options: NDArray[Any]) -> Any:
        """A value for each option, [options], in the action's nesting; None for a Box."""
        pieces = iter(np.split(options, self.offsets[1:]))
        values: list[Any] = []
        for leaf in self.leaves:
            own = None if leaf.kind == "Box" else tuple(next(pieces) for _ in range(leaf.size))
            values.append(own[0] if own and leaf.kind == "Discrete" else own)
        return nest(self._description, iter(values))

    def read_mask(self, mask: Any) -> NDArray[np.bool_]:
        """An env's mask as a flag for each option, [options].

        It is either flat already, or nested as Gymnasium's `space.sample(mask=...)` takes it.
        """
        try:
            flat = None if self._is_nested(mask) else _flatten(mask)
            if flat is None or flat.size != self.options:
                flat = np.concatenate([self._leaf_mask(leaf, mask) for leaf in self._choices])
        except LookupError, TypeError, ValueError:
            raise EnvError(
                f"the action mask {mask!r:.80} does not fit action_space. Give a flag for each of its "
                f"{self.options} options, flat or nested as the space is."
            ) from None
        legal = flat == 1
        if not (legal | (flat == 0)).all():
            raise EnvError(f"the action mask {mask!r:.80} must hold only 1 (legal) and 0 (illegal).")
        if not np.logical_or.reduceat(legal, self.offsets).all():
            raise EnvError("the action mask is empty: it allows no action. Allow one, or end the episode.")
        return legal

    def read_masks(self, masks: Any, count: int, rows: Rows, last: Any) -> NDArray[np.bool_]:
        """Those `rows` of a batch of masks, [rows, options]. A `last` one that makes no sense allows everything.

        Flat ones are read at once. Only nested ones, and faulty ones, are read row by row.
        """
        numbers = np.arange(count)[rows]
        legal, sound = np.ones((len(numbers), self.options), bool), np.zeros(len(numbers), bool)
        if isinstance(masks, np.ndarray) and masks.dtype.kind in "biuf" and masks.size == count * self.options:
            flat = masks.reshape(count, -1)[rows]
            legal = flat == 1
            sound = (legal | (flat == 0)).all(1) & np.logical_or.reduceat(legal, self.offsets, 1).all(1)
            legal[~sound] = True
            sound |= last
        for place in np.flatnonzero(~sound):
            try:
                if (mask := row_of(masks, numbers[place])) is not None:
                    legal[place] = self.read_mask(mask)
            except EnvError:
                if not np.broadcast_to(last, sound.shape)[place]:
                    raise
        return legal

    def _is_nested(self, mask: Any) -> bool:
        if isinstance(mask, Mapping):
            return True
        in_parts = self._description["kind"] == "Tuple" and isinstance(mask, list | tuple)
        return in_parts and not all(np.isscalar(item) for item in mask)

    def _leaf_mask(self, leaf: Leaf, mask: Any) -> NDArray[Any]:
        for key in leaf.keys:
            mask = None if mask is None else mask[key]
        if mask is None:
            return np.ones(sum(leaf.counts))
        flat = _flatten(mask)
        if leaf.kind == "MultiBinary" and flat.size == leaf.size:  # 0 or 1 fixes a bit, 2 leaves it free
            return np.stack([flat != 1, flat != 0], axis=-1).ravel()
        return flat.reshape(sum(leaf.counts))


def row_of(batch: Any, row: int) -> Any:
    """One row of arrays that are nested in dicts and tuples, as a vector env has them."""
    if isinstance(batch, Mapping):
        return {key: row_of(part, row) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(row_of(part, row) for part in batch)
    try:
        return None if batch is None else batch[row]
    except LookupError, TypeError:
        raise EnvError(f"{batch!r:.60} has no row {row}. Give a leading axis, with a row for each env.") from None


def _flatten(mask: Any) -> NDArray[Any]:
    if isinstance(mask, list | tuple) and mask and not np.isscalar(mask[0]):
        return np.concatenate([_flatten(item) for item in mask])
    return np.asarray(mask, np.float32).ravel()


class _BoxMap:
    """From reals to a Box. Between two bounds, [-1, 1] is stretched; from a single bound, 0 lies one unit
    inside it; with none, the real is the action."""

    def __init__(self, leaf: Leaf) -> None:
        self._dtype, self._low, self._high = leaf.dtype, leaf.low.ravel(), leaf.high.ravel()
        self.whole = leaf.dtype.kind != "f"
        low, high = self._low.astype(np.float64), self._high.astype(np.float64)
        has_low, has_high = low > -_NO_BOUND, high < _NO_BOUND
        if self.whole and leaf.dtype.itemsize >= 4:  # infinite bounds are stored as the dtype's limits
            limits = np.iinfo(leaf.dtype)
            has_low, has_high = (self._low > limits.min + 2) | (low == 0), self._high < limits.max - 2
        self.bounded = has_low & has_high
        near_low, near_high = np.where(has_low, low, 0), np.where(has_high, high, 0)
        # Half a unit more at each end gives every whole number an equal share.
        self.scale = np.where(self.bounded, (near_high - near_low + self.whole) / 2, 1)
        self.centre = np.where(
            self.bounded, (near_low + near_high) / 2, (near_low + 1) * has_low + (near_high - 1) * has_high
        )
        # What the cast to the dtype can take without overflow.
        if leaf.dtype.kind == "b":
            self.castable = (0.0, 1.0)
        else:
            info = np.iinfo(leaf.dtype) if self.whole else np.finfo(leaf.dtype)
            self.castable = (float(info.min), min(float(info.max), np.nextafter(float(int(info.max) + 1), 0)))

    def decode(self, reals: NDArray[np.float32]) -> NDArray[Any]:
        values = reals * self.scale + self.centre
        if self.whole:
            values = np.rint(values)
        values = np.minimum(np.maximum(values, self.castable[0]), self.castable[1]).astype(self._dtype)
        return np.minimum(np.maximum(values, self._low), self._high)
