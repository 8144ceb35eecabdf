"""Stepping a worker's envs, in the same way for every algorithm."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from a3c.config.algorithms import Algorithm
from a3c.config.run import Activity
from a3c.data.noise import ColoredNoise
from a3c.data.statistics import NormalizerUpdater
from a3c.envs.batch import Batch
from a3c.envs.observations import TimeStep
from a3c.networks.distributions import ActionDistribution
from a3c.networks.preprocessor import Preprocessor


class Monitor(Protocol):
    """How a loop reports to the run, and learns whether to stop."""

    def stopping(self) -> bool:
        """Whether the run is over."""

    def schedule(self, floor: float, start: float = 0) -> float:
        """A factor that falls in a line from 1 to `floor` while the run's progress goes from `start` to 1."""

    def enter(self, activity: Activity) -> None:
        """Time counts towards `activity` from now on."""

    def idle(self) -> None:
        """Waits a moment for another process."""

    def beat(self) -> None:
        """Sends a heartbeat, which shows that this process has not hung."""

    def stepped(self, count: int) -> None: ...

    def episode(self, env: int, total_reward: float, length: int, info: dict[str, Any]) -> None: ...

    def updated(self, metrics: dict[str, float]) -> None:
        """One update was pushed."""


class EnvRunner:
    """Draws actions, steps the envs with them, and feeds the normaliser with what comes back.

    A *row* is an env of the batch, or an agent where an env has several.
    """

    def __init__(
        self,
        envs: Batch,
        preprocessor: Preprocessor,
        updater: NormalizerUpdater,
        monitor: Monitor,
        algorithm: Algorithm,
        random: np.random.Generator,
        device: torch.device,
        between_steps: Callable[[], None],
    ) -> None:
        self.envs, self.preprocessor, self.monitor = envs, preprocessor, monitor
        self.random, self.device = random, device
        self._updater, self._rewards = updater, algorithm.rewards
        self._between_steps = between_steps
        self._noise = ColoredNoise(algorithm.noise_color, (envs.count, preprocessor.actions.reals), random)
        self.rows: Any = None  # those that act next; None for all
        self.timestep: TimeStep = envs.timestep  # of those rows
        self.stepped: Any = slice(None)  # the rows that the last step moved
        self.ended: list[int] = []  # the rows whose episodes the last step ended
        self._finished: Sequence[int] = ()  # and the envs
        self.exchange_statistics()

    def gather(self) -> Any:
        """An index of the rows that act next, which may be none. `timestep` is then theirs."""
        if self.envs.lockstep:
            return slice(None)
        self.rows = self.envs.ready()
        self.timestep = self.envs.timestep.take(self.rows)
        return self.rows

    def noise(self) -> NDArray[Any]:
        return self._noise.draw(slice(None) if self.rows is None else self.rows)

    def set_noise_color(self, color: float) -> None:
        if color != self._noise.color:
            self._noise = ColoredNoise(color, (self.envs.count, self.preprocessor.actions.reals), self.random)

    def choose(
        self, distribution: ActionDistribution, outputs: NDArray[np.float32], gumbel: ColoredNoise | None = None
    ) -> NDArray[np.float32]:
        """Draws the ready envs' actions from their `outputs`. Without `gumbel`, discrete ones are independent."""
        mask = self.timestep.mask if self.timestep.masked else None
        noise = self.noise() if distribution.reals else None
        drawn = None if gumbel is None else gumbel.draw(slice(None) if self.rows is None else self.rows)
        return distribution.sample(outputs, mask, self.random, noise, drawn)

    def choose_uniformly(self) -> NDArray[np.float32]:
        """Uniformly random legal actions. Continuous ones are still correlated in time, as the noise is."""
        codec = self.preprocessor.actions
        outputs = np.zeros((len(self.timestep.first), codec.options + 2 * codec.reals), np.float32)
        actions = self.choose(ActionDistribution(codec), outputs)
        torch.from_numpy(actions)[:, codec.choices :].div_(math.sqrt(2)).erf_()
        return actions

    def step(self, actions: NDArray[np.float32]) -> None:
        """Steps the envs. Until `restart`, their time step holds the next observations, even where episodes ended."""
        envs, monitor = self.envs, self.monitor
        self._between_steps()
        if len(actions):
            self._updater.acting_on(self.timestep.observation)
        envs.send(actions, self.rows)
        monitor.enter("env")
        rows = envs.receive()
        count = len(rows)
        while envs.lockstep and count < envs.count:
            count += len(envs.receive())
        monitor.enter("acting")
        envs.check()
        monitor.stepped(count)
        ended = envs.terminated | envs.truncated
        if envs.lockstep:
            self.ended = ended.nonzero()[0].tolist()
        else:
            self.stepped = np.asarray(rows, np.intp)
            self.ended = sorted(self.stepped[ended[self.stepped]].tolist())
        if count:
            self._updater.stepped(self.stepped, envs.rewards[self.stepped], self.ended)
        self._finished = envs.finished(self.ended)
        for env in filter(envs.is_scored, self._finished):
            monitor.episode(env, *envs.episode(env))

    def restart(self) -> None:
        """Begins a new episode where the last step ended one."""
        if self._finished:
            self.monitor.enter("env")
            self.envs.reset(self.ended)
            self.monitor.enter("acting")
            self.envs.check()

    def exchange_statistics(self) -> None:
        """Merges all workers' running statistics. The normaliser changes only here."""
        self._updater.exchange(self.envs.timestep.observation)

    def scaled(self, rewards: NDArray[Any]) -> NDArray[Any]:
        """A rollout's rewards, as the learner sees them."""
        return self.preprocessor.normalizer.scaled_rewards(rewards.ravel(), self._rewards).reshape(rewards.shape)
