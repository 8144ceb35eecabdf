"""A run's fixed plan, and its state in shared memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from a3c.errors import ConfigError
from a3c.experience.recipe import Recipe
from a3c.experience.replay import Transitions
from a3c.hogwild.board import Board
from a3c.hogwild.moments import SharedMoments
from a3c.hogwild.ring import SharedRings
from a3c.hogwild.store import Store
from a3c.model.blueprint import Blueprint, Model
from a3c.model.normalizer import Normalizer
from a3c.records.checkpoints import Checkpoint
from a3c.settings.run import Run


@dataclass(frozen=True)
class Plan:
    """What every child is told. Slots are numbered workers first, then learners, the evaluator last."""

    run: Run  # with no unset field, and no callbacks: those stay with the caller
    blueprint: Blueprint
    recipe: Recipe
    eval_recipe: Recipe
    first_step: int  # where this run, or this resume of it, began
    replay_rows: int = 0  # that a resume brought back

    @property
    def workers(self) -> int:
        assert self.run.workers
        return self.run.workers

    @property
    def envs_per_worker(self) -> int:
        assert self.run.envs_per_worker
        return self.run.envs_per_worker

    @property
    def evaluator(self) -> int:
        return self.workers + self.learners

    @property
    def learners(self) -> int:
        return getattr(self.blueprint.algorithm, "learners", 0)

    def name(self, slot: int) -> str:
        if self.workers <= slot < self.evaluator:
            return f"learner {slot - self.workers}"
        return "the evaluator" if slot == self.evaluator else f"worker {slot}"

    def seeds(self, slot: int, life: int) -> np.random.SeedSequence:
        """Distinct for each restart and resume, which would otherwise replay the same episodes."""
        return np.random.SeedSequence(self.run.seed, spawn_key=(slot, life, self.first_step))


@dataclass(frozen=True)
class Shared:
    store: Store
    moments: SharedMoments
    board: Board
    replay: SharedRings | None

    @classmethod
    def allocate(cls, plan: Plan, model: Model, normalizer: Normalizer, counts: dict[str, int]) -> "Shared":
        """`model`'s trainable parameters become the shared weights."""
        algorithm: Any = plan.blueprint.algorithm
        store = Store(model, model.parts, (algorithm.adam_beta1, algorithm.adam_beta2), algorithm.adam_eps)
        replay = None
        if plan.learners:
            replay = SharedRings(plan.workers, algorithm.replay_size, Transitions(plan.blueprint.featurizer()).row)
        return cls(store, SharedMoments(plan.workers, normalizer.moments), Board(plan.evaluator + 1, **counts), replay)

    def snapshot(self, model: Model, normalizer: Normalizer) -> None:
        """Copies the present state into a private model and normaliser."""
        self.store.pull(model)
        normalizer.set(self.moments.merged())


def checkpoint_of(plan: Plan, model: Model, normalizer: Normalizer, steps: int) -> Checkpoint:
    """All that a policy needs."""
    return {
        "env": plan.recipe.to_data(),
        "model": plan.blueprint.to_data(),
        "weights": {name: tensor.detach().cpu().clone() for name, tensor in model.state_dict().items()},
        "normalizer": normalizer.state_dict(),
        "steps": steps,
    }


def restore(checkpoint: Checkpoint, model: Model, normalizer: Normalizer, remedy: str) -> None:
    try:
        model.load_state_dict(checkpoint["weights"])
        normalizer.load_state_dict(checkpoint["normalizer"])
    except (RuntimeError, KeyError, ValueError) as error:
        detail = str(error).splitlines()[-1].strip()[:300]
        raise ConfigError(f"the checkpoint does not fit this network: {detail} {remedy}") from None
