"""The logs again, as TensorBoard's events."""

import functools
import math
import statistics
from pathlib import Path
from typing import Any

from a3c.files import writing
from a3c.loggers import BufferedLogger, Row

_MOST_POINTS_A_WRITE = 20
_NOT_PLOTTED = ("step", "seconds", "worker")


class TensorBoardLogger(BufferedLogger):
    def __init__(self, path: Path, first_step: int) -> None:
        """TensorBoard hides what an earlier life of the run logged after `first_step`, as the CSV logs do.

        It does so only from its second mark of a start on, so the first life writes one too.
        """
        super().__init__()
        self._path, self._purge_step = path, first_step + 1 if first_step else 0

    def close(self) -> None:
        super().close()
        with writing(self._path):
            self._writer.close()

    @functools.cached_property
    def _writer(self) -> Any:
        """On the logger's own thread, since the import is slow."""
        from torch.utils.tensorboard import SummaryWriter

        return SummaryWriter(str(self._path), purge_step=self._purge_step, flush_secs=5)

    def _write(self, table: str, rows: list[Row]) -> None:
        """A flood of rows is averaged in groups, since an event costs as much as a hundred lines of CSV."""
        size = math.ceil(len(rows) / _MOST_POINTS_A_WRITE)
        with writing(self._path):
            for start in range(0, len(rows), size):
                group = rows[start : start + size]
                for name in group[-1]:
                    numbers = [value for row in group if isinstance(value := row.get(name), int | float)]
                    if numbers and name not in _NOT_PLOTTED:
                        self._writer.add_scalar(f"{table}/{name}", statistics.fmean(numbers), group[-1]["step"])
