"""Transitions as rows of the replay: raw, so that they stay true while the normaliser moves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from a3c.model.inputs import Featurizer, Inputs
from a3c.model.situation import Situation


@dataclass(frozen=True)
class Batch:
    inputs: Inputs  # [N, ...]
    masks: Tensor | None  # [N, options]
    actions: Tensor  # [N, width]
    rewards: Tensor  # [N], in the learner's units
    discounts: Tensor  # [N]; gamma, or 0 where the episode terminated
    next_inputs: Inputs  # the true next ones, also at a time limit
    next_masks: Tensor | None


class Transitions:
    """A row holds the situation before a step and the one after it, whose "previous" action and reward are the
    step's own. Images keep their dtype: uint8 stays uint8."""

    def __init__(self, featurizer: Featurizer) -> None:
        self._featurizer, self._template = featurizer, featurizer.situation(1)
        arrays = self._template.arrays()
        self._names = {side: [f"{side} {index}" for index in range(len(arrays))] for side in ("before", "after")}
        fields = [
            (name, array.dtype, array.shape[1:])
            for names in self._names.values()
            for name, array in zip(names, arrays, strict=True)
        ]
        self.row = np.dtype([*fields, ("terminated", np.bool_, ())], align=True)

    def write(self, rows: NDArray[Any], side: str, situation: Situation) -> None:
        """`side` is "before" or "after"."""
        for name, array in zip(self._names[side], situation.arrays(), strict=True):
            rows[name] = array

    def read(self, rows: NDArray[Any], side: str) -> Situation:
        return self._template.holding([rows[name] for name in self._names[side]])

    def batch(self, rows: NDArray[Any], gamma: float, rewards: str, device: torch.device) -> Batch:
        featurizer, before, after = self._featurizer, self.read(rows, "before"), self.read(rows, "after")

        def tensor(array: NDArray[Any], dtype: Any = np.float32) -> Tensor:
            return torch.from_numpy(array.astype(dtype)).to(device)

        masks = [None if side.mask.all() else tensor(side.mask, bool) for side in (before, after)]
        return Batch(
            inputs=featurizer(before).to(device),
            masks=masks[0],
            actions=tensor(after.previous_action),
            rewards=tensor(featurizer.normalizer.scaled_rewards(after.previous_reward, rewards)),
            discounts=tensor(gamma * ~rows["terminated"]),
            next_inputs=featurizer(after).to(device),
            next_masks=masks[1],
        )
