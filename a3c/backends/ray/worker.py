"""The inside of a Ray actor: the ordinary worker on one thread, and its traffic with the caller on another.

The worker has a replica of the shared memory, and cannot tell the difference.
"""

import collections
import contextlib
import gc
import pickle
import sys
import threading
import time
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from a3c.backends.child import keep_freed_memory
from a3c.backends.ray.server import Push, ServerUpdate, WorkerUpdate
from a3c.backends.ray.user_files import UserFiles
from a3c.hogwild.adaptive import Adaptive
from a3c.hogwild.arrays import SharedArray, SharedRings
from a3c.hogwild.moments import SharedMoments
from a3c.hogwild.state import Counters, SharedState
from a3c.hogwild.store import BUFFERS, ParameterStore
from a3c.networks.spec import Model
from a3c.runtime.launcher import MOST_WAITING_MESSAGES, Failed, Finished, Message, Ready, Task, TaskFactory, failure_of
from a3c.runtime.plan import Plan


class RemoteAdaptive(Adaptive):
    """The caller's numbers, plus this worker's additions that have not reached the caller yet."""

    def __init__(self) -> None:
        super().__init__()
        self._lock, self._unsent = threading.Lock(), collections.defaultdict[str, float](float)

    def add(self, name: str, change: float) -> None:
        with self._lock:
            super().add(name, change)
            self._unsent[name] += change

    def take(self) -> dict[str, float]:
        with self._lock:
            unsent = dict(self._unsent)
            self._unsent.clear()
        return unsent

    def load_state_dict(self, state: Mapping[str, float]) -> None:
        with self._lock:
            super().load_state_dict({name: value + self._unsent.get(name, 0) for name, value in state.items()})


class RemoteParameterStore(ParameterStore):
    """A push only queues its gradient, and a pull takes the newest weights that have arrived. So both overlap with
    collecting, and a pull waits only if more than one update is still on its way."""

    def __init__(self, model: Model, updated: threading.Event) -> None:
        super().__init__(model, model.parts, (0.0, 0.0), 1.0)  # Adam's settings are never used here
        self.adaptive: RemoteAdaptive = RemoteAdaptive()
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

    def push(self, local: nn.Module, part: str, learning_rate: float, max_grad_norm: float | None) -> float:
        with self._changed:
            norm = super().push(local, part, learning_rate, max_grad_norm)
        if part == self._parts[-1]:
            self._updated.set()
        return norm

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


class Replica:
    def __init__(
        self, plan: Plan, slot: int, first: ServerUpdate, own_moments: NDArray[Any], records: NDArray[Any] | None = None
    ) -> None:
        """`records` are those of the run's demonstrations, if it has any."""
        self.updated = threading.Event()
        self.store, self._rows = RemoteParameterStore(plan.agent.model(), self.updated), _Rows()
        self._slot, self._others = slot, plan.workers
        moments, counters = SharedMoments(plan.workers, np.zeros_like(own_moments)), Counters(plan.evaluator + 1)
        moments.write(slot, own_moments)  # a restarted worker carries on
        counters.row(slot)[:] = first.counters[slot]
        self._sent_moments = own_moments
        replay = cast(SharedRings, self._rows) if plan.agent.replay else None
        demonstrations = None if records is None else cast(SharedArray, SimpleNamespace(array=records))
        self.shared = SharedState(self.store, moments, counters, replay, demonstrations)
        self.receive(first)

    def receive(self, reply: ServerUpdate) -> None:
        rows, slot = self.shared.counters.rows, self._slot
        rows[:slot], rows[slot + 1 :] = reply.counters[:slot], reply.counters[slot + 1 :]
        if reply.moments is not None:
            self.shared.moments.write(self._others, reply.moments)
        if reply.mail:
            self.shared.mailbox.post(*reply.mail)
        self.store.adaptive.load_state_dict(reply.adaptive)
        self.store.receive(reply.version, reply.weights)

    def new_moments(self) -> NDArray[Any] | None:
        moments = self.shared.moments.read(self._slot)
        before, self._sent_moments = self._sent_moments, moments
        return None if np.array_equal(before, moments) else moments

    def new_rows(self) -> list[NDArray[Any]]:
        waiting = self._rows.waiting
        rows = waiting[: len(waiting)]
        del waiting[: len(rows)]
        return rows


_SILENT_SECONDS = 0.1  # the longest that it waits for a gradient before it reports anyway
_SAMPLER_SECONDS = 0.04


class RemoteWorker:
    """It only answers calls, so the caller needs no port of its own. It is also its worker's `Outbox`."""

    def __init__(self) -> None:
        self._waiting: collections.deque[Message] = collections.deque()
        self._held = contextlib.ExitStack()
        self._ready_sent, self._ready_heard = False, threading.Event()

    def node(self) -> str:
        import ray

        return ray.get_runtime_context().get_node_id()

    def begin(
        self, user_files: UserFiles, job: bytes, slot: int, first: ServerUpdate, moments: NDArray[Any], records: Any
    ) -> Failed | None:
        keep_freed_memory()
        sys.setswitchinterval(0.001)  # an env that holds the GIL would otherwise keep the traffic waiting
        try:
            user_files.unpack(self._held)
            plan, factory = pickle.loads(job)
            self._replica, self._slot = Replica(plan, slot, first, moments, records), slot
        except Exception as error:
            self._held.close()
            return failure_of(error)
        self._patience = _SAMPLER_SECONDS if plan.agent.acting_parts else _SILENT_SECONDS
        gc.freeze()
        threading.Thread(target=self._work, args=(factory,), name="a3c worker", daemon=True).start()
        return None

    def exchange(self, reply: ServerUpdate) -> WorkerUpdate:
        replica = self._replica
        replica.receive(reply)
        if self._ready_sent:  # the caller calls again only when it has the update before
            self._ready_heard.set()
        replica.updated.wait(self._patience)
        replica.updated.clear()
        # Messages first: all that the worker did before it said `Finished` is then in the same update.
        messages = [self._waiting.popleft() for _ in range(len(self._waiting) if reply.accept else 0)]
        self._ready_sent = any(isinstance(message, Ready) for message in messages)
        counters = replica.shared.counters.row(self._slot).copy()
        (pushes, buffers), adapted = replica.store.take(), replica.store.adaptive.take()
        return WorkerUpdate(
            time.monotonic(), counters, pushes, buffers, adapted, replica.new_moments(), replica.new_rows(), messages
        )

    def send(self, message: Message) -> None:
        self._waiting.append(message)
        if isinstance(message, Ready):
            self._replica.updated.set()
            self._ready_heard.wait()

    @property
    def full(self) -> bool:
        return len(self._waiting) >= MOST_WAITING_MESSAGES

    def _work(self, factory: TaskFactory) -> None:
        """A failure is told at once, and `Finished` always follows, when the envs are closed."""
        task: Task | None = None
        try:
            task = factory(self._replica.shared, self)
            while task.turn():
                pass
        except BaseException as error:
            self.send(failure_of(error))
        try:
            with self._held:
                if task:
                    task.close()
        except Exception as error:
            self.send(failure_of(error))
        self.send(Finished())
        self._replica.updated.set()
