"""The children of a run: who is alive, who has hung, and who is replaced."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from a3c.errors import ConfigError, Error, WorkerError
from a3c.hogwild.state import BEAT, PLAYED, STEPS, UPDATES, SharedState
from a3c.runtime.launcher import Failed, Launcher, TaskFactory
from a3c.runtime.plan import Plan

_FRUITLESS_LIVES = 2  # in a row, after which another restart is pointless
_WORK_A_RESTART, _SECONDS_A_RESTART = 1000, 600  # a life of so many steps or updates, or so long, earns one back
_PAUSE_SECONDS = 3.0  # a longer gap in the watch means that the supervisor itself was suspended


@dataclass
class _ChildState:
    life: int = -1
    alive: bool = False
    ready: bool = False
    hung: bool = False
    dismissed: bool = False
    beat: int = 0
    heard_at: float = 0.0
    launched_at: float = 0.0
    work_at_launch: int = 0
    fruitless_lives: int = 0


class WorkerPool:
    def __init__(
        self, plan: Plan, shared: SharedState, launcher: Launcher, task: Callable[[int, int], TaskFactory]
    ) -> None:
        """`task` gives what to run in a slot, and in which of its lives."""
        self._plan, self._shared, self._launcher, self._task = plan, shared, launcher, task
        self._children = [_ChildState() for _ in range(plan.evaluator + 1)]
        self._watched_at = time.monotonic()
        self._restarts = [0, 0]  # that healthy work has not yet paid off: of those that train, and of the evaluator

    def alive(self) -> list[int]:
        return [slot for slot, child in enumerate(self._children) if child.alive]

    def is_dismissed(self, slot: int) -> bool:
        return self._children[slot].dismissed

    def is_ready(self, slot: int) -> bool:
        return self._children[slot].ready

    def ever_launched(self, slot: int) -> bool:
        return self._children[slot].life >= 0

    def launch(self, slot: int) -> None:
        child = self._children[slot]
        child.life += 1
        child.alive, child.ready, child.hung, child.dismissed = True, False, False, False
        child.heard_at = child.launched_at = time.monotonic()
        child.work_at_launch = self._work(slot)
        self._launcher.launch(slot, self._task(slot, child.life), self._shared)

    def ready(self, slot: int) -> None:
        self._children[slot].ready, self._children[slot].heard_at = True, time.monotonic()

    def finished(self, slot: int) -> None:
        self._children[slot].alive = False

    def dismiss(self, slot: int) -> None:
        """Ends a child that is too slow in leaving."""
        if not self._children[slot].dismissed:
            self._children[slot].dismissed = True
            self._launcher.terminate(slot)

    def account(self, slot: int, failure: Failed) -> str:
        """What happened to this child, in a line."""
        child, cause = self._children[slot], failure.cause
        if child.dismissed:
            cause = "was too slow to stop and was terminated"
        elif child.hung:
            waited = self._patience(child)
            cause = (
                f"hung: no sign of life for {waited:g} s (env_timeout)"
                if child.ready
                else f"did not start in {waited:g} s"
            )
        return f"{self._plan.name(slot)} {cause}"

    def replace(self, slot: int, failure: Failed) -> Error | None:
        """Launches a successor, or returns the error that ends the run."""
        child, budget = self._children[slot], self._plan.run.max_restarts
        if failure.misconfigured:
            return ConfigError(failure.cause)
        if failure.lost:  # one node may take many workers along, so they do not count against the budget
            self.launch(slot)
            return None
        work, account = self._work(slot) - child.work_at_launch, slot == self._plan.evaluator
        lived = child.heard_at - child.launched_at if work else 0
        self._restarts[account] = max(
            0, self._restarts[account] - max(work // _WORK_A_RESTART, int(lived / _SECONDS_A_RESTART))
        )
        fruitless = not work and (child.hung or not failure.killed)
        child.fruitless_lives = child.fruitless_lives + 1 if fruitless else 0
        if child.fruitless_lives >= _FRUITLESS_LIVES:
            verdict = (
                f"It failed before its first step {_FRUITLESS_LIVES} times in a row, so it is not restarted again."
            )
        elif self._restarts[account] >= budget:
            verdict = f"No restart is left (max_restarts={budget})."
        else:
            self._restarts[account] += 1
            self.launch(slot)
            return None
        return WorkerError(f"{self.account(slot, failure)}\n{verdict}\n\n{failure.traceback}".strip())

    def watch(self) -> None:
        """Terminates any child that has been silent for too long; its launcher then reports it as failed."""
        now = time.monotonic()
        paused, self._watched_at = now - self._watched_at > _PAUSE_SECONDS, now
        for slot in self.alive():
            child, beat = self._children[slot], int(self._shared.counters.row(slot)[BEAT])
            if beat != child.beat or paused:
                child.beat, child.heard_at = beat, now
            elif now - child.heard_at > self._patience(child) and not child.hung:
                child.hung = True
                self._launcher.terminate(slot)

    def _patience(self, child: _ChildState) -> float:
        run = self._plan.run
        if not self._plan.traits.interruptible:  # and there, a silence may be a breakpoint
            return math.inf
        return (run.env_timeout or math.inf) if child.ready else run.start_timeout

    def _work(self, slot: int) -> int:
        return int(self._shared.counters.row(slot)[[STEPS, UPDATES, PLAYED]].sum())
