"""A run's statistics: reports in, log rows and progress records out. Their size does not grow with the run."""

import collections
import heapq
import statistics
import time
from collections.abc import Callable, Collection
from typing import Any

from a3c.agents.base import PUSH_METRICS
from a3c.config.run import ACTIVITIES, EPISODE_COLUMNS, TARGET_WINDOW
from a3c.hogwild.state import EPISODES, STALE, STEPS, UPDATES, Counters
from a3c.loggers import Progress, Row
from a3c.runtime.clock import Clock
from a3c.runtime.launcher import Episode, Evaluated, MetricSums
from a3c.runtime.plan import Plan
from a3c.runtime.verdict import History

_SPEED_SECONDS = 10.0
_ROW_SECONDS, _ROW_GROWTH = 2.0, 1.04  # a row of metrics is due after that time, or when the steps have grown so
_DWARFING = 1000


def target_score(returns: Collection[float]) -> float:
    """Their mean, but a lone return that dwarfs all others counts as the largest of those: one episode ends no run."""
    largest, second = heapq.nlargest(2, returns, abs)
    if abs(largest) > _DWARFING * abs(second) > 0:
        returns = [second if each == largest else each for each in returns]
    return statistics.fmean(returns)


def log_columns(plan: Plan) -> dict[str, tuple[str, ...]]:
    shares = tuple(f"{activity}_share" for activity in ACTIVITIES)
    learning = (*plan.agent.metrics, *PUSH_METRICS)
    return {
        "episodes": (*EPISODE_COLUMNS, *plan.info_keys),
        "evaluations": ("step", "seconds", "mean_return", "episodes", "capped"),
        "metrics": ("step", "seconds", "updates", "steps_per_second", *learning, *shares),
    }


