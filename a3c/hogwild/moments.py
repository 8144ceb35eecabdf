"""Running statistics that every worker adds to.

Moments are a float64 array [4, N]: for each of N columns its count, mean, variance and largest magnitude.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.hogwild.arrays import SharedArray, fence

FIELDS = ("count", "mean", "variance", "peak")


def moments_of(samples: NDArray[Any]) -> NDArray[np.float64]:
    """[M, N] samples -> [4, N]."""
    values, moments = samples.astype(np.float64), np.empty((4, samples.shape[1]))
    moments[0], moments[1], moments[3] = len(values), values.sum(0) / len(values), np.abs(values).max(0)
    values -= moments[1]
    moments[2] = (values * values).sum(0) / len(values)
    return moments


def pooled(sets: NDArray[np.float64]) -> NDArray[np.float64]:
    """[K, 4, N] moments of K sets of samples -> [4, N], of them all."""
    counts, means, variances, peaks = sets.swapaxes(0, 1)
    shares = counts / np.maximum(count := counts.sum(0), 1)
    mean = (shares * means).sum(0)
    return np.array([count, mean, (shares * (variances + (means - mean) ** 2)).sum(0), peaks.max(0)])


class SharedMoments:
    """A slot for each worker, and a last one for what a checkpoint held.

    A slot has two pages. Its worker fills the hidden one and then turns to it, so a worker that is killed
    while it writes leaves the slot whole.
    """

    def __init__(self, slots: int, start: NDArray[np.float64]) -> None:
        self._pages = SharedArray((slots + 1, 2, *start.shape), np.float64)
        self._turns = SharedArray((slots + 1,), np.int64)
        self.write(slots, start)

    def write(self, slot: int, moments: NDArray[np.float64]) -> None:
        turns = self._turns.array
        self._pages.array[slot, (turns[slot] + 1) % 2] = moments
        fence()
        turns[slot] += 1
        fence()

    def read(self, slot: int) -> NDArray[np.float64]:
        while True:
            turn = self._turns.array[slot]
            fence()
            moments = self._pages.array[slot, turn % 2].copy()
            fence()
            if turn == self._turns.array[slot]:
                return moments

    def merged(self, without: int | None = None) -> NDArray[np.float64]:
        return pooled(np.array([self.read(slot) for slot in range(len(self._turns.array)) if slot != without]))
