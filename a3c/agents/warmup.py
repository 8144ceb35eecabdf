"""The adaptive warm-up of a replay: samplers act at random until it holds something to learn from.

If all rewards so far are a cost of acting, an agent learns to stand still, and never finds the goal. If there is only
one long episode, it settles on the first behaviour that paid there, such as sliding on its back.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.agents.base import Context
from a3c.hogwild.state import EPISODES, STEPS

_ENOUGH_INFORMATIVE, _MOST_UPDATES = 1000, 30_000
_ENOUGH_EPISODES, _ENOUGH_STEPS = 5, 5000  # either will do
_COSTS_A_TERM, _MOST_FITTED = 4, 10_000
_TOLERANCE = 1e-3  # of the largest cost


class Warmup:
    """It lasts for a few episodes, and until the learners have drawn enough informative rewards.

    Those are positive rewards, ends of the task, and costs that the action alone does not explain. Until there are
    enough, it is `searching`. Their count is shared, in `ParameterStore.adaptive`.
    """

    def __init__(self, context: Context) -> None:
        self._adaptive, self._counters = context.shared.store.adaptive, context.shared.counters
        self._taught = context.teacher is not None  # so there is nothing to wait for
        self._costs: list[NDArray[Any]] = []  # rows of a cost and its action, not yet fitted

    @property
    def searching(self) -> bool:
        return not self._taught and self._adaptive["faded"] < 1

    @property
    def lasts(self) -> bool:
        total = self._counters.total
        few = total(STEPS) < _ENOUGH_STEPS and total(EPISODES) < _ENOUGH_EPISODES
        return self.searching or (few and not self._taught)

    def observe(self, actions: NDArray[Any], rewards: NDArray[Any], ends: NDArray[np.bool_], updates: int) -> None:
        """Counts the informative ones among N transitions, which were drawn for that many `updates`."""
        informative = (rewards > 0) | ends
        self._costs.append(np.column_stack([rewards, actions])[~informative].astype(np.float64))
        count = int(informative.sum())
        # A regression fits any data that has no more points than it has terms, so enough are gathered first.
        if sum(map(len, self._costs)) >= _COSTS_A_TERM * (1 + 3 * actions.shape[1]):
            table, self._costs = np.concatenate(self._costs), []
            count += _unexplained(table[:, 0], table[:, 1:])
        self._adaptive.add("faded", count / _ENOUGH_INFORMATIVE + updates / _MOST_UPDATES)


def is_informative(records: NDArray[Any]) -> bool:
    """Whether any step of these demonstrations is informative, as `Warmup` means it."""
    head = records[:_MOST_FITTED]
    fitted = head[1:][~head["last"][:-1]]
    found = (records["reward"] > 0).any() or records["terminated"].any()
    return bool(found or _unexplained(fitted["reward"], fitted["action"].astype(np.float64)))


def _unexplained(costs: NDArray[Any], actions: NDArray[Any]) -> int:
    """How many costs a linear regression on the actions, their magnitudes and their squares fails to fit."""
    if not costs.any():
        return 0
    sizes = np.column_stack([np.ones(len(costs)), actions, np.abs(actions), actions**2])
    explained = sizes @ np.linalg.lstsq(sizes, costs, rcond=None)[0]
    return int((np.abs(costs - explained) > _TOLERANCE * -costs.min()).sum())
