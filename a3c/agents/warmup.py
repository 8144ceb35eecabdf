"""A warm-up that lasts until the task has shown something to learn.

An agent that has met nothing but a cost of acting learns to stand still, and then never finds the goal.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.data.replay import Batch

_ENOUGH_CLUES, _MOST_UPDATES = 1000, 30_000
_TOLERANCE = 1e-3  # of the largest cost


class Warmup:
    """It ends when the learners have drawn enough *clues*: ends of the task, positive rewards, and costs that the
    action alone does not explain. What it has found is in `ParameterStore.adaptive`."""

    def __init__(self, shared: NDArray[Any]) -> None:
        self._faded = shared["faded"]

    @property
    def lasts(self) -> bool:
        return bool(self._faded < 1)

    def observe(self, batch: Batch) -> None:
        rewards, actions = batch.rewards.cpu().numpy(), batch.actions.cpu().numpy().astype(np.float64)
        clues = (rewards > 0) | (batch.discounts.cpu().numpy() == 0)
        costs, actions = rewards[~clues], actions[~clues]
        count = int(clues.sum())
        if costs.any():
            sizes = np.column_stack([np.ones(len(costs)), actions, np.abs(actions), actions**2])
            explained = sizes @ np.linalg.lstsq(sizes, costs, rcond=None)[0]
            count += int((np.abs(costs - explained) > _TOLERANCE * -costs.min()).sum())
        self._faded += count / _ENOUGH_CLUES + 1 / _MOST_UPDATES
