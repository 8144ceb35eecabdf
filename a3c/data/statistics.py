"""One worker's running mean and variance of observations, rewards and returns."""

import collections
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.hogwild.moments import SharedMoments, moments_of, pooled
from a3c.networks.normalizer import RETURN, REWARD, Normalizer

_BLOCKS, _LEAST_BLOCK, _BLOCK_SHARE = 8, 256, 0.25
_DWARFING = 100


class RecentMoments:
    """The count, mean, variance and largest magnitude of N quantities, as [4, N], without the oldest samples.

    Samples are summarised in 8 blocks, each a quarter as long as all before it, so about the oldest sixth is forgotten.
    A block is also left out while its largest value is over 100 times that of every other. Otherwise one glitch would
    set the scale for the rest of the run.
    """

    def __init__(self, start: NDArray[np.float64]) -> None:
        self._blocks = collections.deque([start.copy()], _BLOCKS)
        self._samples = start[0].max(initial=0)

    @property
    def block_is_full(self) -> bool:
        return bool(self._blocks[-1][0].max() >= max(_LEAST_BLOCK, _BLOCK_SHARE * self._samples / (1 + _BLOCK_SHARE)))

    def begin_block(self) -> None:
        self._blocks.append(np.zeros_like(self._blocks[-1]))

    def add(self, samples: NDArray[Any]) -> None:
        """Adds M samples, [M, N]."""
        self._blocks[-1] = pooled(np.array([self._blocks[-1], moments_of(samples)]))
        self._samples += len(samples)

    def moments(self) -> NDArray[np.float64]:
        blocks = np.array(self._blocks)
        if len(blocks) > 1:
            peaks = blocks[:, 3]
            second = np.sort(peaks, 0)[-2]
            blocks *= ((peaks <= _DWARFING * second) | (second == 0))[:, None]
        return pooled(blocks)


class NormalizerUpdater:
    """Gathers one worker's samples, and exchanges moments with the other workers."""

    def __init__(self, normalizer: Normalizer, shared: SharedMoments, slot: int, envs: int, gamma: float) -> None:
        self._normalizer, self._shared, self._slot, self._gamma = normalizer, shared, slot, gamma
        self._own = own = shared.read(slot)  # a restarted worker carries on
        self._rewards = RecentMoments(own[:, [REWARD, RETURN]])
        self._observations = {index: RecentMoments(own[:, span]) for index, span in normalizer.columns.items()}
        self._returns = np.zeros(envs)  # discounted sums of each env's rewards so far
        # What has happened since the last exchange.
        self._seen = {index: list[NDArray[Any]]() for index in normalizer.columns if not normalizer.parts[index].image}
        self._outcomes: list[tuple[NDArray[Any], NDArray[Any]]] = []

    def acting_on(self, observation: list[NDArray[Any]]) -> None:
        """Called before a step. So an episode's last observation, which may be anything, is never counted."""
        for index, samples in self._seen.items():
            samples.append(observation[index].copy())

    def stepped(self, envs: Any, rewards: NDArray[Any], ended: list[int]) -> None:
        """`envs` is an index of those that made a step, and `rewards` are theirs."""
        self._returns[envs] = returns = self._gamma * self._returns[envs] + rewards
        self._outcomes.append((rewards.copy(), returns))
        if ended:
            self._returns[ended] = 0

    def exchange(self, observation: list[NDArray[Any]]) -> None:
        """Shares the samples and takes in everyone's, once there are enough to change the scaling.

        Images are sampled only here, from `observation`: consecutive frames are nearly the same.
        """
        normalizer, own = self._normalizer, self._own
        if 0 < len(self._outcomes) * len(self._returns) < min(normalizer.moments[0, REWARD] / 50, 4096):
            return
        if self._outcomes:
            self._add_rewards(np.concatenate(self._outcomes, 1).T)
            self._outcomes = []
        for index, moments in self._observations.items():
            if samples := self._seen.get(index, [observation[index]]):
                if moments.block_is_full:
                    moments.begin_block()
                moments.add(np.concatenate(samples).reshape(-1, normalizer.parts[index].leaf.size))
                own[:, normalizer.columns[index]] = moments.moments()
                samples.clear()
        self._shared.write(self._slot, own)
        merged = self._shared.merged()
        for index in self._seen:
            if not merged[0, span := normalizer.columns[index]].all():  # before the run's first step
                merged[:, span] = moments_of(observation[index])
        normalizer.set(merged)

    def _add_rewards(self, samples: NDArray[Any]) -> None:
        """[M, 2]: rewards and returns."""
        self._rewards.add(samples)
        self._own[:, [REWARD, RETURN]] = moments = self._rewards.moments()
        # A reward that was left out ends its block, so that the next one like it counts at once.
        if self._rewards.block_is_full or np.abs(samples[:, 0]).max(initial=0) > moments[3, 0]:
            self._rewards.begin_block()
            self._returns[:] = 0  # or a glitch would live on in the returns of later blocks
