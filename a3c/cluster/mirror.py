"""A remote worker's stand-in for the shared memory. The worker cannot tell the difference."""

import threading
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from a3c.cluster.parcels import Delivery, Push
from a3c.hogwild.board import Board
from a3c.hogwild.moments import SharedMoments
from a3c.hogwild.ring import SharedRings
from a3c.hogwild.store import BUFFERS, Store
from a3c.model.blueprint import Model
from a3c.runtime.shared import Plan, Shared


class RemoteStore(Store):
    """A push only queues its gradient, and a pull takes the newest weights that have arrived. So both overlap with
    collecting, and a pull waits only if more than one update is still on its way."""

    def __init__(self, model: Model, updated: threading.Event) -> None:
        super().__init__(model, model.parts, (0.0, 0.0), 1.0)  # Adam's settings are never used here
        self._parts, self._updated = model.parts, updated
        self._changed = threading.Condition()
        self._queued: list[Push] = []
        self._sent = self._version = self._pulled = 0

    @property
    def version(self) -> int:
        return self._version

    def pull(self, local: nn.Module, part: str | None = None) -> None:
        with self._changed:
            self._changed.wait_for(lambda: len(self._queued) + self._sent <= len(self._parts))
            super().pull(local, part)
            self._pulled = self._version

    def push(self, local: nn.Module, part: str, learning_rate: float, max_grad_norm: float | None) -> bool:
        with self._changed:
            finite = super().push(local, part, learning_rate, max_grad_norm)
        if part == self._parts[-1]:
            self._updated.set()
        return finite

    def apply(self, part: str, learning_rate: float, gradient: Tensor) -> None:
        self._queued.append(Push(part, learning_rate, gradient.numpy().copy(), self._pulled, self._version))

    def take(self) -> tuple[list[Push], NDArray[Any] | None]:
        """The queued pushes and the buffers. A push is handed out once, so it cannot be applied twice."""
        with self._changed:
            pushes, self._queued, self._sent = self._queued, [], len(self._queued)
            return pushes, self.arrays()[BUFFERS].copy() if pushes else None

    def receive(self, version: int, weights: dict[str, NDArray[Any]]) -> None:
        with self._changed:
            arrays = self.arrays()
            for name, values in weights.items():
                if name != BUFFERS or not self._queued:  # a queued push has newer ones
                    arrays[name][:] = values
            self._version, self._sent = version if weights else self._version, 0
            self._changed.notify()


class _Rows:
    """The replay, as a sampler uses it."""

    def __init__(self) -> None:
        self.waiting: list[NDArray[Any]] = []

    def append(self, writer: int, rows: NDArray[Any]) -> None:
        self.waiting.append(rows.copy())


class Mirror:
    def __init__(self, plan: Plan, slot: int, first: Delivery, own_moments: NDArray[Any]) -> None:
        self.updated = threading.Event()
        self.store, self._rows = RemoteStore(plan.blueprint.model(), self.updated), _Rows()
        self._slot, self._others = slot, plan.workers
        moments, board = SharedMoments(plan.workers, np.zeros_like(own_moments)), Board(plan.evaluator + 1)
        moments.write(slot, own_moments)  # a restarted worker carries on
        board.row(slot)[:] = first.board[slot]
        self._count = own_moments[0].sum()
        self.shared = Shared(self.store, moments, board, cast(SharedRings, self._rows) if plan.learners else None)
        self.receive(first)

    def receive(self, delivery: Delivery) -> None:
        rows, slot = self.shared.board.rows, self._slot
        rows[:slot], rows[slot + 1 :] = delivery.board[:slot], delivery.board[slot + 1 :]
        if delivery.moments is not None:
            self.shared.moments.write(self._others, delivery.moments)
        self.store.receive(delivery.version, delivery.weights)

    def new_moments(self) -> NDArray[Any] | None:
        moments = self.shared.moments.read(self._slot)
        before, self._count = self._count, moments[0].sum()
        return None if before == self._count else moments

    def new_rows(self) -> list[NDArray[Any]]:
        waiting = self._rows.waiting
        rows = waiting[: len(waiting)]
        del waiting[: len(rows)]
        return rows
