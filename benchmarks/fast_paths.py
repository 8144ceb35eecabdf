"""What each fast path is worth: one process takes turns between a worker that has it and one that goes the long way."""

import contextlib
import dataclasses
import functools
import statistics
import time
import types
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor

import a3c
from a3c.agents.recipe.newest_weights import NewestWeights
from a3c.backends.child import keep_freed_memory
from a3c.data.collector import Collector
from a3c.envs.episodes import play
from a3c.envs.source import EnvSource
from a3c.networks.actor_critic import Core
from a3c.networks.numpy_policy import TorchPolicy
from a3c.planning import NewRun
from a3c.policy import open_env
from a3c.runtime.worker import TrainingTask
from benchmarks import measure, tasks

_PONG, _POLE, _SECONDS = "PongNoFrameskip-v4", "CartPole-v1", 12
_rollout, _advantages = Collector._rollout, NewestWeights.advantages


def _without_history(*arguments: Any) -> a3c.Rollout:
    rollout = _rollout(*arguments)
    return dataclasses.replace(rollout, _features=rollout._features._replace(traces=None))


def _without_the_pass(*arguments: Any) -> a3c.Rollout:
    with torch.no_grad():
        return dataclasses.replace(_advantages(*arguments), _unrolled=None)


def _cell_by_cell(core: Core, features: Tensor, state: Tensor, first: Tensor) -> Tensor:
    outputs = []
    for step, starts in zip(features, first, strict=True):
        output, state = core.step(step, state * ~starts[:, None])
        outputs.append(output)
    return torch.stack(outputs)


class Copying(a3c.A3CWorker):
    """As a user's worker, it gets its own copy of each rollout."""


class Case(NamedTuple):
    env: Any
    algorithm: Any
    long_way: Callable[[], Any] = contextlib.nullcontext  # a context in which the fast path is off
    worker: type[a3c.A3CWorker] | None = None  # or a worker that has none


def _patched(target: str, replacement: Any) -> Callable[[], Any]:
    return functools.partial(patch, f"a3c.{target}", replacement)


_SAC = a3c.SAC(learners=1, updates_per_step=10_000)
CASES = {
    "acting in NumPy": Case(_POLE, "a3c", _patched("data.collector.for_acting", TorchPolicy)),
    "history features from acting": Case(_POLE, "a3c", _patched("data.collector.Collector._rollout", _without_history)),
    "rollouts without copies": Case(_POLE, "a3c", worker=Copying),
    "one pass for weights and loss": Case(
        tasks.breakout, "a3c", _patched("agents.recipe.newest_weights.NewestWeights.advantages", _without_the_pass)
    ),
    "the LSTM's sequence kernel": Case(
        tasks.pendulum, a3c.A3C(plain=True), _patched("networks.actor_critic.Core.unroll", _cell_by_cell)
    ),
    "SAC's gradients in NumPy": Case(
        tasks.half_cheetah, _SAC, _patched("networks.numpy_actor_q.has_numpy_twin", lambda model: False)
    ),
    "eight batches at once": Case(
        tasks.half_cheetah, _SAC, _patched("agents.numpy_learners._NumpyLearner.batches_at_once", 1)
    ),
}


def _turn(case: Case, held: contextlib.ExitStack, **settings: Any) -> Callable[[], Any]:
    """One rollout and its update or, in SAC, eight updates."""
    setup = NewRun(case.env, case.algorithm, {"backend": "inline", "workers": 1, "seed": 0, **settings}).set_up(held)
    outbox: Any = types.SimpleNamespace(send=id, full=False)
    worker = TrainingTask(setup.plan, 0, 0, setup.shared, outbox)
    if case.algorithm is not _SAC:
        return worker.turn
    for _ in range(1100):  # past the warm-up
        worker.turn()
    learner = TrainingTask(setup.plan, 1, 0, setup.shared, outbox)
    return lambda: [learner.turn() for _ in range(8)]


def _seconds(turn: Callable[[], Any]) -> float:
    began = time.perf_counter()
    turn()
    return time.perf_counter() - began


def _gain(case: Case) -> float:
    with contextlib.ExitStack() as held:
        fast, ratios = _turn(case, held), []
        with case.long_way():
            slow = _turn(case, held, worker=case.worker)
        end = time.monotonic() + _SECONDS
        while time.monotonic() < end:
            with case.long_way():
                seconds = _seconds(slow)
            ratios.append(seconds / _seconds(fast))
    return statistics.median(ratios)


def _side_by_side() -> float:
    """Four games of Pong at once, as in a last evaluation, over the same one after another."""
    policy = a3c.train(_PONG, steps=1, workers=1, backend="inline", eval_every=None, quiet=True).policy
    handles = [open_env(policy, EnvSource.of(_PONG), seed) for seed in range(4)]
    alone, together = (functools.partial(play, policy, each, 4, 0, max_steps=700) for each in (handles[:1], handles))
    torch.set_num_threads(1)
    return statistics.median(_seconds(alone) / _seconds(together) for _ in range(3))


def main() -> None:
    keep_freed_memory()
    with measure.scratch():
        gains = {name: _gain(case) for name, case in CASES.items()} | {"games side by side": _side_by_side()}
    for name, gain in gains.items():
        print(f"{name}: {gain:.2f} times")


if __name__ == "__main__":
    main()
