"""A worker's share of the running statistics, from which outliers are kept: those never forget."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.hogwild.moments import SharedMoments, absorb, moments_of
from a3c.networks.normalizer import FAR, RETURN, REWARD, Normalizer

_HELD = 4  # with more than this in a column, they are part of the task
_FEWEST = 16  # samples, from which a centre is known
_WAIT = 1000  # samples, after which an outlier is reported; one of an observation is then forgotten


class ScreenedMoments:
    """Moments of N columns, whose few farthest values are held back until it is clear whether they are outliers."""

    def __init__(self, moments: NDArray[np.float64], centred: bool) -> None:
        """If `centred`, distances are from the mean; otherwise from 0, and an outlier is never forgotten."""
        self._settled, self._centred, self.samples = moments.copy(), centred, 0
        self._held: NDArray[Any] = np.empty((0, moments.shape[1]))  # NaN where there is none
        self._numbers = np.empty(0, np.int64)  # of the samples that those rows are of
        self._outlying: NDArray[Any] = np.empty(self._held.shape, bool)
        self._reported: set[tuple[int, int]] = set()

    def add(self, samples: NDArray[Any], known_reach: float = 0) -> NDArray[np.bool_] | None:
        """[M, N]. Returns which of them are held back, if any is. Others have seen values up to `known_reach`."""
        first, self.samples = self.samples, self.samples + len(samples)
        count, mean, variance, peak = self._settled
        centre, reach = np.zeros_like(mean), np.maximum(peak, known_reach)
        if self._centred:
            centre, reach = mean, np.maximum(peak - np.abs(mean), 3 * np.sqrt(variance))
            reach = np.where(reach > 1e-6 * np.abs(mean), reach, 0)  # less is rounding
        near = np.abs(samples - centre).max(0) <= FAR * reach + 1e-6 * np.abs(centre)
        if near.all() and count.all() and not len(self._held):
            absorb(self._settled, moments_of(samples))
            return None
        pool, numbers = (
            np.concatenate([self._held, samples]),
            np.concatenate([self._numbers, first + np.arange(len(samples))]),
        )
        if self._centred and not count.all():
            if len(pool) < _FEWEST:
                self._held, self._numbers, self._outlying = pool, numbers, np.zeros(pool.shape, bool)
                return None
            centre = np.nanmedian(pool, 0)
        distances = np.nan_to_num(np.abs(pool - centre))
        distances[distances <= 1e-6 * np.abs(centre)] = 0
        if len(pool) > _HELD:
            reach = np.maximum(reach, np.partition(distances, -_HELD - 1, axis=0)[-_HELD - 1])
        held = distances > FAR * reach
        absorb(self._settled, moments_of(pool, ~held & ~np.isnan(pool)))
        # Where all else is at the centre, as with sparse rewards, the nearest of those that are held sets the scale.
        reach = np.where(reach > 0, reach, np.where(held, distances, np.inf).min(0))
        outlying = held & (distances > FAR * reach)
        kept = held.any(1)
        self._held, self._numbers, self._outlying = np.where(held, pool, np.nan)[kept], numbers[kept], outlying[kept]
        return held[-len(samples) :]

    def moments(self) -> NDArray[np.float64]:
        """Of all but the outliers."""
        if not len(self._held):
            return self._settled
        moments = self._settled.copy()
        absorb(moments, moments_of(self._held, ~self._outlying & ~np.isnan(self._held)))
        return moments

    def outliers(self, wait: int) -> list[tuple[int, int, float]]:
        """The sample's number, column and value of each that has stayed one for `wait` samples. Each is told once."""
        if not len(self._held):
            return []
        old = self._outlying & (self._numbers <= self.samples - wait)[:, None]
        found = [
            (int(self._numbers[row]), int(column), float(self._held[row, column])) for row, column in np.argwhere(old)
        ]
        if self._centred:
            self._held[old], self._outlying[old] = np.nan, False
            return found
        found = [each for each in found if each[:2] not in self._reported]
        self._reported.update(each[:2] for each in found)
        return found


