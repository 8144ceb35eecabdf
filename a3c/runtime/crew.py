"""The children of a run: who is alive, who has hung, and who is replaced."""

import functools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from a3c.errors import ConfigError, Error, WorkerError
from a3c.hogwild.board import BEAT, PLAYED, STEPS, UPDATES
from a3c.records.checkpoints import Checkpoint
from a3c.runtime.evaluator import Evaluator
from a3c.runtime.learner import Learner
from a3c.runtime.ledger import Ledger
from a3c.runtime.messages import Failed
from a3c.runtime.roles import Launcher, RoleFactory
from a3c.runtime.shared import Plan, Shared
from a3c.runtime.worker import Worker

_FRUITLESS_LIVES = 2  # in a row, after which another restart is pointless
_PAUSE_SECONDS = 3.0  # a longer gap in the watch means that the supervisor itself was suspended


@dataclass
class _Member:
    life: int = -1
    alive: bool = False
    ready: bool = False
    hung: bool = False
    dismissed: bool = False
    beat: int = 0
    heard_at: float = 0.0
    work_at_launch: int = 0
    fruitless_lives: int = 0


class Crew:
    def __init__(self, plan: Plan, shared: Shared, launcher: Launcher, ledger: Ledger) -> None:
        self._plan, self._shared, self._launcher, self._ledger = plan, shared, launcher, ledger
        self._members = [_Member() for _ in range(plan.evaluator + 1)]
        self._watched_at = time.monotonic()
        self._restarts = 0

    def alive(self) -> list[int]:
        return [slot for slot, member in enumerate(self._members) if member.alive]

    def ever_launched(self, slot: int) -> bool:
        return self._members[slot].life >= 0

    def launch(self, slot: int, earlier: Sequence[Checkpoint] = ()) -> None:
        """An evaluator that is given `earlier` snapshots plays those, and not the present weights."""
        plan, member = self._plan, self._members[slot]
        member.life += 1
        member.alive, member.ready, member.hung, member.dismissed = True, False, False, False
        member.heard_at, member.work_at_launch = time.monotonic(), self._work(slot)
        factory: RoleFactory = functools.partial(Worker if slot < plan.workers else Learner, plan, slot, member.life)
        if slot == plan.evaluator:
            best, trained = self._ledger.best, self._ledger.seconds()
            factory = functools.partial(Evaluator, plan, member.life, best, trained, list(earlier))
        self._launcher.launch(slot, factory, self._shared)

    def ready(self, slot: int) -> None:
        self._members[slot].ready, self._members[slot].heard_at = True, time.monotonic()

    def finished(self, slot: int) -> None:
        self._members[slot].alive = False

    def dismiss(self, slot: int) -> None:
        """Ends a child that is too slow in leaving."""
        if not self._members[slot].dismissed:
            self._members[slot].dismissed = True
            self._launcher.terminate(slot)

    def account(self, slot: int, failure: Failed) -> str:
        """What happened to this child, in a line."""
        member, cause = self._members[slot], failure.cause
        if member.dismissed:
            cause = "was too slow to stop and was terminated"
        elif member.hung:
            waited = self._patience(member)
            cause = (
                f"hung: no sign of life for {waited:g} s (env_timeout)"
                if member.ready
                else f"did not start in {waited:g} s"
            )
        return f"{self._plan.name(slot)} {cause}"

    def replace(self, slot: int, failure: Failed) -> Error | None:
        """Launches a successor, or returns the error that ends the run."""
        member, budget = self._members[slot], self._plan.run.max_restarts
        if failure.misconfigured:
            return ConfigError(failure.cause)
        if failure.lost:  # one node may take many workers along, so they do not count against the budget
            self.launch(slot)
            return None
        fruitless = self._work(slot) == member.work_at_launch and (member.hung or not failure.killed)
        member.fruitless_lives = member.fruitless_lives + 1 if fruitless else 0
        if member.fruitless_lives >= _FRUITLESS_LIVES:
            verdict = (
                f"It failed before its first step {_FRUITLESS_LIVES} times in a row, so it is not restarted again."
            )
        elif self._restarts >= budget:
            verdict = f"No restart is left (max_restarts={budget})."
        else:
            self._restarts += 1
            self.launch(slot)
            return None
        return WorkerError(f"{self.account(slot, failure)}\n{verdict}\n\n{failure.traceback}".strip())

    def watch(self) -> None:
        """Terminates any child that has been silent for too long; its launcher then reports it as failed."""
        now = time.monotonic()
        paused, self._watched_at = now - self._watched_at > _PAUSE_SECONDS, now
        for slot in self.alive():
            member, beat = self._members[slot], int(self._shared.board.row(slot)[BEAT])
            if beat != member.beat or paused:
                member.beat, member.heard_at = beat, now
            elif now - member.heard_at > self._patience(member) and not member.hung:
                member.hung = True
                self._launcher.terminate(slot)

    def _patience(self, member: _Member) -> float:
        run = self._plan.run
        if run.backend == "inline":  # nobody could interrupt a hang, and a breakpoint is none
            return math.inf
        return (run.env_timeout or math.inf) if member.ready else run.start_timeout

    def _work(self, slot: int) -> int:
        return int(self._shared.board.row(slot)[[STEPS, UPDATES, PLAYED]].sum())
