"""Whether a run has learned, judged from what it recorded anyway. docs/not-learning.md has the rules in words."""

import collections
import contextlib
import dataclasses
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from a3c.data.teacher import Teacher
from a3c.envs.actions import ActionCodec
from a3c.envs.episodes import Evaluation
from a3c.errors import ConfigError
from a3c.networks.normalizer import REWARD, Normalizer
from a3c.plotting.curves import read_curves
from a3c.runtime.launcher import Episode
from a3c.runtime.plan import Plan
from a3c.runtime.selection import Score
from a3c.runtime.trend import Trend

_FIRST_EPISODES, _LEAST_EPISODES = 10, 4  # that make the start, and any later stretch
_FIRST_GAMES = 100  # wins and losses vary far more than most returns do
_CLEARLY = 3  # standard errors
_WORTH_RESUMING = 0.05  # the last fifth's share of the whole gain
_LEAST_EXPLAINED, _DIVERGED = 0.05, 10  # a share of the variance; times the size of a return
_LEAST_ENTROPY_SHARE, _LEAST_SPREAD = 0.02, 0.03  # of discrete actions; of continuous ones
_ZERO = Score(0, 0)
_WATCHED = ("return", "value_loss", "explained_variance", "entropy")


class Verdict(NamedTuple):
    evaluation: Evaluation | None = None
    start_return: float | None = None
    diagnosis: tuple[str, ...] = ()


class History:
    """The run's first returns, and the trends of its returns and of a few metrics."""

    def __init__(self, plan: Plan, saved: dict[str, Any]) -> None:
        """`saved` is what `state` returned before a resume, or empty."""
        self.first_returns: list[float] = list(saved.get("first_returns", ()))
        self.trends = {name: Trend(**saved.get(name, {})) for name in _WATCHED}
        self._envs_per_worker, self._starters = plan.run.envs_per_worker, set[int]()
        self._wanted = _FIRST_GAMES if plan.opposed else _FIRST_EPISODES
        self._taken = collections.Counter[tuple[int, int]]()

    def worker_began(self, worker: int) -> None:
        """One that joins after the first episode has ended would play a policy that has already learned."""
        if not self.first_returns:
            self._starters.add(worker)

    def add_episode(self, episode: Episode) -> None:
        self.trends["return"].add(episode.step, episode.total_reward)
        # Every env gives the same number of first episodes, since the first to end overall are the shortest.
        env, envs = (episode.worker, episode.env), len(self._starters) * self._envs_per_worker
        if episode.worker in self._starters and self._taken[env] * envs < self._wanted:
            self._taken[env] += 1
            self.first_returns.append(episode.total_reward)

    def add_metrics(self, step: int, metrics: dict[str, float]) -> None:
        for name in _WATCHED[1:]:
            if math.isfinite(metrics.get(name, math.nan)):
                self.trends[name].add(step, metrics[name])

    def read_log(self, folder: Path) -> None:
        """For a run whose checkpoint holds no history."""
        with contextlib.suppress(ConfigError):
            (curve,) = read_curves(folder)
            self.first_returns = curve.series["return"][: 2 * _FIRST_EPISODES].tolist()
            for step, value in zip(curve.steps.tolist(), curve.series["return"].tolist(), strict=True):
                self.trends["return"].add(int(step), value)

    def state(self) -> dict[str, Any]:
        trends = {name: dataclasses.asdict(trend) for name, trend in self.trends.items()}
        return {"first_returns": list(self.first_returns), **trends}


def verdict(
    history: History, evaluation: Evaluation | None, plan: Plan, normalizer: Normalizer, judge_returns: bool
) -> Verdict:
    """`judge_returns` is False for a run that met its target, or whose returns do not measure its progress."""
    start = Score.of(history.first_returns) if history.first_returns else None
    returns = history.trends["return"]
    poor = rising = None
    seen, _, _, largest = normalizer.moments[:, REWARD]
    if seen and not largest and not any(mean or squares for _, mean, squares in returns.bins):
        poor = (
            "No reward was ever seen: every step paid 0, so there was nothing to learn from. "
            "Start episodes nearer the goal, or pay for progress towards it."
        )
    elif start and judge_returns:
        comparable = evaluation and not evaluation.capped and plan.evaluates_training_env
        score = Score.of(evaluation.returns) if evaluation and comparable else None
        no_gain = _no_gain(returns, start, score, plan.teacher)
        # Self-play starts from random moves. In a zero-sum game, those score exactly 0 against each other.
        if plan.self_play and not _beats(Score(abs(start.mean), start.standard_error), _ZERO):
            no_gain = _no_gain(returns, _ZERO, score, plan.teacher) and no_gain
        poor = _collapse(returns, start) or no_gain
        rising = None if poor else _rise(returns, start)
    if critic := _divergence(history.trends["value_loss"], plan, normalizer):
        rising = None  # more steps are not the remedy
    elif poor and largest:  # where only the action decides the reward, a healthy critic explains nothing either
        critic = _blindness(history.trends["explained_variance"])
    entropy = _lost_entropy(history.trends["entropy"], plan) if poor else None
    return Verdict(evaluation, start and start.mean, tuple(filter(None, (poor, rising, critic, entropy))))


