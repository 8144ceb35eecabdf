"""Where a run's rows go: CSV files, TensorBoard, the terminal, and users' own loggers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

MOST_WAITING_ROWS = 100_000  # for each logger
Row = dict[str, Any]  # by column; None where a cell is empty


class Logger(Protocol):
    def log(self, table: str, row: Row) -> None:
        """`table` is "episodes", "evaluations" or "metrics"."""

    def close(self) -> None: ...


class BufferedLogger:
    """A logger for which many rows at once cost little more than one. It is flushed whenever no row waits."""

    def __init__(self) -> None:
        self._buffered: dict[str, list[Row]] = {}

    def log(self, table: str, row: Row) -> None:
        self._buffered.setdefault(table, []).append(row)

    def flush(self) -> None:
        while self._buffered:
            self._write(*self._buffered.popitem())

    def close(self) -> None:
        self.flush()

    def _write(self, table: str, rows: list[Row]) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class Progress:
    """A run at one moment. Counts are totals, across resumes."""

    steps: int = 0
    episodes: int = 0
    updates: int = 0
    seconds: float = 0.0  # of training, without start-up
    steps_per_second: float = 0.0  # lately
    recent_returns: tuple[float, ...] = ()  # of the last 20 training episodes, oldest first
    evaluation_return: float | None = None  # the mean of the latest evaluation
    metrics: Mapping[str, float] = field(default_factory=dict)  # the latest row of metrics.csv
    restarts: int = 0
    seconds_left: float | None = None  # to the nearest limit; a target may end the run sooner
    _stop: Callable[[], None] = field(default=lambda: None, repr=False, compare=False)
    _call: Callable[..., object] = field(default=lambda *_, **__: None, repr=False, compare=False)

    @property
    def mean_return(self) -> float | None:
        """Of `recent_returns`; None before the first episode ends."""
        return sum(self.recent_returns) / len(self.recent_returns) if self.recent_returns else None

    def request_stop(self) -> None:
        """Ends the run soon, with `stop_reason` "stopped"."""
        self._stop()

    def call_envs(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        """As `Trainer.call_envs`, but it does nothing once the run is ending."""
        self._call(name, *args, **kwargs)
