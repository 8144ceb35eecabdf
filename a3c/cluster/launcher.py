"""The launcher whose workers are Ray actors. Learners and the evaluator stay beside the shared memory."""

import math
import queue
from typing import Any

import cloudpickle
import ray
import torch

from a3c.cluster.depot import Depot
from a3c.cluster.link import Link
from a3c.cluster.luggage import Luggage
from a3c.cluster.outpost import Outpost
from a3c.runtime.messages import Message
from a3c.runtime.roles import Launcher, RoleFactory
from a3c.runtime.shared import Plan, Shared


class RayLauncher:
    def __init__(self, plan: Plan, here: Launcher) -> None:
        self._plan, self._here = plan, here
        self._luggage = Luggage.pack(plan.recipe)
        self._links: dict[int, Link] = {}
        self._inbox: queue.SimpleQueue[tuple[int, Message]] = queue.SimpleQueue()
        self._threads = torch.get_num_threads()
        self.accepting = True
        # Where workers outnumber the CPUs, as they may if envs wait, each asks for a share of one.
        resources = ray.cluster_resources()
        options = {"num_cpus": _share(plan.workers, resources.get("CPU", 0))}
        if plan.run.device != "cpu":
            options["num_gpus"] = _share(plan.workers, resources.get("GPU", 0))
        # Ray must repeat nothing: a call that failed may have been carried out.
        remote: Any = ray.remote
        self._actors = remote(max_restarts=0, max_task_retries=0, scheduling_strategy="SPREAD", **options)(Outpost)

    def launch(self, slot: int, factory: RoleFactory, shared: object) -> None:
        if slot >= self._plan.workers:
            self._here.launch(slot, factory, shared)
            return
        assert isinstance(shared, Shared)
        job = cloudpickle.dumps((self._plan, factory))
        self._links[slot] = link = Link(self, slot, shared, self._actors.remote())
        link.start(Depot(self._plan, slot, shared), self._luggage, job, lambda each: self._inbox.put((slot, each)))

    def poll(self, accept: bool) -> list[tuple[int, Message]]:
        self.accepting = accept
        messages = self._here.poll(accept)
        return messages + [self._inbox.get() for _ in range(self._inbox.qsize() if accept else 0)]

    def terminate(self, slot: int) -> None:
        if slot in self._links:
            self._links[slot].deadline = 0
        else:
            self._here.terminate(slot)

    def close(self) -> None:
        for link in self._links.values():
            link.deadline = 0
        self._here.close()
        for link in self._links.values():
            link.thread.join()
        torch.set_num_threads(self._threads)

    def any_placed(self) -> bool:
        return any(link.node and link.thread.is_alive() for link in list(self._links.values()))


def _share(workers: int, available: float) -> float:
    return math.floor(1e4 / math.ceil(workers / available)) / 1e4 if available else 1
