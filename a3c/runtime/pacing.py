"""Holding updates a step at their setting, from the counters alone: nobody waits on a lock or a message."""

from typing import Any

from a3c.hogwild.board import FORGIVEN, STEPS, UPDATES, Board
from a3c.runtime.shared import Plan

_SLACK, _REMOTE_SLACK = 4, 64  # updates a learner; a remote sampler hears of them late


class Pacer:
    """The *debt* is the updates that the steps so far have earned, less those made. Learners work while there is
    some, and samplers wait while there is too much."""

    def __init__(self, plan: Plan, board: Board, slot: int) -> None:
        config: Any = plan.blueprint.algorithm
        self._board, self._row, self._config = board, board.row(slot), config
        self._learners = plan.learners
        # After a resume without its replay, the warm-up's worth of rows is collected again.
        self._start = plan.first_step + max(0, config.warmup_steps - plan.replay_rows)
        self._updates_before = int(board.row(-1)[UPDATES])
        # Room for every env to take one step, and for the learners not to run dry while a sampler wakes.
        slack = _REMOTE_SLACK if plan.run.backend == "ray" else _SLACK
        self._most_debt = config.updates_per_step * plan.workers * plan.envs_per_worker + slack * plan.learners

    def warming_up(self) -> bool:
        return self._board.total(STEPS) < self._config.warmup_steps

    def may_step(self) -> bool:
        return self._config.free_running or self._debt() < self._most_debt

    def may_update(self) -> bool:
        debt = self._debt()
        if self._config.free_running and (excess := int(debt - 2 * self._most_debt) // self._learners) > 0:
            self._row[FORGIVEN] += excess  # what the envs outran is let go, not paid in a burst later
        return debt >= 1

    def _debt(self) -> float:
        board = self._board
        made = board.total(UPDATES) - self._updates_before + board.total(FORGIVEN)
        return self._config.updates_per_step * (board.total(STEPS) - self._start) - made
