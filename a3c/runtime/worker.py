"""A worker: its envs, its private model, and the algorithm that joins them."""

import time
from typing import Any

import numpy as np
import torch

from a3c.algorithms.catalogue import WORKERS
from a3c.algorithms.off_policy import Sampler
from a3c.experience.actor import Actor
from a3c.experience.atari_batch import AtariBatch
from a3c.experience.batch import EnvBatch
from a3c.model.actor_critic import ActorCritic
from a3c.model.normalizer import Tally
from a3c.runtime import process_state
from a3c.runtime.messages import Ready
from a3c.runtime.pacing import Pacer
from a3c.runtime.reporter import Reporter
from a3c.runtime.roles import Outbox
from a3c.runtime.shared import Plan, Shared


class Worker:
    def __init__(self, plan: Plan, slot: int, life: int, shared: Shared, outbox: Outbox) -> None:
        run, algorithm, device = plan.run, plan.blueprint.algorithm, torch.device(plan.run.device)
        for_process, for_actions, for_envs = plan.seeds(slot, life).spawn(3)
        process_state.prepare(for_process, device)
        self._reporter = reporter = Reporter(run, slot, shared.board, outbox)
        featurizer, model = plan.blueprint.featurizer(), plan.blueprint.model().to(device)
        indices = range(slot * plan.envs_per_worker, (slot + 1) * plan.envs_per_worker)
        # 31 bits, because simulators often pass their seed on as a C int.
        seeds = dict(zip(indices, (for_envs.generate_state(len(indices)) >> 1).tolist(), strict=True))
        plain_atari = plan.recipe.atari and run.network.image_layout == "auto" and not run.env_threads
        batch = AtariBatch if plain_atari else EnvBatch
        self._envs = batch(plan.recipe, featurizer, reporter, seeds, run.info_keys, run.env_threads)
        try:
            tally = Tally(featurizer.normalizer, shared.moments, slot)
            actor = Actor(
                self._envs, featurizer, tally, reporter, algorithm, np.random.default_rng(for_actions), device
            )
            self._algorithm: Any
            if isinstance(model, ActorCritic):
                self._algorithm = WORKERS[algorithm.name](algorithm, model, shared.store, actor)
            else:
                assert shared.replay is not None
                pacer = Pacer(plan, shared.board, slot)
                self._algorithm = Sampler(algorithm, model, shared.store, actor, shared.replay, slot, pacer)
        except BaseException:
            self._envs.close()
            raise
        reporter.start_clock()
        outbox.send(Ready(time.monotonic()))

    def turn(self) -> bool:
        if self._reporter.stopping():
            return False
        self._algorithm.turn()
        self._reporter.enter(None)
        return True

    def close(self) -> None:
        self._reporter.flush()
        self._envs.close()
