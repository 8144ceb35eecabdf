"""What a launcher runs, and the launcher as the supervisor sees it."""

import traceback
from collections.abc import Callable
from typing import Protocol

from a3c.errors import ConfigError
from a3c.runtime.messages import Failed, Message

MOST_WAITING_MESSAGES = 50_000


class Outbox(Protocol):
    def send(self, message: Message) -> None:
        """Never blocks, except that a `Ready` is out of the process when this returns: an env that then hangs
        while it holds the GIL would keep it in, and pass for one that is slow to start."""

    @property
    def full(self) -> bool:
        """Whether the sender should wait before it makes more messages."""


class Role(Protocol):
    """A worker, an evaluator or a probe. Building it is its start-up."""

    def turn(self) -> bool:
        """Does a piece of work; False when there is no more."""

    def close(self) -> None: ...


# Called as factory(shared, outbox). It may hold the user's code, and travels by cloudpickle; `shared` holds
# the shared memory, and travels by multiprocessing's pickler, which keeps it shared.
RoleFactory = Callable[..., Role]


class Launcher(Protocol):
    def launch(self, slot: int, factory: RoleFactory, shared: object) -> None:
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
