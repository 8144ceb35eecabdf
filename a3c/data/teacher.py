"""How good a run's demonstrations are, and so how strongly it imitates them:

    weight = 0.8 ^ (lead + steps / 1,500).

The *lead* rises by 1 with each training episode that reaches the median of the teacher's returns. It falls by 1
with any other, and stays between 0 and 40. So a poor teacher is soon left behind, and a good one is consulted again
when the policy slips. The steps free a policy that must get worse than its teacher before it can get better.
"""

import hashlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from a3c.envs.recorded import episode_starts
from a3c.hogwild.adaptive import Adaptive
from a3c.hogwild.state import STEPS, SharedState

_FADING, _MOST_LEAD, _STEPS_A_LEAD, _NEGLIGIBLE = 0.8, 40, 1500, 1e-3


class Teacher(NamedTuple):
    """What config.json says of a run's demonstrations."""

    episodes: int
    steps: int
    mean_return: float
    median_return: float
    digest: str

    @classmethod
    def of(cls, records: NDArray[Any]) -> Teacher:
        returns = np.array([each.sum() for each in np.split(records["reward"], episode_starts(records)[1:])])
        median = float(np.median(returns))
        return cls(len(returns), len(records) - len(returns), float(returns.mean()), median, digest_of(records))

    def compare(self, training_return: float, adaptive: Adaptive) -> None:
        lead, change = adaptive["lead"], 1 if training_return >= self.median_return else -1
        adaptive.add("lead", min(max(0, lead + change), _MOST_LEAD) - lead)

    def standing(self, shared: SharedState) -> float:
        """1 while the policy is no better than the teacher, and almost 0 once it has long been."""
        return float(_FADING ** max(0, shared.store.adaptive["lead"]))

    def imitation_weight(self, shared: SharedState) -> float:
        weight = self.standing(shared) * _FADING ** (shared.counters.total(STEPS) / _STEPS_A_LEAD)
        return weight if weight > _NEGLIGIBLE else 0.0


def digest_of(records: NDArray[Any]) -> str:
    return hashlib.sha256(records.view(np.uint8).data).hexdigest()
