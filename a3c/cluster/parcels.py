"""What passes between the caller and a remote worker. Each `Delivery` answers the `Parcel` before it."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from a3c.runtime.messages import Message


class Push(NamedTuple):
    part: str
    learning_rate: float
    gradient: NDArray[Any]
    pulled: int  # the version of the weights that it was computed on
    seen: int  # the newest version that the worker knew of


class Parcel(NamedTuple):
    clock: float  # the worker's `time.monotonic()`, which means nothing on another machine
    counters: NDArray[Any]  # its row of the board
    pushes: list[Push]
    buffers: NDArray[Any] | None  # as its pushes left them
    moments: NDArray[Any] | None  # its own, if they have changed
    rows: list[NDArray[Any]]  # for the replay
    messages: list[Message]


class Delivery(NamedTuple):
    board: NDArray[Any]
    version: int
    weights: dict[str, NDArray[Any]]  # some of `Store.arrays()`, or none
    moments: NDArray[Any] | None  # everyone else's
    accept: bool  # whether the supervisor has room for messages
