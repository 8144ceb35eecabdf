"""Which policy a run hands back.

The last weights, played greedily, stand unless something else is clearly better on fresh episodes. There are two
possible challengers: the same weights with sampled actions, and the *candidate*, which is the snapshot that scored
highest during training. One is tried only if it looks better already, by the training returns or by its old score.
Those never decide: the contestants play new episodes from the same seeds, and clearly better means that the mean of
their differences is over two standard errors.
"""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from a3c.envs.episodes import Evaluation, standard_error
from a3c.storage.checkpoints import Checkpoint

_CLEARLY = 2  # standard errors
# A contest is over when a contestant has played either. A few episodes could all miss a rare disaster.
_ENOUGH_EPISODES, _ENOUGH_STEPS = 200, 15_000


class Score(NamedTuple):
    mean: float
    standard_error: float

    @classmethod
    def of(cls, returns: Sequence[float]) -> Score:
        error = standard_error(returns) if len(returns) > 1 else 0.0
        return cls(statistics.fmean(returns), error)

    def __str__(self) -> str:
        return f"{self.mean:.4g} +/- {self.standard_error:.2g}"

    def looks_better_than(self, other: Score) -> bool:
        return self.mean - other.mean > math.hypot(self.standard_error, other.standard_error)


def scored(checkpoint: Checkpoint, report: Evaluation, seed: int) -> Checkpoint:
    played = {"returns": report.returns, "lengths": report.lengths, "capped": report.capped}
    played["outcomes"] = report.outcomes
    return {**checkpoint, "evaluation": {"mean_return": report.mean, **played, "seed": seed}}


def report_of(checkpoint: Checkpoint) -> Evaluation:
    stored = checkpoint["evaluation"]
    return Evaluation(
        stored["returns"], stored.get("lengths", []), stored.get("capped", 0), {}, stored.get("outcomes", [])
    )


def score_of(checkpoint: Checkpoint) -> Score:
    return Score.of(checkpoint["evaluation"]["returns"])


def challengers(last: Checkpoint, training: float | None, candidate: Checkpoint | None) -> list[Checkpoint]:
    """`last` is scored. `training` is the mean of the last training episodes, or None if they are of another env."""
    found = []
    if training is None or training > score_of(last).mean:
        found.append({**last, "greedy": False})
    if candidate and score_of(candidate).looks_better_than(score_of(last)):
        found.append(candidate)
    return found


def choose(
    contestants: list[Checkpoint], seeds: Iterator[int], play: Callable[[Checkpoint, int], Evaluation | None]
) -> Checkpoint:
    """The first contestant, unless another is clearly better; with its returns in the contest, if there was one.

    Args:
        seeds: one for each round.
        play: one round of a contestant from a seed; None when time is up.
    """
    returns: dict[int, list[float]] = {number: [] for number in range(len(contestants))}
    lengths: dict[int, list[int]] = {number: [] for number in returns}
    outcomes: dict[int, list[int]] = {number: [] for number in returns}
    used, steps, capped = [], 0, [0] * len(contestants)

    def lead(number: int) -> Score:
        return Score.of([theirs - ours for theirs, ours in zip(returns[number], returns[0], strict=True)])

    while len(returns) > 1 and len(returns[0]) < _ENOUGH_EPISODES and steps < _ENOUGH_STEPS:
        seed = next(seeds)
        reports = {number: report for number in returns if (report := play(contestants[number], seed))}
        if len(reports) < len(returns):
            break
        used.append(seed)
        steps += max(sum(report.lengths) for report in reports.values())
        for number, report in reports.items():
            returns[number] += report.returns
            lengths[number] += report.lengths
            outcomes[number] += report.outcomes
            capped[number] += report.capped
        for number in list(returns)[1:]:
            if lead(number).mean <= -lead(number).standard_error:  # it has fallen behind, or plays just the same
                del returns[number]
    if not used:
        return contestants[0]
    enough = len(returns[0]) > 1  # for a standard error
    better = [number for number in returns if enough and lead(number).mean > _CLEARLY * lead(number).standard_error]
    winner = max(better, key=lambda number: lead(number).mean, default=0)
    report = Evaluation(returns[winner], lengths[winner], capped[winner], {}, outcomes[winner])
    return scored(contestants[winner], report, used[0])