class NormalizerUpdater:
    """It gathers one worker's samples, and exchanges moments with the other workers."""

    def __init__(
        self,
        normalizer: Normalizer,
        shared: SharedMoments,
        slot: int,
        envs: range,
        gamma: float,
        warn: Callable[[str], None],
    ) -> None:
        """`envs` are the indices of the worker's envs."""
        self._normalizer, self._shared, self._slot = normalizer, shared, slot
        self._envs, self._gamma, self._warn = envs, gamma, warn
        self._own = shared.read(slot)  # a restarted worker carries on
        self._rewards = ScreenedMoments(self._own[:, :1], centred=False)
        spans = normalizer.columns.items()
        self._vectors = {
            i: ScreenedMoments(self._own[:, span], True) for i, span in spans if not normalizer.parts[i].image
        }
        self._seen: dict[int, list[NDArray[Any]]] = {index: [] for index in self._vectors}
        # Episodes' last observations, each with its row and step. They only may be worth a note.
        self._last: dict[int, list[tuple[int, int, NDArray[Any]]]] = {index: [] for index in self._vectors}
        self._outcomes: list[tuple[NDArray[Any], list[int]]] = []
        self._moved: list[NDArray[np.bool_]] = []  # with each outcome, where the envs are not in lock-step
        self._returns, self._looked_at, self._lockstep = np.zeros(len(envs)), 0, True

    def acting_on(self, observation: list[NDArray[Any]]) -> None:
        """Before a step. An episode's last observation is never acted on, and may be anything."""
        for index, samples in self._seen.items():
            samples.append(observation[index].copy())

    def stepped(
        self,
        observation: list[NDArray[Any]],
        rewards: NDArray[Any],
        ended: list[int],
        moved: NDArray[np.bool_] | None = None,
    ) -> None:
        """`moved` flags the rows that made a step, unless all do."""
        self._outcomes.append((rewards.copy() if moved is None else np.where(moved, rewards, 0), ended))
        if moved is not None:
            self._moved.append(moved)
            self._lockstep = False
        if ended:
            step = self._rewards.samples // len(self._envs) + len(self._outcomes)
            for index, last in self._last.items():
                last += [(row, step, observation[index][row].copy()) for row in ended]

    def exchange(self, observation: list[NDArray[Any]]) -> None:
        """Shares the samples and takes in everyone's, if that could change the scaling much.

        Images are sampled only here, from `observation`: consecutive frames say little that is new.
        """
        known, own, fresh = self._normalizer.moments, self._own, self._outcomes[self._looked_at :]
        self._looked_at = len(self._outcomes)
        due = not fresh or len(self._outcomes) * len(self._envs) >= min(known[0, REWARD] / 50, 4096)
        if not due and np.abs([rewards for rewards, _ in fresh]).max() <= 2 * known[3, REWARD]:
            return
        others = self._shared.merged(without=self._slot)
        if self._outcomes:
            self._add_rewards(np.array([rewards for rewards, _ in self._outcomes]), others[3, REWARD])
        for index, span in self._normalizer.columns.items():
            if index not in self._vectors:
                absorb(own[:, span], moments_of(self._sound_images(index, observation[index], known[3, span].max())))
            elif seen := self._seen[index]:
                self._vectors[index].add(np.concatenate(seen))
                own[:, span] = self._vectors[index].moments()
                seen.clear()
        self._shared.write(self._slot, own)
        absorb(others, own)
        for index in self._vectors:
            if not others[0, span := self._normalizer.columns[index]].all():  # before the run's first step
                others[:, span] = moments_of(observation[index])
        self._normalizer.set(others)
        self.report_outliers(_WAIT)

    def report_outliers(self, wait: int = 0) -> None:
        for number, _, value in self._rewards.outliers(wait):
            self._report(number % len(self._envs), number // len(self._envs) + 1, "reward", value)
        for index, moments in self._vectors.items():
            path, last = self._normalizer.parts[index].leaf.path, self._last[index]
            for number, column, value in moments.outliers(wait):
                step, row = divmod(number, len(self._envs))
                self._report(row, step, f"{path}[{column}]", value)
            if last and (peak := self._normalizer.moments[3, self._normalizer.columns[index]].max()):
                for number, column in np.argwhere(np.abs([values for _, _, values in last]) > FAR * peak):
                    row, step, values = last[number]
                    self._report(row, step, f"{path}[{column}]", values[column])
            last.clear()

    def _add_rewards(self, rewards: NDArray[Any], known_peak: float) -> None:
        """[T, B]."""
        moved = np.array(self._moved) if self._moved else np.ones(rewards.shape, bool)
        if (held := self._rewards.add(rewards[moved][:, None], known_peak)) is not None:
            rewards[moved] = np.where(held[:, 0], 0, rewards[moved])
        returns, running, discounts = np.empty_like(rewards), self._returns, np.where(moved, self._gamma, 1)
        for time, (_, ended) in enumerate(self._outcomes):
            returns[time] = running = discounts[time] * running + rewards[time]
            if ended:
                running[ended] = 0
        self._returns, self._outcomes, self._moved, self._looked_at = running, [], [], 0
        self._own[:, REWARD : REWARD + 1] = self._rewards.moments()
        absorb(self._own[:, RETURN : RETURN + 1], moments_of(returns[moved][:, None]))

    def _sound_images(self, index: int, images: NDArray[Any], known_peak: float) -> NDArray[Any]:
        """[N, pixels], less any picture that is an outlier as a whole. Bytes cannot be."""
        images = images.reshape(len(images), -1)
        if images.dtype == np.uint8:
            return images
        peaks = np.abs(images).max(1)
        outlying = peaks > FAR * (max(known_peak, np.median(peaks)) or np.inf)
        for row in np.flatnonzero(outlying):
            step = self._rewards.samples // len(self._envs)
            self._report(int(row), step, self._normalizer.parts[index].leaf.path, float(peaks[row]))
        return images[~outlying]

    def _report(self, row: int, step: int, what: str, value: float) -> None:
        place = f"At step {step:,} of env {self._envs[row]}" if self._lockstep else f"In worker {self._slot}"
        self._warn(
            f"{place}, {what} was {value:g}, over {FAR} times beyond the rest. "
            "Unless such values recur, they are kept out of the running statistics, and clipped for the learner."
        )
