"""Which snapshot of a run is its best.

It is the one whose whole evaluation scored highest; on a tie, the later one, which has learned for longer. That
score holds only against others from the same env, and only while the latest weights have been set against it: if no
whole evaluation comes from the last tenth of the training just done, best.pt is set aside, and latest.pt stands in.

A target is met by episodes that began long before, and the weights move on while those are played. So if no evaluation
has reached a target that training met, a second round tries a few snapshots from that time, the newest first.
"""

import collections
import heapq
import math
import statistics
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from a3c.envs.episodes import Evaluation
from a3c.envs.source import EnvSource
from a3c.runtime.launcher import Evaluated
from a3c.runtime.plan import Plan
from a3c.storage import checkpoints
from a3c.storage.checkpoints import Checkpoint
from a3c.storage.run_folder import RunFolder

_KEPT, _DWARFING, _RECENT_SHARE = 4, 1000, 0.1
_LEAST_GAP, _LEAST_GAP_SHARE = 1000, 0.02  # in steps, and of the run so far: short episodes make no flood


def score_of(returns: Collection[float]) -> float:
    """Their mean, but a lone return that dwarfs all others counts as the largest of those: it is an env's glitch."""
    if len(returns) > 2:
        largest, second = heapq.nlargest(2, returns, abs)
        if abs(largest) > _DWARFING * abs(second) > 0:
            returns = [second if each == largest else each for each in returns]
    return statistics.fmean(returns)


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
        score = score_of(report.returns)
        if wins := self.is_whole(report) and (score >= self.best if self.earlier is None else score > self.best):
            self.best = score
        return wins

    def is_whole(self, report: Evaluation) -> bool:
        return not report.capped and len(report.returns) == self.episodes


class BestSnapshot:
    """The supervisor's side. It reads no clock, so runs can repeat."""

    def __init__(self, plan: Plan, score: float | None, snapshot: Callable[[], Checkpoint]) -> None:
        self.score, self._plan, self._snapshot = score, plan, snapshot
        self._recent: collections.deque[Checkpoint] = collections.deque(maxlen=_KEPT)
        self._taken_at, self._second_round = plan.first_step, False
        self._compared_at = plan.first_step  # the step of the newest whole evaluation
        self.evaluating = plan.run.eval_every is not None  # until the evaluator is given up

    @property
    def falls_short(self) -> bool:
        """Whether `least_evaluation` keeps the run from ending at its target."""
        run = self._plan.run
        if run.least_evaluation is None or not self.evaluating:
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
            self.score = report.score
        if report.whole:
            self._compared_at = max(self._compared_at, report.step)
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

    def conclude(self, steps: int) -> bool:
        """At the run's end: whether best.pt must be set aside."""
        untried = steps - self._compared_at > _RECENT_SHARE * (steps - self._plan.first_step)
        if stale := untried and self.score is not None:
            self.score = None
        return stale


def saved_score(folder: RunFolder) -> float | None:
    evaluation = checkpoints.read(folder.best).get("evaluation", {}) if folder.best.exists() else {}
    return evaluation.get("score", evaluation.get("mean_return"))


def is_same_env(stored: dict[str, Any], source: EnvSource) -> bool:
    """Whether scores from the env of a run's config.json can be set against those from `source`."""
    return source.recognisable and _task(stored) == _task(source.to_data())


def _task(env: dict[str, Any]) -> tuple[Any, ...]:
    return env["name"], {name: value for name, value in (env["kwargs"] or {}).items() if name != "render_mode"}
