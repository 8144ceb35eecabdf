"""What every child of a run is told."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from a3c.agents.base import Agent, agent_of
from a3c.config.run import Run
from a3c.data.teacher import Teacher
from a3c.envs.compatibility import Kind
from a3c.envs.opponents import LOST, WON
from a3c.envs.source import EnvSource
from a3c.networks.spec import ModelSpec
from a3c.runtime.launcher import Traits


@dataclass(frozen=True)
class Plan:
    """Slots are numbered workers first, then learners, the evaluator last."""

    run: Run  # with no unset field; callbacks and loggers stay with the caller
    spec: ModelSpec
    source: EnvSource
    eval_source: EnvSource
    traits: Traits
    cores: int  # that workers may use, here or on a cluster
    kind: Kind = "single"
    agents: int = 1  # the most that play in one env
    first_step: int = 0  # where this run, or this resume of it, began
    replay_rows: int = 0  # that a resume brought back
    teacher: Teacher | None = None  # if the run has demonstrations

    @functools.cached_property
    def agent(self) -> Agent[Any]:
        return agent_of(self.spec, self.run.worker)

    @property
    def workers(self) -> int:
        return self.run.workers

    @property
    def learners(self) -> int:
        return self.agent.learners

    @property
    def evaluator(self) -> int:
        return self.workers + self.learners

    @property
    def envs(self) -> int:
        return self.workers * self.run.envs_per_worker

    @property
    def rows(self) -> int:
        """Of a worker's batch."""
        return self.run.envs_per_worker * self.agents

    @property
    def self_play(self) -> bool:
        return self.kind == "turns" and self.agents > 1 and self.run.opponent is None

    @property
    def opposed(self) -> bool:
        """Whether an episode's return is one seat's, against a fixed opponent."""
        return self.self_play or self.run.opponent is not None

    @property
    def evaluates_training_env(self) -> bool:
        return self.eval_source is self.source

    @property
    def returns_measure_skill(self) -> bool:
        """The mean over several agents does not, since they may be rivals."""
        return self.agents == 1 or self.opposed

    @property
    def info_keys(self) -> tuple[str, ...]:
        """The last columns of episodes.csv."""
        return ((WON, LOST) if self.opposed else ()) + self.run.info_keys

    def device(self, slot: int) -> str:
        """Of a worker or a learner, as its own process calls it."""
        return "cuda:0" if self.traits.own_gpu and slot < self.workers and self.run.device != "cpu" else self.run.device

    def name(self, slot: int) -> str:
        if self.workers <= slot < self.evaluator:
            return f"learner {slot - self.workers}"
        return "the evaluator" if slot == self.evaluator else f"worker {slot}"

    def seeds(self, slot: int, life: int) -> np.random.SeedSequence:
        """Distinct for each restart and resume, which would otherwise replay the same episodes."""
        return np.random.SeedSequence(self.run.seed, spawn_key=(slot, life, self.first_step))
