"""What A3C and PPO derive from the run itself: the actor's rate, the horizon, and a novelty bonus.

Each keeps what it has found out in `ParameterStore.adaptive`, which all workers share and a checkpoint holds.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from a3c.data.actor import Actor
from a3c.data.rollout import Rollout
from a3c.networks.preprocessor import Features

ADAPTIVE_METRICS = ("gamma", "future_weight", "novelty_weight")
_LEAST_RATE, _RATE_GAIN = 0.02, 0.05


class RateBrake:
    """It lowers the actor's rate while the policy moves further than a target from the one that acted."""

    def __init__(self, shared: NDArray[Any]) -> None:
        self._braking = shared["braking"]

    @property
    def factor(self) -> float:
        return math.exp(-self._braking)

    def observe(self, kl: float, target: float) -> None:
        if math.isfinite(kl):
            change = _RATE_GAIN * min(2, kl / target - 1)
            self._braking[()] = min(max(0, self._braking + change), -math.log(_LEAST_RATE))


class TimeLimit:
    """The longest episode, once a time limit has ended any.

    The value of an episode's last observation is used but never learned. With a horizon far beyond the limit, all
    other values consist mostly of that guess, and can run away with it.
    """

    def __init__(self, shared: NDArray[Any]) -> None:
        self._steps = shared["time_limit"]

    def observe(self, actor: Actor) -> None:
        if (actor.timed_out or self._steps) and actor.longest_episode > self._steps:
            self._steps[()] = actor.longest_episode

    def discount(self, gamma: float) -> float:
        """At most `gamma`, and with a horizon no longer than the limit."""
        return min(gamma, 1 - 1 / float(self._steps)) if self._steps else gamma


_EVIDENCE_STEPS, _LEAST_WEIGHT, _MARGIN = 8000, 0.05, 1.5


class Horizon:
    """Where actions provably tell on their own step's reward and hardly on what follows, that is only noise.

    An advantage is split into the step's reward and the rest. Each is set against how much likelier than usual the
    action was, which measures what a greedier policy would gain there. The rest keeps its whole weight unless its gain,
    at most, is well below the reward's, at least. When the reward has no more to give, the weight comes back.
    """

    def __init__(self, shared: NDArray[Any]) -> None:
        self._gains, self._variances = shared["gains"], shared["gain_variances"]

    @property
    def weight(self) -> float:
        (now, later), (now_variance, later_variance) = self._gains.tolist(), self._variances.tolist()
        least_now, most_later = now - math.sqrt(now_variance), _MARGIN * math.sqrt(later**2 + later_variance)
        return max(_LEAST_WEIGHT, (most_later / least_now) ** 2) if most_later < least_now else 1.0

    def weighted(self, advantages: Tensor, rewards: Tensor, greediness: Tensor) -> Tensor:
        """Each [T, B]. `greediness` is the action's log-probability plus the entropy, so its mean is 0 in any state."""
        whole, now, probe = (
            each.cpu().numpy().astype(np.float64).ravel() for each in (advantages, rewards, greediness)
        )
        now -= now.mean()
        gains = np.stack([now, whole - whole.mean() - now]) * (probe / (math.sqrt(probe @ probe / len(probe)) + 1e-6))
        if np.isfinite(gains).all():
            decay = math.exp(-len(probe) / _EVIDENCE_STEPS)
            self._gains[:] = decay * self._gains + gains.sum(1)
            self._variances[:] = decay**2 * self._variances + (gains * gains).sum(1)
        if (weight := self.weight) == 1:
            return advantages
        weighted = torch.lerp(rewards - rewards.mean(), advantages, weight)
        return weighted * (advantages.norm() / (weighted.norm() + 1e-8))  # running scales would lag behind a fall


_TABLES, _BITS = 3, 16
_ENOUGH_SUCCESSES, _ENOUGH_COSTS = 100, 30_000


class Novelty:
    """A bonus for rare observations, counted by SimHash (Tang et al. 2017), until rewards show the way.

    It fades with each success: a positive reward, or an end of the task that stops a cost. It also fades, slowly, where
    costs differ from step to step. The counts are each worker's own, and start afresh after a restart.
    """

    def __init__(self, shared: NDArray[Any], random: np.random.Generator) -> None:
        self._faded, self._random = shared["faded"], random
        self._rollouts, self._square, self._usual = 0, 0.0, 0.0

    @property
    def weight(self) -> float:
        return max(0.0, 1 - float(self._faded))

    def observe(self, rollout: Rollout) -> None:
        rewards, terminated = rollout.rewards, (rollout.discounts == 0) & ~rollout.truncated
        successes, costs = (rewards > 0) | (terminated & (rewards.amin(0) < 0)), rewards != rewards[0, 0]
        self._faded += int(successes.sum()) / _ENOUGH_SUCCESSES + int(costs.sum()) / _ENOUGH_COSTS

    def bonus(self, features: Features) -> Tensor:
        """[T, B], with a mean of about 0, so that it is no reason to end an episode or to drag one out."""
        inputs = torch.cat([features.vector, *(image.flatten(2) for image in features.images)], -1)
        if not self._rollouts:
            planes = self._random.standard_normal((inputs.shape[-1] + 1, _TABLES * _BITS), np.float32)
            self._planes, self._counts = torch.from_numpy(planes).to(inputs.device), np.zeros((_TABLES, 2**_BITS))
        self._rollouts += 1
        self._square += (float(inputs.square().sum(-1).mean()) - self._square) / self._rollouts
        sides = (inputs @ self._planes[1:] > math.sqrt(self._square) * self._planes[0]).cpu().numpy()
        cells = np.arange(_TABLES), sides.reshape(*sides.shape[:2], _TABLES, _BITS) @ 2 ** np.arange(_BITS)
        np.add.at(self._counts, cells, 1)
        rarity = (self._counts[cells] ** -0.5).mean(-1)
        self._usual += (rarity.mean() - self._usual) * (0.1 if self._rollouts > 1 else 1)
        return torch.from_numpy(rarity / self._usual - 1).float().to(inputs.device)
