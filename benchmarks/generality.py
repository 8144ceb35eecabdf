"""What Pong pays for the engine's taking any env: one worker, turn by turn with and without that layer.

Without it, the batch calls the emulators directly: no action decoding, no checks, no masks, no `info`.
"""

import contextlib
import statistics
import sys
import time
import types
from typing import Any

import a3c
from a3c.backends.child import keep_freed_memory
from a3c.envs.batch import AtariBatch
from a3c.planning import NewRun
from a3c.runtime.worker import TrainingTask
from benchmarks import measure

_PAIRS = 400


def _step_pong_only(actor: Any, actions: Any) -> None:
    batch: AtariBatch = actor.envs
    batch.timestep.advance(actions)
    actor.ended = []
    for row, (reward, over, _, _) in enumerate(batch._emulate(dict(enumerate(actions[:, 0].astype(int).tolist())))):
        batch.rewards[row] = reward
        if over:
            actor.ended.append(row)
    actor.monitor.stepped(batch.count)
    actor._updater.stepped(batch.timestep.observation, batch.rewards, actor.ended)


def main() -> None:
    keep_freed_memory()
    with measure.scratch(), contextlib.ExitStack() as held:
        setup = NewRun("PongNoFrameskip-v4", a3c.A3C(), {"backend": "inline", "workers": 1, "seed": 0}).set_up(held)
        worker: Any = TrainingTask(setup.plan, 0, 0, setup.shared, types.SimpleNamespace(send=id, full=False))
        actor, ratios = worker.loop.collector._actor, []
        for pair in range(_PAIRS):
            seconds = {}
            for general in (True, False) if pair % 2 else (False, True):
                vars(actor).pop("step", None)
                if not general:
                    vars(actor)["step"] = types.MethodType(_step_pong_only, actor)
                began = time.perf_counter()
                worker.turn()
                seconds[general] = time.perf_counter() - began
            ratios.append(seconds[False] / seconds[True])
    loss = 1 - statistics.median(ratios)
    sys.exit(
        not measure.verdict(f"steps a second fall by {loss:.1%}, the median of {_PAIRS} pairs (under 3%)", loss < 0.03)
    )


if __name__ == "__main__":
    main()
