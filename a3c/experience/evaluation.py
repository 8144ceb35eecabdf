"""Playing whole episodes with a policy."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from a3c.experience.agent import Policy
from a3c.experience.handle import EnvHandle
from a3c.model.interface import Interface

_CAP_WITHOUT_TIME_LIMIT = 10_000


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    lengths: list[int]
    capped: int  # episodes that were cut short here, not by the env's own time limit

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)


def default_cap(interface: Interface) -> int:
    return interface.time_limit or _CAP_WITHOUT_TIME_LIMIT


def play(
    policy: Policy,
    handle: EnvHandle,
    episodes: int,
    seed: int,
    greedy: bool,
    max_steps: int,
    give_up: Callable[[int], bool] = lambda capped: False,
    between_episodes: Callable[[], None] = lambda: None,
    watch: Callable[[], None] = lambda: None,
    least_mean: float = -math.inf,
) -> Evaluation:
    """Episode i is reset with `seed + i`. `give_up` is asked at every step, with the number of capped
    episodes so far; True cuts the present episode short, and plays no more. `watch` is called
    after each reset and step. Play also ends once the mean so far is below `least_mean`."""
    returns, lengths, capped = [], [], 0
    policy._random = np.random.default_rng(seed)
    every_option = np.ones(policy._featurizer.actions.options, bool)
    for episode in range(episodes):
        if episode:
            between_episodes()
        with handle.locating():
            observation, state, reward, ended = handle.reset(seed + episode), None, 0.0, False
            watch()
            while not ended:
                mask = handle.mask()
                if mask is None and policy._blueprint.interface.masked:
                    mask = every_option
                action, state = policy.act(observation, state, greedy, reward=reward, mask=mask)
                observation, reward, terminated, truncated = handle.step(action)
                ended = terminated or truncated
                watch()
                if not ended and (give_up(capped) or handle.length >= max_steps):
                    capped += 1
                    break
        returns.append(handle.total_reward)
        lengths.append(handle.length)
        if give_up(capped) or statistics.fmean(returns) < least_mean:
            break
    return Evaluation(returns, lengths, capped)
