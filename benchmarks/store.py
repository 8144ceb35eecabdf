"""What one update costs the caller's side of the Ray back end, and so how many workers it can serve.

Real actors answer through the real `ParameterServer`, but at once and with a ready-made gradient, so nothing else is
the limit.
"""

from benchmarks.sealing import seal

seal()  # first, while there is one thread

import concurrent.futures
import contextlib
import time
from typing import Any

import numpy as np
import ray
import torch
import tyro

from a3c.backends.ray.server import ParameterServer, Push, ServerUpdate, WorkerUpdate
from a3c.planning import NewRun
from benchmarks import measure


class Echo:
    def __init__(self, sizes: dict[str, int]) -> None:
        self._gradients = {part: np.full(size, 1e-3, np.float32) for part, size in sizes.items()}

    def exchange(self, reply: ServerUpdate) -> WorkerUpdate:
        version = reply.version
        pushes = [Push(part, 1e-6, gradient, version, version) for part, gradient in self._gradients.items()]
        return WorkerUpdate(time.monotonic(), reply.counters[0], pushes, None, {}, None, [], [])


def _serve(server: ParameterServer, actor: Any, until: float) -> None:
    torch.set_num_threads(1)
    while time.monotonic() < until:
        server.enter(ray.get(actor.exchange.remote(server.reply(accept=True))))


def main(envs: tuple[str, ...] = ("PongNoFrameskip-v4", "CartPole-v1"), actors: int = 2, seconds: float = 5) -> None:
    with measure.scratch(), contextlib.ExitStack() as held:
        for env in envs:
            settings = {"backend": "ray", "workers": actors, "max_lag": 10**9, "quiet": True}
            setup = NewRun(env, "a3c", settings).set_up(held)
            store, remote = setup.shared.store, ray.remote(Echo)
            sizes = {part: store.arrays()[part].size for part in setup.policy._model.parts}
            pairs = [(ParameterServer(setup.plan, slot, setup.shared), remote.remote(sizes)) for slot in range(actors)]
            ray.get([actor.exchange.remote(server.reply(accept=True)) for server, actor in pairs])  # type: ignore[attr-defined]
            cpu, until = time.process_time(), time.monotonic() + seconds
            with concurrent.futures.ThreadPoolExecutor(actors) as threads:
                for served in [threads.submit(_serve, *pair, until) for pair in pairs]:
                    served.result()
            print(
                f"{env}: {4 * sum(sizes.values()):,} bytes each way, {store.version / seconds:,.0f} updates a second, "
                f"{(time.process_time() - cpu) / store.version * 1000:.2f} ms of the caller's CPU time each"
            )


if __name__ == "__main__":
    tyro.cli(main)
