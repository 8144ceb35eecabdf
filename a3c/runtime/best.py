"""Which snapshot of a run is its best.

It is the one whose whole evaluation scored highest; on a tie, the later one, which has learned for longer.

A target is met by episodes that began long before, and the weights move on while those are played. So if no evaluation
has reached a target that training met, a second round tries a few snapshots from that time, the newest first.
"""

import collections
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from a3c.envs.episodes import Evaluation
from a3c.runtime.launcher import Evaluated
from a3c.runtime.plan import Plan
from a3c.storage import checkpoints
from a3c.storage.checkpoints import Checkpoint
from a3c.storage.run_folder import RunFolder

_KEPT = 4
_LEAST_GAP, _LEAST_GAP_SHARE = 1000, 0.02  # in steps, and of the run so far: short episodes make no flood


@dataclass
class Judge:
    """The evaluator's side."""

    best: float
    episodes: int  # in a whole evaluation
    target: float
    least: float  # that some evaluation must score before the run may end at its target
    earlier: list[Checkpoint] | None  # in a second round, the snapshots that are still to be played

    @property
    def decisive(self) -> bool:
        """Whether the run's end hangs on the next evaluation."""
        return self.best < self.least

    def next_earlier(self) -> Checkpoint | None:
        return self.earlier.pop() if self.earlier and self.best < self.target else None

    def hopeless(self, so_far: Evaluation) -> bool:
        """In a second round time is short, so one that is not halfway from the best to the target makes way."""
        return so_far.capped > 0 or (self.earlier is not None and so_far.mean < (self.best + self.target) / 2)

    def crowns(self, report: Evaluation) -> bool:
        better = report.mean >= self.best if self.earlier is None else report.mean > self.best
        if wins := better and not report.capped and len(report.returns) == self.episodes:
            self.best = report.mean
        return wins


class BestSnapshot:
    """The supervisor's side. It reads no clock, so runs can repeat."""

    def __init__(self, plan: Plan, score: float | None, snapshot: Callable[[], Checkpoint]) -> None:
        self.score, self._plan, self._snapshot = score, plan, snapshot
        self._recent: collections.deque[Checkpoint] = collections.deque(maxlen=_KEPT)
        self._taken_at, self._second_round = plan.first_step, False

    @property
    def falls_short(self) -> bool:
        """Whether `least_evaluation` keeps the run from ending at its target."""
        run = self._plan.run
        if run.least_evaluation is None or run.eval_every is None:
            return False
        return self.score is None or self.score < run.least_evaluation

    def judge(self) -> Judge:
        run = self._plan.run
        best, least = (-math.inf if each is None else each for each in (self.score, run.least_evaluation))
        earlier = list(self._recent) if self._second_round else None
        return Judge(best, run.eval_episodes, run.target_return or 0, least, earlier)

    def note_episodes(self, steps: int, lengths: Sequence[int]) -> None:
        """Keeps snapshots for a second round, half an episode of every env apart."""
        gap = max(_LEAST_GAP, _LEAST_GAP_SHARE * steps, self._plan.envs * statistics.fmean(lengths) / 2)
        if self._plan.run.target_return is not None and steps - self._taken_at >= gap:
            self._recent.append(self._snapshot())
            self._taken_at = steps

    def begin_second_round(self) -> bool:
        """After the last evaluation of a run that met its target: False if none is called for."""
        score, target = self.score, self._plan.run.target_return
        self._second_round = bool(self._recent) and score is not None and target is not None and score < target
        return self._second_round

    def training_goes_on(self) -> None:
        self._recent.clear()
        self._second_round = False

    def enter(self, report: Evaluated) -> str | None:
        """Returns what the user should be told of it."""
        if report.checkpoint:
            self.score = report.mean_return
        if report.earlier and report.checkpoint:
            return (
                f"The final weights evaluated below the target. Those of step {report.step:,} scored "
                f"{report.mean_return:.4g}, and went to best.pt."
            )
        if report.capped and not report.earlier:
            return (
                "An evaluation episode did not end and was cut short, so that score cannot be the best. "
                "Give the env a time limit, or raise eval_max_steps."
            )
        return None


def saved_score(folder: RunFolder) -> float | None:
    return checkpoints.read(folder.best).get("evaluation", {}).get("mean_return") if folder.best.exists() else None
