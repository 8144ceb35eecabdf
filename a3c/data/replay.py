"""The replay's transitions. They are stored raw and normalised when drawn, since the statistics keep changing."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from a3c.envs.actions import Rows
from a3c.envs.observations import TimeStep
from a3c.networks.preprocessor import Features, Preprocessor


@dataclass(frozen=True)
class Minibatch:
    """N transitions. Each spans k steps: `n_step`, or fewer where its episode ended."""

    inputs: Features  # [N, ...]
    masks: Tensor | None  # [N, options]
    actions: Tensor  # [N, width], of the first step
    rewards: Tensor  # [N]: the discounted sum of the k rewards, in the learner's units
    discounts: Tensor  # [N]; gamma^k, or 0 where the episode terminated
    next_inputs: Features  # after the k steps; the true ones, also at a time limit
    next_masks: Tensor | None

    def at(self, rows: slice) -> Minibatch:
        def cut(field: Any) -> Any:
            return None if field is None else field.at(rows) if isinstance(field, Features) else field[rows]

        return Minibatch(**{name: cut(field) for name, field in vars(self).items()})


class Transitions:
    """A row holds the time step before a transition, the one after it, its first action and each of its rewards.

    Images keep their dtype: uint8 stays uint8.
    """

    def __init__(self, preprocessor: Preprocessor, n_step: int = 1) -> None:
        self._preprocessor, self._template, self.n_step = preprocessor, preprocessor.timestep(1), n_step
        arrays = self._template.arrays()
        self.names = {side: [f"{side} {index}" for index in range(len(arrays))] for side in ("before", "after")}
        fields: list[Any] = [
            (name, array.dtype, array.shape[1:])
            for names in self.names.values()
            for name, array in zip(names, arrays, strict=True)
        ]
        fields += [("terminated", np.bool_), ("steps", np.uint8), ("action", np.float32, (preprocessor.actions.width,))]
        self.row = np.dtype([*fields, ("rewards", np.float64, (n_step,))], align=True)  # 0 beyond its `steps`

    def write(self, rows: NDArray[Any], side: str, timestep: TimeStep, at: Rows = slice(None)) -> None:
        """`side` is "before" or "after"."""
        for name, array in zip(self.names[side], timestep.arrays(), strict=True):
            rows[name][at] = array

    def read(self, rows: NDArray[Any], side: str) -> TimeStep:
        return self._template.holding([rows[name] for name in self.names[side]])

    def minibatches(
        self, rows: NDArray[Any], size: int, gamma: float, rewards: str, device: torch.device
    ) -> list[Minibatch]:
        """Normalises the transitions, and cuts them into batches of `size`, which must divide their number."""
        preprocessor, before, after = self._preprocessor, self.read(rows, "before"), self.read(rows, "after")

        def tensor(array: NDArray[Any], dtype: Any = np.float32) -> Tensor:
            return torch.from_numpy(array.astype(dtype)).to(device)

        masks = [None if side.mask.all() else tensor(side.mask, bool) for side in (before, after)]
        scaled = preprocessor.normalizer.scaled_rewards(rows["rewards"].reshape(-1, size * self.n_step), rewards)
        whole = Minibatch(
            inputs=Features.of(preprocessor(before)).to(device),
            masks=masks[0],
            actions=tensor(rows["action"]),
            rewards=tensor(scaled.reshape(-1, self.n_step) @ gamma ** np.arange(self.n_step)),
            discounts=tensor(gamma ** rows["steps"].astype(np.float64) * ~rows["terminated"]),
            next_inputs=Features.of(preprocessor(after)).to(device),
            next_masks=masks[1],
        )
        return [whole.at(slice(start, start + size)) for start in range(0, len(rows), size)]


class StepJoiner:
    """Joins each env's single steps into transitions of `n_step`. One transition starts at every step."""

    def __init__(self, transitions: Transitions) -> None:
        self._n_step, self._last = transitions.n_step, [*transitions.names["after"], "terminated"]
        self._recent = collections.defaultdict[int, list[NDArray[Any]]](list)  # by env: where none has started yet

    def add(self, steps: NDArray[Any], envs: Sequence[int], ended: Sequence[bool]) -> NDArray[Any]:
        """Takes a row of one step for each of these `envs`, and returns the transitions that are now complete."""
        if self._n_step == 1:
            return steps
        complete = []
        for place, (env, over) in enumerate(zip(envs, ended, strict=True)):
            recent = self._recent[env]
            recent.append(steps[place : place + 1].copy())
            while len(recent) >= (1 if over else self._n_step):
                complete.append(self._joined(recent))
                del recent[0]
        return stacked(complete) if complete else steps[:0]

    def _joined(self, steps: list[NDArray[Any]]) -> NDArray[Any]:
        row = steps[0]
        row["rewards"][0, : len(steps)] = [step["rewards"].item(0) for step in steps]
        row[self._last], row["steps"] = steps[-1][self._last], len(steps)
        return row


def stacked(pieces: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """`np.concatenate` for rows. It copies them as bytes, which is several times faster than field by field."""
    row = pieces[0].dtype
    return np.concatenate([piece.view((np.void, row.itemsize)) for piece in pieces]).view(row)
