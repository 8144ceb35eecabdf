"""The running scale of observations and rewards."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from a3c.envs.observations import ObservationPart
from a3c.hogwild.moments import FIELDS

REWARD, RETURN = 0, 1
_LARGEST_REWARD = 10  # after scaling. The divisor grows to keep to it, since clipping would change the task.


class Normalizer:
    """Moments of the reward, the discounted return and every Box element, and the scaling that follows.

    A vector's elements are standardised one by one. An image has the mean image subtracted, and is divided by
    one number. Otherwise a pixel that hardly ever changes would be magnified without bound.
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
        self.return_size = float(max(magnitude[RETURN], peak[REWARD] / _LARGEST_REWARD)) or 1.0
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
        """Batches of rewards [..., N] as the learner sees them, under the algorithm's `rewards` setting."""
        if treatment != "scale":
            return np.clip(rewards, -1, 1) if treatment == "clip" else rewards
        # A batch may hold a larger reward than the statistics do: a new one, or one that they have forgotten.
        return rewards / np.maximum(self.return_size, np.abs(rewards).max(-1, keepdims=True) / _LARGEST_REWARD)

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
