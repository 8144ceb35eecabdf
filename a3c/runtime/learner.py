"""A learner: it has no env, and updates the shared networks from the replay."""

import time
from typing import Any

import numpy as np
import torch

from a3c.algorithms.catalogue import LEARNERS
from a3c.experience.replay import Transitions
from a3c.model.actor_q import ActorQ
from a3c.runtime import process_state
from a3c.runtime.messages import Ready
from a3c.runtime.pacing import Pacer
from a3c.runtime.reporter import Reporter
from a3c.runtime.roles import Outbox
from a3c.runtime.shared import Plan, Shared

_UPDATES_A_NORMALIZER = 20


class Learner:
    def __init__(self, plan: Plan, slot: int, life: int, shared: Shared, outbox: Outbox) -> None:
        self._config: Any = plan.blueprint.algorithm
        self._shared, self._device = shared, torch.device(plan.run.device)
        for_process, for_batches = plan.seeds(slot, life).spawn(2)
        process_state.prepare(for_process, self._device)
        self._random = np.random.default_rng(for_batches)
        self._reporter, self._pacer = Reporter(plan.run, slot, shared.board, outbox), Pacer(plan, shared.board, slot)
        self._featurizer, model = plan.blueprint.featurizer(), plan.blueprint.model().to(self._device)
        assert isinstance(model, ActorQ)
        self._transitions = Transitions(self._featurizer)
        self._algorithm = LEARNERS[self._config.name](self._config, model, shared.store, self._reporter)
        self._updates = 0
        self._reporter.start_clock()
        outbox.send(Ready(time.monotonic()))

    def turn(self) -> bool:
        config, reporter, replay = self._config, self._reporter, self._shared.replay
        if reporter.stopping():
            return False
        assert replay is not None
        if self._pacer.may_update() and len(replay):
            reporter.enter("learning")
            if self._updates % _UPDATES_A_NORMALIZER == 0:
                self._featurizer.normalizer.set(self._shared.moments.merged())
            rows = replay.sample(config.batch_size, self._random)
            self._algorithm.update(self._transitions.batch(rows, config.gamma, config.rewards, self._device))
            self._updates += 1
        else:
            reporter.idle()
        reporter.enter(None)
        return True

    def close(self) -> None:
        self._reporter.flush()
