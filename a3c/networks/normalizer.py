"""The running scale of observations and rewards."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from a3c.envs.observations import ObservationPart
from a3c.hogwild.moments import FIELDS, SharedMoments, absorb, moments_of

_REWARD, _RETURN = 0, 1


class Normalizer:
    """Moments of the reward, the discounted return and every Box element, and the scaling that follows.

    A vector's elements are standardised one by one. An image loses its mean picture, and is divided by one
    number: a pixel that hardly ever changes would otherwise be magnified without bound.
    """

    def __init__(self, parts: list[ObservationPart], observations: bool) -> None:
        self.parts = parts
        self.columns: dict[int, slice] = {}
        self._names = {"reward": slice(_REWARD, _REWARD + 1), "return": slice(_RETURN, _RETURN + 1)}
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
        self.reward_size = float(magnitude[_REWARD]) or 1.0
        # No scaled reward passes 10, however rare rewards are; clipping them would change the task.
        self.return_size = float(max(magnitude[_RETURN], peak[_REWARD] / 10)) or 1.0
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
        """Rewards as the learner sees them, under the algorithm's `rewards` setting."""
        if treatment == "clip":
            return np.clip(rewards, -1, 1)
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


class NormalizerUpdater:
    """One worker's share of the normaliser: it gathers samples, and exchanges moments with the others."""

    def __init__(self, normalizer: Normalizer, shared: SharedMoments, slot: int) -> None:
        self._normalizer, self._shared, self._slot = normalizer, shared, slot
        self._own = shared.read(slot)  # a restarted worker carries on
        self._vectors: dict[int, list[NDArray[Any]]] = {
            index: [] for index in normalizer.columns if not normalizer.parts[index].image
        }
        self._rewards: list[NDArray[Any]] = []
        self._returns: list[NDArray[Any]] = []
        self._unshared = 0

    def note(self, observation: list[NDArray[Any]], rewards: NDArray[Any], returns: NDArray[Any]) -> None:
        """Keep the samples of one step, a row for each env."""
        for index, samples in self._vectors.items():
            samples.append(observation[index].copy())
        self._rewards.append(rewards.copy())
        self._returns.append(returns.copy())
        self._unshared += len(rewards)

    def exchange(self, observation: list[NDArray[Any]]) -> None:
        """Share the samples and take in everyone's, if that could change the scaling much.

        Images are sampled only here, from `observation`: consecutive frames say little that is new.
        """
        known = self._normalizer.moments
        due = self._unshared >= min(known[0, _REWARD] / 50, 4096) or not self._rewards
        if not due and np.abs(self._rewards).max() <= 2 * known[3, _REWARD]:
            return
        if self._rewards:
            pairs = np.stack([np.concatenate(self._rewards), np.concatenate(self._returns)], axis=1)
            absorb(self._own[:, :2], moments_of(pairs))
        for index, span in self._normalizer.columns.items():
            samples = np.concatenate(self._vectors.get(index) or [observation[index]])
            absorb(self._own[:, span], moments_of(samples.reshape(len(samples), -1)))
        for kept in (*self._vectors.values(), self._rewards, self._returns):
            kept.clear()
        self._unshared = 0
        self._shared.write(self._slot, self._own)
        self._normalizer.set(self._shared.merged())
