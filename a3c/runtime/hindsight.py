"""The weights that earned a target.

A target is met by episodes that began long before, and the weights move on while those are played. If the final
ones then evaluate below the target, the evaluator tries these.
"""

import collections
import statistics
from collections.abc import Callable, Sequence

from a3c.records.checkpoints import Checkpoint

_KEPT = 4
_LEAST_GAP, _LEAST_GAP_SHARE = 1000, 0.02  # in steps, and of the run so far: short episodes make no flood


class Hindsight:
    """A few snapshots, half an episode of every env apart. It reads no clock, so inline runs repeat."""

    def __init__(self, envs: int, first_step: int, snapshot: Callable[[], Checkpoint]) -> None:
        self.snapshots: collections.deque[Checkpoint] = collections.deque(maxlen=_KEPT)
        self._envs, self._taken_at, self._snapshot = envs, first_step, snapshot

    def note(self, steps: int, lengths: Sequence[int]) -> None:
        """`lengths` are those of the episodes that have just ended."""
        gap = max(_LEAST_GAP, _LEAST_GAP_SHARE * steps, self._envs * statistics.fmean(lengths) / 2)
        if steps - self._taken_at >= gap:
            self.snapshots.append(self._snapshot())
            self._taken_at = steps
