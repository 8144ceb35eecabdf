"""The launcher whose workers are Ray actors. Learners and the evaluator stay beside the shared memory."""

import contextlib
import math
import queue
import threading
import time
from typing import Any

import ray
import torch

from a3c.backends.ray.server import ParameterServer
from a3c.backends.ray.user_files import UserFiles
from a3c.backends.ray.worker import RemoteWorker
from a3c.hogwild.state import BEAT, Phase, SharedState
from a3c.runtime.launcher import Failed, Finished, Launcher, Message, TaskFactory, failure_of
from a3c.runtime.plan import Plan
from a3c.user_code import dumps


class RayLauncher:
    def __init__(self, plan: Plan, here: Launcher) -> None:
        self.plan, self._here = plan, here
        self.user_files = UserFiles.pack(plan.source)
        self._connections: dict[int, ActorConnection] = {}
        self.inbox: queue.SimpleQueue[tuple[int, Message]] = queue.SimpleQueue()
        self._threads = torch.get_num_threads()
        self.accepting = True
        # Where workers outnumber the CPUs, as they may if envs wait, each asks for a share of one.
        resources = ray.cluster_resources()
        options = {"num_cpus": _share(plan.workers, resources.get("CPU", 0))}
        if plan.run.device != "cpu":
            options["num_gpus"] = _share(plan.workers, resources.get("GPU", 0))
        # Ray must repeat nothing: a call that failed may have been carried out.
        remote: Any = ray.remote
        self.actors = remote(max_restarts=0, max_task_retries=0, scheduling_strategy="SPREAD", **options)(RemoteWorker)

    def launch(self, slot: int, factory: TaskFactory, shared: object) -> None:
        if slot >= self.plan.workers:
            self._here.launch(slot, factory, shared)
            return
        assert isinstance(shared, SharedState)
        job = dumps((self.plan, factory))
        self._connections[slot] = connection = ActorConnection(self, slot, shared, job)
        connection.thread.start()

    def poll(self, accept: bool) -> list[tuple[int, Message]]:
        self.accepting = accept
        messages = self._here.poll(accept)
        return messages + [self.inbox.get() for _ in range(self.inbox.qsize() if accept else 0)]

    def terminate(self, slot: int) -> None:
        if slot in self._connections:
            self._connections[slot].deadline = 0
        else:
            self._here.terminate(slot)

    def close(self) -> None:
        for connection in self._connections.values():
            connection.deadline = 0
        self._here.close()
        for connection in self._connections.values():
            connection.thread.join()
        torch.set_num_threads(self._threads)

    def any_placed(self) -> bool:
        return any(connection.node and connection.thread.is_alive() for connection in list(self._connections.values()))


def _share(workers: int, available: float) -> float:
    return math.floor(1e4 / math.ceil(workers / available)) / 1e4 if available else 1


_WAIT_SECONDS = 0.2
_CLOSING_SECONDS = 10.0  # for a worker that has raised to close its envs
_VERDICT_SECONDS = 60.0  # for Ray to tell a dead actor from a dead node


class _Abandoned(Exception):
    pass


class ActorConnection:
    """It gives the actor up once `deadline` has passed. `node` is None until Ray has placed it."""

    def __init__(self, launcher: RayLauncher, slot: int, shared: SharedState, job: bytes) -> None:
        self._launcher, self._slot, self._shared, self._job = launcher, slot, shared, job
        self._actor, self._server = launcher.actors.remote(), ParameterServer(launcher.plan, slot, shared)
        self._failure: Failed | None = None
        self.node: str | None = None
        self.deadline = math.inf
        self.thread = threading.Thread(target=self._serve, name="a3c connection", daemon=True)

    def _serve(self) -> None:
        torch.set_num_threads(1)  # more would spin between pushes, on the workers' cores
        end: Message = Finished()
        try:
            self._converse()
        except _Abandoned:
            if self.node or self._shared.counters.phase == Phase.TRAINING:
                end = Failed("was terminated")
        except ray.exceptions.RayTaskError as error:
            end = failure_of(error)
        except ray.exceptions.RayError as error:
            end = self._post_mortem(error)
        except Exception as error:
            end = failure_of(error)
        with contextlib.suppress(Exception):
            ray.kill(self._actor)
        self._launcher.inbox.put((self._slot, self._failure or end))

    def _converse(self) -> None:
        actor, slot, server = self._actor, self._slot, self._server
        self.node = self._answer(actor.node.remote())
        first, moments = server.reply(accept=False), self._shared.moments.read(slot)
        learns = not self._launcher.plan.learners  # a sampler needs no demonstrations
        records = self._shared.demonstrations.array if self._shared.demonstrations and learns else None
        self._failure = self._answer(
            actor.begin.remote(self._launcher.user_files, self._job, slot, first, moments, records)
        )
        if self._failure:
            return
        while True:
            for message in server.enter(self._answer(actor.exchange.remote(server.reply(self._launcher.accepting)))):
                if isinstance(message, Finished):
                    return
                if not isinstance(message, Failed):
                    self._launcher.inbox.put((slot, message))
                elif self._failure is None:
                    self._failure, self.deadline = message, time.monotonic() + _CLOSING_SECONDS

    def _answer(self, call: Any) -> Any:
        counters = self._shared.counters
        while time.monotonic() < self.deadline and (self.node or counters.phase == Phase.TRAINING):
            with contextlib.suppress(ray.exceptions.GetTimeoutError):
                return ray.get(call, timeout=_WAIT_SECONDS)
            if not self.node and self._launcher.any_placed():
                counters.row(self._slot)[BEAT] += 1  # waiting for room is no hang, while the others work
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
