"""Playing whole episodes with a policy."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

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


def play_together(
    policy: Policy,
    handles: list[EnvHandle],
    seed: int,
    max_steps: int,
    give_up: Callable[[int], bool],
    least_mean: float = -math.inf,
) -> Evaluation:
    """A greedy `play` with an env for each episode, so that one forward pass serves them all. It reads no masks.

    A cut ends every episode that is still going. Once those that have ended average less than `least_mean`, the
    rest are left out.
    """
    featurizer, distribution = policy._featurizer, policy._model.distribution
    situation = featurizer.situation(len(handles))
    core = torch.zeros(len(handles), policy._model.state_size, device=policy._device)
    for row, handle in enumerate(handles):
        situation.see(row, featurizer.parts, handle.reset(seed + row))
    going = handles
    while going and going[0].length < max_steps and not (going[0].length and give_up(0)):
        outputs, core = policy._outputs(situation, core)
        situation.advance(actions := distribution.sample(outputs.numpy(), None, None))
        rows = []
        for row, (handle, action) in enumerate(zip(going, featurizer.actions.decode(actions), strict=True)):
            observation, situation.previous_reward[row], terminated, truncated = handle.step(action)
            situation.see(row, featurizer.parts, observation)
            if not (terminated or truncated):
                rows.append(row)
        if len(rows) < len(going):
            going, situation, core = [going[row] for row in rows], situation.take(rows), core[rows]
            ended = [handle for handle in handles if handle not in going]
            if statistics.fmean(handle.total_reward for handle in ended) < least_mean:
                handles, going = ended, []
    return Evaluation([handle.total_reward for handle in handles], [handle.length for handle in handles], len(going))
