"""How a number has changed over a whole run, in a fixed amount of memory."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from a3c.runtime.selection import Score

_BINS = 128


class Stretch(NamedTuple):
    score: Score
    samples: int
    end: int  # the step


@dataclass
class Trend:
    """The run's steps are cut into bins of one width. When they run out, neighbours merge and the width doubles.

    Its fields are plain data, which a checkpoint holds.
    """

    width: int = 1
    bins: list[list[float]] = field(default_factory=list)  # the count, mean and sum of squared deviations of each

    def add(self, step: int, value: float) -> None:
        while step >= _BINS * self.width:
            self.bins = [_pooled(self.bins[start : start + 2]) for start in range(0, len(self.bins), 2)]
            self.width *= 2
        while len(self.bins) <= step // self.width:
            self.bins.append([0, 0.0, 0.0])
        count, mean, squares = latest = self.bins[step // self.width]
        moved = mean + (value - mean) / (count + 1)
        latest[:] = count + 1, moved, squares + (value - mean) * (value - moved)

    def stretches(self, parts: int, least: int = 1) -> list[Stretch]:
        """The run in so many equal parts, oldest first. One with fewer than `least` values joins the one before."""
        edges = np.linspace(0, len(self.bins), parts + 1).round().astype(int).tolist()
        found, end = [], edges.pop()
        for start in reversed(edges):
            count, mean, squares = _pooled(self.bins[start:end])
            if count >= least:
                error = math.sqrt(squares / max(count - 1, 1) / count)
                found.append(Stretch(Score(mean, error), int(count), end * self.width))
                end = start
        return found[::-1]


def _pooled(bins: list[list[float]]) -> list[float]:
    count = sum(each[0] for each in bins)
    mean = sum(size * own for size, own, _ in bins) / max(count, 1)
    return [count, mean, sum(squares + size * (own - mean) ** 2 for size, own, squares in bins)]
