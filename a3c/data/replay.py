"""The replay's transitions. They are stored raw and normalised when drawn, since the statistics keep changing."""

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
    inputs: Features  # [N, ...]
    masks: Tensor | None  # [N, options]
    actions: Tensor  # [N, width]
    rewards: Tensor  # [N], in the learner's units
    discounts: Tensor  # [N]; gamma, or 0 where the episode terminated
    next_inputs: Features  # the true next ones, also at a time limit
    next_masks: Tensor | None

    def split(self, size: int) -> list["Minibatch"]:
        def cut(field: Any, rows: slice) -> Any:
            return None if field is None else field.at(rows) if isinstance(field, Features) else field[rows]

        spans = (slice(start, start + size) for start in range(0, len(self.rewards), size))
        return [Minibatch(**{name: cut(field, rows) for name, field in vars(self).items()}) for rows in spans]


class Transitions:
    """A row holds the timestep before a step and the one after it, whose "previous" action and reward are the
    step's own. Images keep their dtype: uint8 stays uint8."""

    def __init__(self, preprocessor: Preprocessor) -> None:
        self._preprocessor, self._template = preprocessor, preprocessor.timestep(1)
        arrays = self._template.arrays()
        self._names = {side: [f"{side} {index}" for index in range(len(arrays))] for side in ("before", "after")}
        fields = [
            (name, array.dtype, array.shape[1:])
            for names in self._names.values()
            for name, array in zip(names, arrays, strict=True)
        ]
        self.row = np.dtype([*fields, ("terminated", np.bool_, ())], align=True)

    def write(self, rows: NDArray[Any], side: str, timestep: TimeStep, at: Rows = slice(None)) -> None:
        """`side` is "before" or "after"."""
        for name, array in zip(self._names[side], timestep.arrays(), strict=True):
            rows[name][at] = array

    def read(self, rows: NDArray[Any], side: str) -> TimeStep:
        return self._template.holding([rows[name] for name in self._names[side]])

    def minibatches(
        self, rows: NDArray[Any], size: int, gamma: float, rewards: str, device: torch.device
    ) -> list[Minibatch]:
        """Normalises the transitions, and cuts them into batches of `size`, which must divide their number."""
        preprocessor, before, after = self._preprocessor, self.read(rows, "before"), self.read(rows, "after")

        def tensor(array: NDArray[Any], dtype: Any = np.float32) -> Tensor:
            return torch.from_numpy(array.astype(dtype)).to(device)

        masks = [None if side.mask.all() else tensor(side.mask, bool) for side in (before, after)]
        return Minibatch(
            inputs=Features.of(preprocessor(before)).to(device),
            masks=masks[0],
            actions=tensor(after.previous_action),
            rewards=tensor(
                preprocessor.normalizer.scaled_rewards(after.previous_reward.reshape(-1, size), rewards).ravel()
            ),
            discounts=tensor(gamma * ~rows["terminated"]),
            next_inputs=Features.of(preprocessor(after)).to(device),
            next_masks=masks[1],
        ).split(size)
