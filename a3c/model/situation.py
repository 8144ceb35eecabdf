"""All that a batch of agents knows when it must act, before any normalising."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.model.observations import ObservationPart


@dataclass
class Situation:
    """Arrays with a row for each of N envs. Where `first` is set, the three `previous` ones mean nothing."""

    observation: list[NDArray[Any]]  # [N, *part.shape] for each part
    previous_observation: list[NDArray[Any]]  # likewise; an empty list if the network does not take it
    previous_action: NDArray[np.float32]  # [N, action width]
    previous_reward: NDArray[np.float64]  # [N]
    first: NDArray[np.bool_]  # [N], at the start of an episode
    mask: NDArray[np.bool_]  # [N, options], the legal ones

    def see(self, row: int, parts: list[ObservationPart], observation: Any) -> None:
        for part, batch in zip(parts, self.observation, strict=True):
            batch[row] = part.read(observation)

    def fault(self, parts: list[ObservationPart]) -> tuple[int, str] | None:
        """A row that holds an impossible observation, and what is wrong with it."""
        for part, batch in zip(parts, self.observation, strict=True):
            if fault := part.fault(batch):
                return fault
        return None

    def advance(self, actions: NDArray[np.float32]) -> None:
        """Turn the present into the past, before the next observations are written."""
        for previous, present in zip(self.previous_observation, self.observation, strict=False):
            previous[:] = present
        self.previous_action[:] = actions
        self.first[:] = False

    def arrays(self) -> list[NDArray[Any]]:
        rest: list[NDArray[Any]] = [self.previous_action, self.previous_reward, self.first, self.mask]
        return [*self.observation, *self.previous_observation, *rest]

    def holding(self, arrays: list[NDArray[Any]]) -> "Situation":
        """A situation of this one's structure, from arrays in the order of `arrays()`."""
        parts = len(self.observation)
        return Situation(arrays[:parts], arrays[parts:-4], *arrays[-4:])

    def take(self, rows: Any) -> "Situation":
        """A copy of the listed rows."""
        return self.holding([array[rows] for array in self.arrays()])
