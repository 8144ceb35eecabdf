"""The logs again, as TensorBoard's events."""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from a3c.records.files import writing

_MOST_POINTS_A_WRITE = 20
_NOT_PLOTTED = ("step", "seconds", "worker")


class EventLog:
    def __init__(self, path: Path, first_step: int) -> None:
        """TensorBoard hides what an earlier life of the run logged after `first_step`, as the CSV logs do."""
        self._path = path
        with writing(path):
            self._writer = SummaryWriter(str(path), purge_step=first_step + 1 if first_step else None, flush_secs=5)

    def write(self, log: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """A flood of rows is averaged in groups, since an event costs as much as a hundred lines of CSV."""
        size = math.ceil(len(rows) / _MOST_POINTS_A_WRITE)
        with writing(self._path):
            for start in range(0, len(rows), size):
                cells = dict(zip(columns, zip(*rows[start : start + size], strict=True), strict=True))
                for name, values in cells.items():
                    numbers = [value for value in values if isinstance(value, int | float)]
                    if numbers and name not in _NOT_PLOTTED:
                        self._writer.add_scalar(f"{log}/{name}", statistics.fmean(numbers), cells["step"][-1])

    def close(self) -> None:
        with writing(self._path):
            self._writer.close()
