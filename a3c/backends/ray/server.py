"""The caller's side of one remote worker: it enters the worker's updates in the shared memory, and answers them.

Each `ServerUpdate` answers the `WorkerUpdate` before it.
"""

import time
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray

from a3c.hogwild.state import STALE, SharedState
from a3c.hogwild.store import BUFFERS, FROZEN
from a3c.runtime.launcher import Episode, Message, MetricSums, Ready
from a3c.runtime.plan import Plan


class Push(NamedTuple):
    part: str
    learning_rate: float
    gradient: NDArray[Any]
    pulled: int  # the version of the weights that it was computed on
    seen: int  # the newest version that the worker knew of


class WorkerUpdate(NamedTuple):
    clock: float  # the worker's `time.monotonic()`, which means nothing on another machine
    counters: NDArray[Any]  # its own row
    pushes: list[Push]
    buffers: NDArray[Any] | None  # as its pushes left them
    adapted: dict[str, float]  # what it has added to each adaptive number since its last update
    moments: NDArray[Any] | None  # its own, if they have changed
    rows: list[NDArray[Any]]  # for the replay
    messages: list[Message]


class ServerUpdate(NamedTuple):
    counters: NDArray[Any]
    version: int
    weights: dict[str, NDArray[Any]]  # some of `ParameterStore.arrays()`, or none
    adaptive: dict[str, float]
    moments: NDArray[Any] | None  # everyone else's
    accept: bool  # whether the supervisor has room for messages
    mail: tuple[int, bytes] | None  # the mailbox, if it has changed


_REFRESH_SECONDS = 1.0  # a worker with slow envs gets new weights this often, so that its next pull is fresh
_USUAL_LAGS = 10


def max_lag(plan: Plan) -> int:
    """By default, ten times what the workers push in the time of one rollout."""
    pushes = plan.agent.pushes_per_rollout
    return _USUAL_LAGS * plan.workers * pushes if plan.run.max_lag is None else plan.run.max_lag


class ParameterServer:
    def __init__(self, plan: Plan, slot: int, shared: SharedState) -> None:
        self._slot, self._shared, self._max_lag = slot, shared, max_lag(plan)
        self._arrays = shared.store.arrays()
        self._acting_parts = plan.agent.acting_parts
        self._first_part = next(iter(self._arrays))
        self._version, self._sent_at = -1, 0.0
        self._pushed, self._moments_changed = False, True
        self._lag_on_the_way = self._mailed = 0

    def reply(self, accept: bool) -> ServerUpdate:
        shared, version, weights = self._shared, self._shared.store.version, {}
        due = self._pushed or self._acting_parts or time.monotonic() - self._sent_at > _REFRESH_SECONDS
        if self._version < 0 or (due and version != self._version):
            names = (
                [*self._acting_parts, BUFFERS]
                if self._acting_parts
                else [name for name in self._arrays if name != FROZEN]
            )
            weights = {name: self._arrays[name].copy() for name in names + [FROZEN] * (self._version < 0)}
            self._version, self._sent_at = version, time.monotonic()
        moments = shared.moments.merged(without=self._slot) if self._moments_changed else None
        self._pushed = self._moments_changed = False
        mail = shared.mailbox.read() if shared.mailbox.number != self._mailed else None
        self._mailed = mail[0] if mail else self._mailed
        adaptive = shared.store.adaptive.state_dict()
        return ServerUpdate(shared.counters.rows.copy(), version, weights, adaptive, moments, accept, mail)

    def enter(self, update: WorkerUpdate) -> list[Message]:
        """Returns the update's messages, with their times on this machine's clock."""
        shared, row, shift = self._shared, self._shared.counters.row(self._slot), time.monotonic() - update.clock
        fresh = False
        for push in update.pushes:
            if push.part == self._first_part or push is update.pushes[0]:  # the parts of an update share its fate
                version = shared.store.version
                fresh = version - push.pulled <= self._max_lag
                row[STALE] += not fresh
                self._lag_on_the_way += version - push.seen
            if fresh:
                shared.store.apply(push.part, push.learning_rate, torch.from_numpy(push.gradient.copy()))
        if fresh and update.buffers is not None:
            self._arrays[BUFFERS][:] = update.buffers
        for name, change in update.adapted.items():
            shared.store.adaptive.add(name, change)
        if update.moments is not None:
            shared.moments.write(self._slot, update.moments)
        for rows in update.rows:
            assert shared.replay is not None
            shared.replay.append(self._slot, rows)
        row[:STALE] = update.counters[:STALE]
        self._pushed, self._moments_changed = bool(update.pushes), update.moments is not None
        return [self._adjusted(message, shift) for message in update.messages]

    def _adjusted(self, message: Message, shift: float) -> Message:
        if isinstance(message, Episode | Ready):
            return message._replace(time=message.time + shift)
        if isinstance(message, MetricSums):
            message.time += shift
            if "lag" in message.sums:
                message.sums["lag"] += self._lag_on_the_way
                self._lag_on_the_way = 0
        return message