class RunStats:
    def __init__(self, plan: Plan, counters: Counters, saved: dict[str, Any], clock: Clock) -> None:
        """`saved` is what `state` returned before a resume, or empty."""
        self._plan, self._counters, self._columns = plan, counters, log_columns(plan)
        self._clock = clock
        self.episodes, self.restarts = saved.get("episodes", 0), saved.get("restarts", 0)
        self._recent = collections.deque(saved.get("recent_returns", ()), maxlen=TARGET_WINDOW)
        self.target_met_by: tuple[float, ...] | None = None
        self._episodes_until_judged = 0
        self._yet_to_finish: set[tuple[int, int]] = set()
        self.keys_seen: set[str] = set()
        self.totals, self.history = MetricSums(), History(plan, saved.get("history", {}))
        self.dropped_in_a_row = 0  # of the last updates, because they were not finite
        self._seconds_before: float = saved.get("seconds", 0.0)
        self._stale_before: int = saved.get("stale_gradients", 0)
        self._began: float | None = None
        self._ended = float("inf")
        self._waiting: list[Episode] = []
        self._logged_step = 0
        self._evaluation_return: float | None = None
        self.evaluation_step = 0
        self._metrics, self._metrics_row = MetricSums(), dict[str, float]()
        self._row_at = (self._seconds_before, plan.first_step)
        self._lately = collections.deque([(self._seconds_before, plan.first_step, self.episodes)])

    @property
    def stale_gradients(self) -> int:
        return self._stale_before + self._counters.total(STALE)

    def worker_began(self, slot: int, moment: float) -> None:
        """Its envs start together, so their short episodes end first. The target waits until each has ended one."""
        self._yet_to_finish.update((slot, env) for env in range(self._plan.run.envs_per_worker))
        self.history.worker_began(slot)
        self._began = self._clock.at(moment) if self._began is None else self._began

    def stop_clock(self) -> None:
        self._ended = min(self._ended, self._clock.now())

    def seconds(self, moment: float | None = None) -> float:
        """Training time at a moment of `time.monotonic()`; by default, now."""
        moment = min(self._clock.now() if moment is None else self._clock.at(moment), self._ended)
        return self._seconds_before + (0 if self._began is None else max(0, moment - self._began))

    def add_episode(self, episode: Episode) -> None:
        self._waiting.append(episode)

    def episode_rows(self, everything: bool) -> list[Row]:
        """The rows that are ready, in the order in which they happened."""
        if not self._waiting:
            return []
        # Episodes wait for earlier ones that may still be in another worker's outbox.
        horizon = float("inf") if everything else time.monotonic() - self._plan.traits.message_delay
        self._waiting.sort(key=lambda episode: episode.time)
        ready = [episode for episode in self._waiting if episode.time <= horizon]
        del self._waiting[: len(ready)]
        rows, run = [], self._plan.run
        for episode in ready:
            self._logged_step = max(self._logged_step, episode.step)
            seconds, tracked = round(self.seconds(episode.time), 3), map(episode.info.get, self._plan.info_keys)
            cells = self._logged_step, seconds, episode.worker, episode.total_reward, episode.length, *tracked
            rows.append(self._row("episodes", cells))
            self.keys_seen.update(episode.info)
            self._recent.append(episode.total_reward)
            self.history.add_episode(episode)
            self._episodes_until_judged -= 1
            judging = run.target_return is not None and not self.target_met_by and self._episodes_until_judged <= 0
            self._yet_to_finish.discard((episode.worker, episode.env))
            if judging and not self._yet_to_finish and self.meets_target():
                self.target_met_by = tuple(self._recent)
        self.episodes += len(rows)
        return rows

    @property
    def recent_returns(self) -> list[float]:
        return list(self._recent)

    def meets_target(self) -> bool:
        target = self._plan.run.target_return
        return target is not None and len(self._recent) == TARGET_WINDOW and target_score(self._recent) >= target

    def reopen(self) -> None:
        """Training goes on after a stop. The target must be met again, by new episodes alone."""
        self.target_met_by, self._episodes_until_judged = None, TARGET_WINDOW
        self._seconds_before, self._began, self._ended = self.seconds(), None, float("inf")

    def evaluation_row(self, report: Evaluated) -> Row:
        self._evaluation_return, self.evaluation_step = report.mean_return, report.step
        seconds = round(self.seconds(report.time), 3)
        return self._row("evaluations", (report.step, seconds, report.mean_return, report.episodes, report.capped))

    def add_metrics(self, metrics: MetricSums) -> None:
        self._metrics.merge(metrics)
        self.totals.merge(metrics)
        updates = metrics.counts.get("skipped", 0)
        self.dropped_in_a_row = self.dropped_in_a_row + updates if metrics.sums.get("skipped", 0) == updates else 0

    def metrics_rows(self, everything: bool) -> list[Row]:
        """One row for all that was reported since the last, if one is due. Only updates make one due early."""
        (then, steps_then), metrics = self._row_at, self._metrics
        now, steps, updates = self.seconds(metrics.time), max(metrics.step, steps_then), metrics.updates
        early = (
            (everything or steps > _ROW_GROWTH * steps_then) if metrics.counts else everything and not self._metrics_row
        )
        if not metrics.seconds or now <= then or not (early or now - then >= _ROW_SECONDS):
            return []
        values = {name: total / metrics.counts[name] for name, total in metrics.sums.items()}
        values |= {f"{activity}_share": share for activity, share in time_shares(metrics).items()}
        values["steps_per_second"] = (steps - steps_then) / (now - then)
        self._columns["metrics"] = tuple(dict.fromkeys((*self._columns["metrics"], *values)))  # a user's loss adds some
        columns = self._columns["metrics"][3:]
        self._metrics_row = {name: float(f"{values[name]:.5g}") for name in columns if name in values}
        self._metrics, self._row_at = MetricSums(), (now, steps)
        self.history.add_metrics(steps, self._metrics_row)
        return [self._row("metrics", (steps, round(now, 3), updates, *map(self._metrics_row.get, columns)))]

    def limit_reached(self) -> str | None:
        run = self._plan.run
        for reason, reached in (
            ("target", self.target_met_by),
            ("episodes", run.episodes and self._counters.total(EPISODES) >= run.episodes),
            ("steps", run.steps and self._counters.total(STEPS) >= run.steps),
            ("seconds", run.seconds and self.seconds() >= run.seconds),
        ):
            if reached:
                return reason
        return None

    def progress(self, request_stop: Callable[[], None], call_envs: Callable[..., object]) -> Progress:
        run, now, steps = self._plan.run, self.seconds(), self._counters.total(STEPS)
        if now > self._lately[-1][0]:
            self._lately.append((now, steps, self.episodes))
        while len(self._lately) > 2 and now - self._lately[1][0] >= _SPEED_SECONDS:
            self._lately.popleft()
        then, steps_then, episodes_then = self._lately[0]
        left = [run.seconds - now] if run.seconds else []
        for limit, count, earlier in ((run.steps, steps, steps_then), (run.episodes, self.episodes, episodes_then)):
            if limit and count > earlier:
                left.append((limit - count) * (now - then) / (count - earlier))
        return Progress(
            steps=steps,
            episodes=self.episodes,
            updates=self._counters.total(UPDATES),
            seconds=now,
            steps_per_second=(steps - steps_then) / (now - then) if now > then else 0.0,
            recent_returns=self.target_met_by or tuple(self._recent),
            evaluation_return=self._evaluation_return,
            metrics=dict(self._metrics_row),
            restarts=self.restarts,
            seconds_left=max(0.0, min(left)) if left else None,
            _stop=request_stop,
            _call=call_envs,
        )

    def state(self) -> dict[str, Any]:
        return {
            "episodes": self.episodes,
            "updates": self._counters.total(UPDATES),
            "seconds": self.seconds(),
            "restarts": self.restarts,
            "stale_gradients": self.stale_gradients,
            "recent_returns": list(self.target_met_by or self._recent),
            "history": self.history.state(),
        }

    def _row(self, table: str, cells: tuple[Any, ...]) -> Row:
        return dict(zip(self._columns[table], cells, strict=True))


def time_shares(metrics: MetricSums) -> dict[str, float]:
    total = sum(metrics.seconds.get(activity, 0) for activity in ACTIVITIES)
    return {activity: metrics.seconds[activity] / total for activity in ACTIVITIES} if total else {}