def _beats(score: Score, other: Score) -> bool:
    margin = _CLEARLY * math.hypot(score.standard_error, other.standard_error)
    return score.mean - other.mean > margin and not math.isclose(score.mean, other.mean)


def _collapse(returns: Trend, start: Score) -> str | None:
    """The last tenth has lost over half of what the best tenth had gained."""
    if not (tenths := returns.stretches(10, _LEAST_EPISODES)):
        return None
    best, last = max(tenths, key=lambda tenth: tenth.score.mean), tenths[-1].score
    if not (_beats(best.score, start) and _beats(best.score, last) and 2 * last.mean < start.mean + best.score.mean):
        return None
    return (
        f"The return rose, then collapsed: it averaged {best.score.mean:.4g} near step {best.end:,}, and "
        f"{last.mean:.4g} at the end. Train again with a third of the learning_rate."
    )


def _no_gain(returns: Trend, start: Score, evaluation: Score | None, teacher: Teacher | None) -> str | None:
    fifths = returns.stretches(5, _LEAST_EPISODES)
    ends = [*([fifths[-1].score] if len(fifths) > 1 else ()), *([evaluation] if evaluation else ())]
    if not ends or any(_beats(end, start) for end in ends):
        return None
    if teacher and not all(_beats(Score(min(teacher.mean_return, teacher.median_return), 0), end) for end in ends):
        return None  # it started at its teacher's level, which may be the best
    remedy = "Check that actions affect the reward, and then give it more steps."
    if all(_beats(start, end) for end in ends):
        remedy = "Training has done harm: lower the learning_rate."
    return f"The return is no better than at the start: it went from {start} to {ends[0]}. {remedy}"


def _rise(returns: Trend, start: Score) -> str | None:
    fifths = [fifth.score for fifth in returns.stretches(5, _LEAST_EPISODES)]
    if len(fifths) < 2 or not _beats(last := fifths[-1], before := fifths[-2]):
        return None
    if last.mean - before.mean < _WORTH_RESUMING * (last.mean - start.mean):
        return None
    return (
        f"The return is still rising: it averaged {last.mean:.4g} in the last fifth of the run, and {before.mean:.4g} "
        "before that. Resume it with more steps."
    )


def _divergence(losses: Trend, plan: Plan, normalizer: Normalizer) -> str | None:
    """An error far larger than the discounted returns themselves, in the learner's units."""
    usual = np.array([normalizer.reward_size])
    units = (normalizer.scaled_rewards(usual, plan.spec.algorithm.rewards) / usual).item()
    size = max(1, normalizer.return_size * units)
    worst = max((mean for _, mean, _ in losses.bins), default=0)
    if math.sqrt(max(worst, 0)) <= _DIVERGED * size:
        return None
    return (
        f"The critic diverged: its value_loss reached {worst:,.0f}, where the returns that it predicts have a size "
        f"of about {size:.3g}. Lower the learning_rate."
    )


def _blindness(explained: Trend) -> str | None:
    best = max((fifth.score.mean for fifth in explained.stretches(5)), default=1)
    if best >= _LEAST_EXPLAINED:
        return None
    return (
        f"The critic explains nothing: its explained_variance was at most {best:.2f}. "
        "Check that the observation holds what predicts the reward."
    )


def _lost_entropy(entropies: Trend, plan: Plan) -> str | None:
    codec, tenths = ActionCodec(plan.spec.interface.action), entropies.stretches(10)
    least = _LEAST_ENTROPY_SHARE * sum(map(math.log, codec.counts))
    least += codec.reals * math.log(_LEAST_SPREAD * math.sqrt(2 * math.pi * math.e))
    if not tenths or (last := tenths[-1].score.mean) >= least:
        return None
    return (
        f"The entropy is gone while the return is poor: at {last:.2g} nats, the policy no longer explores. "
        "Train again with a lower learning_rate."
    )
