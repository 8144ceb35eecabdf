"""From a source to the handle, or the batch, that suits its kind of env."""

import contextlib
import functools
from collections.abc import Callable

from a3c.config.run import Run
from a3c.envs.agents import AgentsBatch, AgentsHandle
from a3c.envs.batch import Batch, EnvBatch
from a3c.envs.compatibility import Kind, kind_of
from a3c.envs.handle import EnvHandle
from a3c.envs.observations import TimeStep
from a3c.envs.opponents import GameBatch, Lineups
from a3c.envs.source import ONE_OBJECT, EnvSource
from a3c.envs.threads import AsyncBatch, ThreadedBatch
from a3c.envs.turns import TurnsHandle
from a3c.envs.vector import VectorBatch, VectorHandle
from a3c.errors import ConfigError

_HANDLES: dict[Kind, type[EnvHandle]] = {
    each.kind: each for each in (EnvHandle, VectorHandle, AgentsHandle, TurnsHandle)
}
BATCHES: dict[Kind, type[Batch]] = {
    "single": EnvBatch,
    "vector": VectorBatch,
    "agents": AgentsBatch,
    "turns": AgentsBatch,
}


def open_handle(source: EnvSource, index: int, seed: int | None, num_envs: int | None = None) -> EnvHandle:
    env = source.make(index, seed, num_envs)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(env.close)
        handle = _HANDLES[kind_of(env)](source, index, seed, env)
        on_failure.pop_all()
    return handle


def open_batch(
    source: EnvSource,
    kind: Kind,
    timestep: TimeStep,
    seeds: dict[int, int],
    run: Run,
    repeatable: bool,
    beat: Callable[[], None],
    lineups: Lineups | None = None,
) -> Batch:
    """A worker's envs, at the start of their episodes. `seeds` gives the seed of each by its index."""
    make: Callable[..., Batch] = functools.partial(GameBatch, lineups=lineups) if lineups else BATCHES[kind]
    if run.env_threads:
        make = ThreadedBatch if repeatable else functools.partial(AsyncBatch, timeout=run.env_timeout)
    batch, size = make(timestep, run.info_keys, beat), len(seeds) if kind == "vector" else None
    try:
        openers = [functools.partial(open_handle, source, index, seed, size) for index, seed in seeds.items()]
        batch.open(openers[:1] if kind == "vector" else openers)
        handles = batch.handles.values()
        if len({id(handle.layers[-1]) for handle in handles}) < len(handles):
            raise ConfigError(ONE_OBJECT)
        if (rows := sum(handle.rows for handle in handles)) != batch.count:
            raise ConfigError(
                f"the envs at index {min(seeds)} fill {rows} rows, but those at index 0 {batch.count}. "
                "Give every index the same size."
            )
        batch.begin()
        batch.check()
    except BaseException:
        with contextlib.suppress(Exception):
            batch.close()
        raise
    return batch
