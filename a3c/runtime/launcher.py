"""What the runtime needs of a back end, and what children tell the supervisor through it.

Times are `time.monotonic()`, which all processes of a machine share.
"""

import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from a3c.errors import ConfigError

if TYPE_CHECKING:  # a child imports Gymnasium later, and faster, with the collector paused
    from a3c.envs.compatibility import Kind
    from a3c.envs.episodes import Evaluation
    from a3c.envs.module_values import Digests
    from a3c.envs.spaces import EnvInterface


class Episode(NamedTuple):
    time: float
    step: int
    worker: int
    env: int  # among the worker's
    total_reward: float
    length: int
    info: dict[str, Any]


class MetricSums:
    """Sums and counts, so that any number of reports merge into one. A name that was never reported counts as 0."""

    def __init__(self) -> None:
        self.sums: Any = Counter()
        self.counts = Counter[str]()
        self.seconds: Any = Counter()  # by activity; and "cpu", "sampling" and "held_back"
        self.time, self.step, self.updates = 0.0, 0, 0  # of the whole run, when the newest report was made

    def merge(self, other: MetricSums) -> None:
        self.sums.update(other.sums)
        self.counts.update(other.counts)
        self.seconds.update(other.seconds)
        self.time, self.step = max(self.time, other.time), max(self.step, other.step)
        self.updates = max(self.updates, other.updates)


class Ready(NamedTuple):
    time: float


class Probed(NamedTuple):
    interface: EnvInterface
    notes: list[str]
    kind: Kind
    rows: int  # of a batch, that one env fills
    one_object: bool  # whether the factory returns the same env each time


class Imported(NamedTuple):
    """The variables of the user's modules in the probe's process."""

    before: Digests  # it built the env
    after: Digests


class Evaluated(NamedTuple):
    time: float
    step: int
    mean_return: float
    episodes: int
    capped: int
    candidate: bytes | None  # the snapshot that was played, if it has the highest score so far


class Chosen(NamedTuple):
    """The policy to hand back, after the last evaluation."""

    checkpoint: bytes | None  # None for the last weights, which latest.pt holds, if their evaluation was cut short
    report: Evaluation
    note: str | None  # for the user, if it is not the last weights played greedily


class Pooled(NamedTuple):
    """A new snapshot in the pool of self-play's opponents."""

    snapshot: bytes


class Called(NamedTuple):
    """The answer to a call of the worker's envs."""

    number: int
    fault: str | None


class Finished(NamedTuple):
    """The child has done its work and closed its envs."""


class Failed(NamedTuple):
    """The child raised, or, as its launcher reports, died."""

    cause: str  # to follow the child's name: "raised ValueError: ..."
    traceback: str = ""
    misconfigured: bool = False  # a ConfigError, which a restart cannot cure
    killed: bool = False  # by SIGKILL, which says nothing against its env
    lost: bool = False  # with its node of a cluster, which is no fault of the run's


Message = Episode | MetricSums | Ready | Imported | Probed | Evaluated | Chosen | Pooled | Called | Finished | Failed


MOST_WAITING_MESSAGES = 50_000


class Outbox(Protocol):
    def send(self, message: Message) -> None:
        """Never blocks, except that a `Ready` is out of the process when this returns: an env that then hangs
        while it holds the GIL would keep it in, and pass for one that is slow to start."""

    @property
    def full(self) -> bool:
        """Whether the sender should wait before it makes more messages."""


class Task(Protocol):
    """A worker, an evaluator or a probe. Building it is its start-up."""

    def turn(self) -> bool:
        """Does a piece of work; False when there is no more."""

    def close(self) -> None: ...


# Called as factory(shared, outbox). It may hold the user's code, and travels by cloudpickle; `shared` holds
# the shared memory, and travels by multiprocessing's pickler, which keeps it shared.
TaskFactory = Callable[..., Task]


@dataclass(frozen=True)
class Traits:
    """How a back end runs children, as far as the rest of the engine must allow for it."""

    concurrent: bool = True  # each has a process, and may sleep while it waits for another
    interruptible: bool = True  # one that hangs can be ended
    repeatable: bool = False  # a seed gives one run, so no decision may depend on a clock
    workers_here: bool = True  # they take up this machine's memory
    fresh_pulls: bool = True  # a pull gives the newest weights, not just those that answered the last push
    own_gpu: bool = False  # a worker sees only the GPU that it was given, as cuda:0
    slack: int = 4  # updates of a learner that a worker may not yet have heard of
    message_delay: float = 0.12  # seconds for which a message may stay in a child's outbox


class Launcher(Protocol):
    def launch(self, slot: int, factory: TaskFactory, shared: object) -> None:
        """Each launch ends in exactly one `Finished` or `Failed`."""

    def poll(self, accept: bool) -> list[tuple[int, Message]]:
        """Messages, by slot, after a short wait at most. Without `accept`, they stay where they are."""

    def terminate(self, slot: int) -> None:
        """Ends a child that will not end by itself. It does not wait."""

    def close(self) -> None:
        """Leaves nothing running."""


def failure_of(error: BaseException) -> Failed:
    if isinstance(error, ConfigError):
        return Failed(str(error), misconfigured=True)
    summary = f"{type(error).__name__}: {error}".strip(": ").partition("\n")[0]
    return Failed(f"raised {summary}", "".join(traceback.format_exception(error)))
