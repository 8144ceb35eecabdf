"""From a source to the handle, or the batch, that suits its kind of env."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from a3c.config.run import Run
from a3c.envs.agents import AgentsBatch, AgentsHandle
from a3c.envs.batch import AtariBatch, Batch, EnvBatch
from a3c.envs.compatibility import Kind, kind_of
from a3c.envs.handle import EnvHandle
from a3c.envs.observations import TimeStep
from a3c.envs.source import ONE_OBJECT, EnvSource
from a3c.envs.threads import AsyncBatch, ThreadedBatch
from a3c.envs.vector import VectorBatch, VectorHandle
from a3c.errors import ConfigError

_HANDLES: dict[Kind, type[EnvHandle]] = {"single": EnvHandle, "vector": VectorHandle, "agents": AgentsHandle}


def open_handle(source: EnvSource, index: int, seed: int | None, num_envs: int | None = None) -> EnvHandle:
    env = source.make(index, seed, num_envs)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(env.close)
        handle = _HANDLES[kind_of(env)](source, index, seed, env)
        on_failure.pop_all()
    return handle


def batch_of(
    handles: Sequence[Any], timestep: TimeStep, info_keys: Sequence[str], beat: Callable[[], None] = lambda: None
) -> Batch:
    """Of one vector env, or of envs with several agents. It has not begun."""
    if handles[0].kind == "vector":
        return VectorBatch(handles[0], timestep, info_keys, beat)
    return AgentsBatch(handles, timestep, info_keys, beat)


def open_batch(
    source: EnvSource,
    kind: Kind,
    timestep: TimeStep,
    seeds: dict[int, int],
    run: Run,
    repeatable: bool,
    beat: Callable[[], None],
) -> Batch:
    """A worker's envs, at the start of their episodes. `seeds` gives the seed of each by its index."""
    if kind == "single":
        arguments = source, timestep, seeds, run.info_keys, beat
        if run.env_threads:
            return ThreadedBatch(*arguments) if repeatable else AsyncBatch(*arguments, timeout=run.env_timeout)
        return (AtariBatch if source.atari and run.network.image_layout == "auto" else EnvBatch)(*arguments)
    with contextlib.ExitStack() as on_failure:
        handles = []
        for index, seed in list(seeds.items())[: 1 if kind == "vector" else None]:
            handles.append(open_handle(source, index, seed, len(seeds) if kind == "vector" else None))
            on_failure.callback(handles[-1].env.close)
            beat()
        if len({id(handle.layers[-1]) for handle in handles}) < len(handles):
            raise ConfigError(ONE_OBJECT)
        if (rows := sum(handle.rows for handle in handles)) != len(timestep.first):
            raise ConfigError(
                f"the envs at index {handles[0].index} fill {rows} rows, but those at index 0 {len(timestep.first)}. "
                "Give every index the same size."
            )
        batch = batch_of(handles, timestep, run.info_keys, beat)
        batch.begin()
        batch.check()
        on_failure.pop_all()
    return batch
