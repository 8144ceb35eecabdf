"""The thread that serves one actor, from its placing to its end."""

import contextlib
import math
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

import ray
import torch

from a3c.cluster.depot import Depot
from a3c.cluster.luggage import Luggage
from a3c.hogwild.board import BEAT, Phase
from a3c.runtime.messages import Failed, Finished, Message
from a3c.runtime.roles import failure_of
from a3c.runtime.shared import Shared

_WAIT_SECONDS = 0.2
_CLOSING_SECONDS = 10.0  # for a worker that has raised to close its envs
_VERDICT_SECONDS = 60.0  # for Ray to tell a dead actor from a dead node


class Owner(Protocol):
    accepting: bool  # whether the supervisor has room for messages

    def any_placed(self) -> bool:
        """Whether the cluster has found room for any worker."""


class _Abandoned(Exception):
    pass


class Link:
    """It gives the actor up once `deadline` has passed. `node` is None until Ray has placed it."""

    def __init__(self, launcher: Owner, slot: int, shared: Shared, actor: Any) -> None:
        self._launcher, self._slot, self._shared, self._actor = launcher, slot, shared, actor
        self._failure: Failed | None = None
        self.node: str | None = None
        self.deadline = math.inf

    def start(self, *arguments: Any) -> None:
        self.thread = threading.Thread(target=self._serve, args=arguments, name="a3c link", daemon=True)
        self.thread.start()

    def _serve(self, depot: Depot, luggage: Luggage, job: bytes, tell: Callable[[Message], None]) -> None:
        torch.set_num_threads(1)  # more would spin between pushes, on the workers' cores
        end: Message = Finished()
        try:
            self._converse(depot, luggage, job, tell)
        except _Abandoned:
            if self.node or self._shared.board.phase == Phase.TRAINING:
                end = Failed("was terminated")
        except ray.exceptions.RayTaskError as error:
            end = failure_of(error)
        except ray.exceptions.RayError as error:
            end = self._post_mortem(error)
        except Exception as error:
            end = failure_of(error)
        with contextlib.suppress(Exception):
            ray.kill(self._actor)
        tell(self._failure or end)

    def _converse(self, depot: Depot, luggage: Luggage, job: bytes, tell: Callable[[Message], None]) -> None:
        actor, slot = self._actor, self._slot
        self.node = self._answer(actor.node.remote())
        first = depot.delivery(accept=False)
        self._failure = self._answer(actor.begin.remote(luggage, job, slot, first, self._shared.moments.read(slot)))
        if self._failure:
            return
        while True:
            for message in depot.enter(self._answer(actor.exchange.remote(depot.delivery(self._launcher.accepting)))):
                if isinstance(message, Finished):
                    return
                if not isinstance(message, Failed):
                    tell(message)
                elif self._failure is None:
                    self._failure, self.deadline = message, time.monotonic() + _CLOSING_SECONDS

    def _answer(self, call: Any) -> Any:
        board = self._shared.board
        while time.monotonic() < self.deadline and (self.node or board.phase == Phase.TRAINING):
            with contextlib.suppress(ray.exceptions.GetTimeoutError):
                return ray.get(call, timeout=_WAIT_SECONDS)
            if not self.node and self._launcher.any_placed():
                board.row(self._slot)[BEAT] += 1  # waiting for room is no hang, while the others work
        raise _Abandoned

    def _post_mortem(self, error: Exception) -> Failed:
        self.deadline = min(self.deadline, time.monotonic() + _VERDICT_SECONDS)
        cut_off = not isinstance(error, ray.exceptions.ActorDiedError)
        with contextlib.suppress(_Abandoned):
            while cut_off:
                try:
                    self._answer(self._actor.node.remote())
                    break
                except ray.exceptions.ActorDiedError as death:
                    error, cut_off = death, False
                except ray.exceptions.RayError:
                    time.sleep(_WAIT_SECONDS)
        with contextlib.suppress(Exception):
            cut_off |= any(node["NodeID"] == self.node and not node["Alive"] for node in ray.nodes())
        if cut_off:
            return Failed("was lost with its node, or the connection to it", str(error), lost=True)
        hint = "" if self.node else " before it started (is a3c installed on every node?)"
        return Failed(f"died{hint}", str(error), killed=bool(self.node))
