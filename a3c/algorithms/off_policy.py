"""What SAC and TD3 have in common: samplers that fill the replay, and learners that draw from it."""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from a3c.experience.actor import Actor
from a3c.experience.monitor import Monitor
from a3c.experience.replay import Batch, Transitions
from a3c.hogwild.ring import SharedRings
from a3c.hogwild.store import Store
from a3c.model.actor_q import ActorQ


class Pace(Protocol):
    def may_step(self) -> bool:
        """Whether the learners have kept up."""

    def warming_up(self) -> bool:
        """Whether the run is so young that actions should be uniformly random."""


class Sampler:
    """A turn is one step of its envs, so that waiting for the learners slows them evenly."""

    def __init__(
        self, config: Any, model: ActorQ, store: Store, actor: Actor, replay: SharedRings, slot: int, pace: Pace
    ) -> None:
        self._config, self._model, self._store, self._actor = config, model, store, actor
        self._replay, self._slot, self._pace = replay, slot, pace
        self._transitions = Transitions(actor.featurizer)
        self._rows = np.zeros(actor.envs.count, self._transitions.row)
        self._no_state = torch.zeros(actor.envs.count, 0)
        self._version = -1

    def turn(self) -> None:
        actor, envs = self._actor, self._actor.envs
        if not self._pace.may_step():
            actor.monitor.idle()
            return
        actor.monitor.enter("acting")
        actions = actor.choose_uniformly() if self._pace.warming_up() else self._choose()
        self._transitions.write(self._rows, "before", envs.situation)
        actor.step(actions)
        self._transitions.write(self._rows, "after", envs.situation)
        self._rows["terminated"] = envs.terminated | envs.life_lost
        self._replay.append(self._slot, self._rows)
        envs.restart()
        actor.exchange_statistics()

    @torch.no_grad()
    def _choose(self) -> Any:
        actor, model = self._actor, self._model
        if self._version != (version := self._store.version):
            self._store.pull(model, "actor")
            self._version = version
        outputs = model.act(actor.featurizer(actor.envs.situation).to(actor.device), self._no_state)[0].cpu().numpy()
        if (spread := getattr(self._config, "exploration_noise", None)) is None:
            return actor.choose(model.distribution, outputs)
        greedy = model.distribution.sample(outputs, None, None)
        return np.clip(greedy + spread * actor.noise.draw(), -1, 1).astype(np.float32)


class OffPolicyLearner:
    METRICS: tuple[str, ...]

    def __init__(self, config: Any, model: ActorQ, store: Store, monitor: Monitor) -> None:
        """`config` is an `OffPolicy` with no unset field."""
        self.config, self.model, self.store, self.monitor = config, model, store, monitor
        self._pulled_at, self._applied, self._factor = 0, True, 1.0
        model.set_training(True)

    def update(self, batch: Batch) -> None:
        self.store.pull(self.model)
        self._pulled_at, self._applied = self.store.version, True
        self._factor = self.monitor.schedule(self.config.learning_rate_floor)
        metrics = self.learn(batch)
        numbers = {name: value.item() for name, value in metrics.items()} if self._applied else {}
        lag = max(0, self.store.version - self._pulled_at - 1)
        rate = self.config.learning_rate * self._factor
        self.monitor.updated({**numbers, "learning_rate": rate, "lag": lag, "skipped": not self._applied})

    def learn(self, batch: Batch) -> dict[str, Tensor]:
        raise NotImplementedError

    def push(self, part: str) -> None:
        config = self.config
        rate = config.critic_learning_rate if part == "critic" else config.learning_rate
        self._applied &= self.store.push(self.model, part, rate * self._factor, config.max_grad_norm)
