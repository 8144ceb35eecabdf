"""A warm-up that lasts until the task has shown something to learn.

An agent that has met nothing but a cost of acting learns to stand still, and then never finds the goal. One that has
seen a single long episode takes the first thing that paid in it for the best, such as sliding on its back.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.hogwild.state import EPISODES, STEPS, SharedState

_ENOUGH_CLUES, _MOST_UPDATES = 1000, 30_000
_ENOUGH_EPISODES, _ENOUGH_STEPS = 5, 5000  # either will do
_COSTS_A_TERM = 4
_TOLERANCE = 1e-3  # of the largest cost


class Warmup:
    """It takes a few episodes, and its *search* goes on until the learners have drawn enough *clues*: ends of the task,
    positive rewards, and costs that the action alone does not explain. Their count is in `ParameterStore.adaptive`."""

    def __init__(self, shared: SharedState) -> None:
        self._adaptive, self._counters = shared.store.adaptive, shared.counters
        self._costs: list[NDArray[Any]] = []  # rows of a cost and its action, not yet fitted

    @property
    def searching(self) -> bool:
        return self._adaptive["faded"] < 1

    @property
    def lasts(self) -> bool:
        total = self._counters.total
        return self.searching or (total(STEPS) < _ENOUGH_STEPS and total(EPISODES) < _ENOUGH_EPISODES)

    def observe(self, actions: NDArray[Any], rewards: NDArray[Any], ends: NDArray[np.bool_], updates: int) -> None:
        """[N, width], [N] and [N], as the replay has them, drawn for that many `updates`."""
        clues = (rewards > 0) | ends
        self._costs.append(np.column_stack([rewards, actions])[~clues].astype(np.float64))
        count = int(clues.sum())
        # A fit explains any costs if it has as many terms, so those of wide actions are gathered first.
        if sum(map(len, self._costs)) >= _COSTS_A_TERM * (1 + 3 * actions.shape[1]):
            table, self._costs = np.concatenate(self._costs), []
            count += _unexplained(table[:, 0], table[:, 1:])
        self._adaptive.add("faded", count / _ENOUGH_CLUES + updates / _MOST_UPDATES)


def _unexplained(costs: NDArray[Any], actions: NDArray[Any]) -> int:
    if not costs.any():
        return 0
    sizes = np.column_stack([np.ones(len(costs)), actions, np.abs(actions), actions**2])
    explained = sizes @ np.linalg.lstsq(sizes, costs, rcond=None)[0]
    return int((np.abs(costs - explained) > _TOLERANCE * -costs.min()).sum())
