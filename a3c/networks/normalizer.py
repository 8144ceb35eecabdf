"""The running scale of observations and rewards."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from a3c.envs.observations import ObservationPart
from a3c.hogwild.moments import FIELDS

REWARD, RETURN = 0, 1
FAR = 100  # times as far from the centre as all other values, or more, is an outlier


class Normalizer:
    """Moments of the reward, the discounted return and every Box element, and the scaling that follows.

    A vector's elements are standardised one by one. An image loses its mean picture, and is divided by one
    number: a pixel that hardly ever changes would otherwise be magnified without bound.
    """

    def __init__(self, parts: list[ObservationPart], observations: bool) -> None:
        self.parts = parts
        self.columns: dict[int, slice] = {}
        self._names = {"reward": slice(REWARD, REWARD + 1), "return": slice(RETURN, RETURN + 1)}
        size = 2
        for index, part in enumerate(parts):
            if observations and part.leaf.kind == "Box":
                self.columns[index] = self._names[part.leaf.path] = slice(size, size + part.leaf.size)
                size += part.leaf.size
        self.set(np.zeros((len(FIELDS), size)))

    def set(self, moments: NDArray[np.float64]) -> None:
        self.moments = moments
        _, mean, variance, peak = moments
        magnitude = np.sqrt(mean[:2] ** 2 + variance[:2])
        self.reward_size = float(magnitude[REWARD]) or 1.0
        # No scaled reward passes 10, however rare rewards are; clipping them would change the task.
        self.return_size = float(max(magnitude[RETURN], peak[REWARD] / 10)) or 1.0
        self.shifts: list[Any] = []
        self.gains: list[Any] = []
        for index, part in enumerate(self.parts):
            shift: Any = 0.0
            gain: Any = 1 / 255 if part.dtype == np.uint8 else 1.0
            if (span := self.columns.get(index)) is not None:
                if part.image:
                    shift = mean[span].reshape(part.shape).astype(np.float32)
                    gain = 1 / (3 * float(np.sqrt(variance[span].mean())) or float(peak[span].max()) or 1.0)
                else:
                    # The floor is relative, so that tiny scales work and rounding noise is not magnified.
                    spread = np.maximum(np.sqrt(variance[span]), 1e-7 * np.abs(mean[span]))
                    shift, gain = mean[span], 1 / np.where(spread > 1e-100, spread, 1)
            self.shifts.append(shift)
            self.gains.append(gain)

    def scaled_rewards(self, rewards: NDArray[Any], treatment: str | None) -> NDArray[Any]:
        """Rewards as the learner sees them, under the algorithm's `rewards` setting. An outlier counts as
        one usual return."""
        if treatment == "clip":
            return np.clip(rewards, -1, 1)
        if (outlying := np.abs(rewards) > FAR * (self.moments[3, REWARD] or np.inf)).any():
            rewards = np.where(outlying, np.clip(rewards, -self.return_size, self.return_size), rewards)
        return rewards / self.return_size if treatment == "scale" else rewards

    def state_dict(self) -> dict[str, dict[str, torch.Tensor]]:
        return {
            name: {field: torch.tensor(self.moments[row, span]) for row, field in enumerate(FIELDS)}
            for name, span in self._names.items()
        }

    def load_state_dict(self, state: dict[str, dict[str, torch.Tensor]]) -> None:
        moments = np.zeros_like(self.moments)
        for name, span in self._names.items():
            moments[:, span] = [state[name][field].numpy() for field in FIELDS]
        self.set(moments)
