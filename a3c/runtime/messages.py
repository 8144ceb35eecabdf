"""What children tell the supervisor. Times are `time.monotonic()`, which all processes of a machine share."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # a child imports Gymnasium later, and faster, with the collector paused
    from a3c.model.interface import Interface


class Episode(NamedTuple):
    time: float
    step: int
    worker: int
    total_reward: float
    length: int
    info: dict[str, Any]


@dataclass
class Metrics:
    """Sums and counts, so that any number of reports merge into one."""

    sums: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)

    def add(self, values: dict[str, float]) -> None:
        for name, value in values.items():
            self.sums[name] = self.sums.get(name, 0.0) + value
            self.counts[name] = self.counts.get(name, 0) + 1

    def merge(self, other: "Metrics") -> None:
        for name, total in other.sums.items():
            self.sums[name] = self.sums.get(name, 0.0) + total
            self.counts[name] = self.counts.get(name, 0) + other.counts[name]


class Ready(NamedTuple):
    time: float


class Probed(NamedTuple):
    interface: "Interface"
    old_api: bool


class Evaluated(NamedTuple):
    time: float
    step: int
    mean_return: float
    episodes: int
    capped: int
    checkpoint: bytes | None  # the snapshot that was played, if it is the best so far
    in_hindsight: bool = False  # of earlier weights, after the last evaluation


class Finished(NamedTuple):
    """The child has done its work and closed its envs."""


class Failed(NamedTuple):
    """The child raised, or, as its launcher reports, died."""

    cause: str  # to follow the child's name: "raised ValueError: ..."
    traceback: str = ""
    misconfigured: bool = False  # a ConfigError, which a restart cannot cure
    killed: bool = False  # by SIGKILL, which says nothing against its env
    lost: bool = False  # with its node of a cluster, which is no fault of the run's


Message = Episode | Metrics | Ready | Probed | Evaluated | Finished | Failed
