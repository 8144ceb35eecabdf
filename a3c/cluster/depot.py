"""The caller's side of one remote worker: it enters parcels in the shared memory, and makes up the answers."""

import time
from typing import Any

import torch

from a3c.cluster.parcels import Delivery, Parcel
from a3c.hogwild.board import STALE
from a3c.hogwild.store import BUFFERS, FROZEN
from a3c.runtime.messages import Episode, Message, Metrics, Ready
from a3c.runtime.shared import Plan, Shared

_REFRESH_SECONDS = 1.0  # a worker with slow envs gets new weights this often, so that its next pull is fresh
_USUAL_LAGS = 10


def max_lag(plan: Plan) -> int:
    """By default, ten times what the workers push in the time of one rollout."""
    config: Any = plan.blueprint.algorithm
    pushes = getattr(config, "epochs", 1) * getattr(config, "minibatches", 1)
    return _USUAL_LAGS * plan.workers * pushes if plan.run.max_lag is None else plan.run.max_lag


class Depot:
    def __init__(self, plan: Plan, slot: int, shared: Shared) -> None:
        self._slot, self._shared, self._max_lag = slot, shared, max_lag(plan)
        self._arrays = shared.store.arrays()
        self._sampler = bool(plan.learners)
        self._first_part = next(iter(self._arrays))
        self._version, self._sent_at = -1, 0.0
        self._pushed, self._moments_changed = False, True
        self._lag_on_the_way = 0

    def delivery(self, accept: bool) -> Delivery:
        shared, version, weights = self._shared, self._shared.store.version, {}
        due = self._pushed or self._sampler or time.monotonic() - self._sent_at > _REFRESH_SECONDS
        if self._version < 0 or (due and version != self._version):
            names = ["actor", BUFFERS] if self._sampler else [name for name in self._arrays if name != FROZEN]
            weights = {name: self._arrays[name].copy() for name in names + [FROZEN] * (self._version < 0)}
            self._version, self._sent_at = version, time.monotonic()
        moments = shared.moments.merged(without=self._slot) if self._moments_changed else None
        self._pushed = self._moments_changed = False
        return Delivery(shared.board.rows.copy(), version, weights, moments, accept)

    def enter(self, parcel: Parcel) -> list[Message]:
        """Returns the parcel's messages, with their times on this machine's clock."""
        shared, row, shift = self._shared, self._shared.board.row(self._slot), time.monotonic() - parcel.clock
        fresh = False
        for push in parcel.pushes:
            if push.part == self._first_part or push is parcel.pushes[0]:  # the parts of an update share its fate
                version = shared.store.version
                fresh = version - push.pulled <= self._max_lag
                row[STALE] += not fresh
                self._lag_on_the_way += version - push.seen
            if fresh:
                shared.store.apply(push.part, push.learning_rate, torch.from_numpy(push.gradient.copy()))
        if fresh and parcel.buffers is not None:
            self._arrays[BUFFERS][:] = parcel.buffers
        if parcel.moments is not None:
            shared.moments.write(self._slot, parcel.moments)
        for rows in parcel.rows:
            assert shared.replay is not None
            shared.replay.append(self._slot, rows)
        row[:STALE] = parcel.counters[:STALE]
        self._pushed, self._moments_changed = bool(parcel.pushes), parcel.moments is not None
        return [self._adjusted(message, shift) for message in parcel.messages]

    def _adjusted(self, message: Message, shift: float) -> Message:
        if isinstance(message, Episode | Ready):
            return message._replace(time=message.time + shift)
        if isinstance(message, Metrics) and "lag" in message.sums:
            message.sums["lag"] += self._lag_on_the_way
            self._lag_on_the_way = 0
        return message
