"""All that a run shares: its counters, heartbeats and phase, beside the weights, statistics and replay."""

import enum
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.hogwild.arrays import Mailbox, SharedArray, SharedRings
from a3c.hogwild.moments import SharedMoments
from a3c.hogwild.store import ParameterStore

# PLAYED counts the evaluator's steps, which are no part of training.
# FORGIVEN counts updates that free-running envs outran.
# STALE counts a remote worker's gradients that came too late to be applied.
STEPS, EPISODES, UPDATES, PLAYED, FORGIVEN, BEAT, STALE, _PHASE = range(8)


class Phase(enum.IntEnum):
    TRAINING = 0
    STOPPING = 1  # workers leave; the evaluator waits
    LAST_EVALUATION = 2
    OVER = 3


class Counters:
    """A row for each child, which only that child writes, so no increment is lost. The last row is the
    supervisor's: the phase, the training time, and the counts from before a resume."""

    def __init__(self, slots: int, steps: int = 0, episodes: int = 0, updates: int = 0) -> None:
        self._shared = SharedArray((slots + 1, 8), np.int64)  # a row fills one cache line
        self._shared.array[-1, [STEPS, EPISODES, UPDATES]] = steps, episodes, updates

    @property
    def rows(self) -> NDArray[Any]:
        return self._shared.array

    def row(self, slot: int) -> NDArray[Any]:
        return self._shared.array[slot]

    def total(self, column: int) -> int:
        return sum(self._shared.array[:, column].tolist())

    @property
    def seconds(self) -> float:
        return self._shared.array.item(-1, BEAT) / 1000  # the supervisor has no heartbeat

    @seconds.setter
    def seconds(self, seconds: float) -> None:
        self._shared.array[-1, BEAT] = round(1000 * seconds)

    @property
    def phase(self) -> int:
        return self._shared.array.item(-1, _PHASE)

    @phase.setter
    def phase(self, phase: int) -> None:
        self._shared.array[-1, _PHASE] = phase


@dataclass(frozen=True)
class SharedState:
    store: ParameterStore
    moments: SharedMoments
    counters: Counters
    replay: SharedRings | None
    demonstrations: SharedArray | None = None  # the records of envs/recorded.py
    mailbox: Mailbox = field(default_factory=Mailbox)  # for `call_envs`
    # The mean of the last training episodes, as the last evaluation begins; else NaN.
    training_return: SharedArray = field(default_factory=lambda: SharedArray((1,), np.float64))
