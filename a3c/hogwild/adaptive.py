"""The few numbers that adapt during a run. All workers share them, and a checkpoint holds them."""

from collections.abc import Mapping

import numpy as np

from a3c.hogwild.arrays import SharedArray

NAMES = (
    "kl_slowdown",  # agents/recipe/kl_control.py
    "faded",  # agents/recipe/novelty.py and agents/warmup.py: how far the search for a reward has come, from 0 to 1
    *("truncations", "steps"),  # agents/recipe/time_limit.py
    "lead",  # data/teacher.py
    *("actor_schedule_start", "critic_schedule_start"),  # the run's progress when a resume last gave the rate
)


class Adaptive:
    """Each starts at 0, and is only ever added to, so the changes of remote workers merge by a sum.

    There is no lock: of two additions at the same instant, one may be lost.
    """

    def __init__(self) -> None:
        self._shared = SharedArray((len(NAMES),), np.float64)

    def __getitem__(self, name: str) -> float:
        return self._shared.array.item(NAMES.index(name))

    def add(self, name: str, change: float) -> None:
        self._shared.array[NAMES.index(name)] += change

    def state_dict(self) -> dict[str, float]:
        return {name: self[name] for name in NAMES}

    def load_state_dict(self, state: Mapping[str, float]) -> None:
        self._shared.array[:] = [state.get(name, 0) for name in NAMES]
