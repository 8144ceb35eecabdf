"""The inside of a Ray actor: the ordinary worker on one thread, and its traffic with the caller on another."""

import collections
import contextlib
import gc
import pickle
import sys
import threading
import time
from typing import Any

from numpy.typing import NDArray

from a3c.cluster.luggage import Luggage
from a3c.cluster.mirror import Mirror
from a3c.cluster.parcels import Delivery, Parcel
from a3c.runtime.child import keep_freed_memory
from a3c.runtime.messages import Failed, Finished, Message, Ready
from a3c.runtime.roles import MOST_WAITING_MESSAGES, Role, RoleFactory, failure_of

_SILENT_SECONDS = 0.1  # the longest that it waits for a gradient before it reports anyway
_SAMPLER_SECONDS = 0.04


class Outpost:
    """It only answers calls, so the caller needs no port of its own. It is also its worker's `Outbox`."""

    def __init__(self) -> None:
        self._waiting: collections.deque[Message] = collections.deque()
        self._held = contextlib.ExitStack()
        self._ready_sent, self._ready_heard = False, threading.Event()

    def node(self) -> str:
        import ray

        return ray.get_runtime_context().get_node_id()

    def begin(self, luggage: Luggage, job: bytes, slot: int, first: Delivery, moments: NDArray[Any]) -> Failed | None:
        keep_freed_memory()
        sys.setswitchinterval(0.001)  # an env that holds the GIL would otherwise keep the traffic waiting
        try:
            luggage.unpack(self._held)
            plan, factory = pickle.loads(job)
            self._mirror, self._slot = Mirror(plan, slot, first, moments), slot
        except Exception as error:
            self._held.close()
            return failure_of(error)
        self._patience = _SAMPLER_SECONDS if plan.learners else _SILENT_SECONDS
        gc.freeze()
        threading.Thread(target=self._work, args=(factory,), name="a3c worker", daemon=True).start()
        return None

    def exchange(self, delivery: Delivery) -> Parcel:
        mirror = self._mirror
        mirror.receive(delivery)
        if self._ready_sent:  # the caller calls again only when it has the parcel before
            self._ready_heard.set()
        mirror.updated.wait(self._patience)
        mirror.updated.clear()
        # Messages first: all that the worker did before it said `Finished` is then in the same parcel.
        messages = [self._waiting.popleft() for _ in range(len(self._waiting) if delivery.accept else 0)]
        self._ready_sent = any(isinstance(message, Ready) for message in messages)
        counters = mirror.shared.board.row(self._slot).copy()
        pushes, buffers = mirror.store.take()
        return Parcel(time.monotonic(), counters, pushes, buffers, mirror.new_moments(), mirror.new_rows(), messages)

    def send(self, message: Message) -> None:
        self._waiting.append(message)
        if isinstance(message, Ready):
            self._mirror.updated.set()
            self._ready_heard.wait()

    @property
    def full(self) -> bool:
        return len(self._waiting) >= MOST_WAITING_MESSAGES

    def _work(self, factory: RoleFactory) -> None:
        """A failure is told at once, and `Finished` always follows, when the envs are closed."""
        role: Role | None = None
        try:
            role = factory(self._mirror.shared, self)
            while role.turn():
                pass
        except BaseException as error:
            self.send(failure_of(error))
        try:
            with self._held:
                if role:
                    role.close()
        except Exception as error:
            self.send(failure_of(error))
        self.send(Finished())
        self._mirror.updated.set()
