"""The record that callbacks and the terminal get."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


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

    @property
    def mean_return(self) -> float | None:
        """Of `recent_returns`; None before the first episode ends."""
        return sum(self.recent_returns) / len(self.recent_returns) if self.recent_returns else None

    def request_stop(self) -> None:
        """Ends the run soon, with `stop_reason` "stopped"."""
        self._stop()
