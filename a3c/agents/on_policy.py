"""The loop of the on-policy algorithms: pull, collect, advantages, loss, push."""

import functools
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import numpy as np
from torch import Tensor

from a3c.agents.adaptive import Horizon, Novelty, RateBrake, TimeLimit
from a3c.agents.base import Agent, Context, Metrics, report_update
from a3c.agents.losses import vtrace_advantages
from a3c.agents.whitening import Whitener
from a3c.agents.worker import CheckedWorker, ContractError, Worker
from a3c.config.algorithms import OnPolicy
from a3c.data.actor import Actor
from a3c.data.rollout import Collector, Rollout, blank_rollout, rewards_with_time_limits
from a3c.data.segments import SegmentCollector
from a3c.errors import ConfigError
from a3c.networks.actor_critic import ActorCritic
from a3c.networks.custom import CustomActorCritic, Unpacker
from a3c.networks.spec import OnPolicyModel

Config = TypeVar("Config", bound=OnPolicy)


class OnPolicyLoop:
    def __init__(self, agent: "OnPolicyAgent[Any]", context: Context, model: OnPolicyModel, actor: Actor) -> None:
        self.config: OnPolicy = agent.config
        self.agent, self.model, self.store, self.monitor = agent, model, context.shared.store, context.monitor
        custom, sample = agent.custom_worker, functools.partial(actor.choose, model.distribution)
        self.store.pull(model)  # a user's `__init__` may copy the weights
        self._unchecked = worker = (custom or agent.worker)._build(self.config, model, sample, self.monitor.schedule)
        self.worker: Worker | CheckedWorker = CheckedWorker(worker, lambda: actor.timestep) if custom else worker
        self._scores = bool(custom) or agent.pulls_while_learning
        self._unpacker = unpacker = Unpacker(actor.preprocessor, agent.spec.interface.observation) if custom else None
        self.collector: Collector | SegmentCollector
        if actor.envs.lockstep:
            self.collector = Collector(actor, model, self.config.rollout_length, not self._scores, unpacker)
        else:
            self.collector = SegmentCollector(actor, model, self.config.rollout_length, unpacker)
        self._whitener = Whitener(model, context.workers) if self.config.whiten_gradients else None
        self._random, self._acted_at = context.random, 0
        self._mean_square, self._rollouts = 0.0, 0
        found = self.store.adaptive
        self._brake, self._horizon, self._novelty = RateBrake(found), Horizon(found), Novelty(found, context.random)
        self._actor, self._time_limit = actor, TimeLimit(found)

    def turn(self) -> None:
        """Collects one rollout and learns from it."""
        self.monitor.enter("acting")
        self.store.pull(self.model)
        self._acted_at = self.store.version
        if self.config.adapt_horizon:
            self._time_limit.observe(self._actor)
            self._actor.gamma = self._time_limit.discount(self.config.gamma)
        if rollout := self.collector.collect(self.worker.choose):
            self.monitor.enter("learning")
            self.learn(rollout)

    def learn(self, rollout: Rollout) -> None:
        rollout = self.with_advantages(self.worker.prepare(self._scored(rollout)))
        self.model.set_training(True)
        for minibatch in self.agent.minibatches(rollout, self._random):
            if self.agent.pulls_while_learning:
                self.store.pull(self.model)
            self.push(*self.worker.loss(minibatch))
        self.model.set_training(False)

    def with_advantages(self, rollout: Rollout, weights: Tensor | None = None, replayed: bool = False) -> Rollout:
        """With importance `weights`, they are V-trace's. What adapts to the run sees no step twice."""
        config, values = self.config, rollout.values
        rewards, bootstrap = rewards_with_time_limits(rollout, self._actor.gamma), rollout.bootstrap_values[-1]
        if exploring := not replayed and config.novelty_coefficient and self._novelty.weight:
            self._novelty.observe(rollout)
            bonus = config.novelty_coefficient * self._novelty.weight * self._novelty.bonus(rollout._features)
            rewards = rewards + bonus.to(rewards.device)
        advantages = vtrace_advantages(rewards, rollout.discounts, values, bootstrap, config.gae_lambda, weights)
        returns = advantages + values
        # While exploring, a cost of acting would pass for all that actions tell on.
        if config.adapt_horizon and not (exploring or replayed):
            scores, entropies = self.model.distribution.score(rollout.outputs, rollout.actions, rollout.masks)
            advantages = self._horizon.weighted(advantages, rollout.rewards, scores + entropies)
        if config.normalize_advantages and math.isfinite(square := float(advantages.square().mean())):
            # A running size, not this batch's: in a small batch without a reward, that would blow noise up.
            self._rollouts += 1
            before = self._mean_square
            self._mean_square += (square - before) / min(self._rollouts, 100)
            advantages /= math.sqrt(self._mean_square) + 1e-4
            if before > 1e-8:  # one wild batch is scaled down, but does not silence those after it
                self._mean_square = min(self._mean_square, 100 * before)
        return replace(rollout, advantages=advantages, returns=returns)

    def push(self, loss: Tensor, metrics: Metrics, replayed: bool = False) -> None:
        """What is not finite is dropped, and counted as skipped."""
        config, lag = self.config, self.store.version - self._acted_at
        factor = self.monitor.schedule(config.learning_rate_floor)
        if not replayed and config.target_kl * factor and (kl := self._unchecked._kl) is not None:
            self._brake.observe(kl.item(), config.target_kl * factor)
        rates = {
            "actor": config.learning_rate * factor * (self._brake.factor if config.target_kl else 1),
            "critic": config.critic_learning_rate * factor,
        }
        if applied := math.isfinite(loss.item()):
            loss.backward()
            if self._whitener:
                self._whitener.apply()
            for part in self.model.parts:
                applied &= self.store.push(self.model, part, rates[part], config.max_grad_norm)
        metrics = dict(metrics)
        if config.adapt_horizon:
            metrics |= {"gamma": self._actor.gamma, "future_weight": self._horizon.weight}
        if config.novelty_coefficient:
            metrics["novelty_weight"] = self._novelty.weight
        report_update(self.monitor, metrics, applied, rates["actor"], lag)

    def _scored(self, rollout: Rollout) -> Rollout:
        """A built-in loss needs the log-probabilities that acted only if the weights have moved since."""
        if not self._scores:
            return rollout
        scores = self.model.distribution.score(rollout.outputs, rollout.actions, rollout.masks)[0]
        return replace(rollout, log_probabilities=scores)


class OnPolicyAgent(Agent[Config]):
    worker: ClassVar[type[Worker]]

    @property
    def pulls_while_learning(self) -> bool:
        return True

    def minibatches(self, rollout: Rollout, random: np.random.Generator) -> Iterable[Rollout]:
        """One for each push."""
        return [rollout]

    @property
    def rollout_length(self) -> int:
        return self.config.rollout_length

    def model(self) -> OnPolicyModel:
        spec = self.spec
        if spec.network.module is not None:
            return CustomActorCritic(spec.network.module, spec.preprocessor(), spec.interface.observation).eval()
        return ActorCritic(spec.encoder, spec.preprocessor()).eval()

    def worker_loop(self, context: Context, model: OnPolicyModel, actor: Actor) -> OnPolicyLoop:
        return OnPolicyLoop(self, context, model, actor)

    def check(self) -> None:
        if (network := self.spec.network).core == "traces" and (self.spec.convolutions or network.encoder):
            raise ConfigError("core='traces' takes no images and no encoder of your own. Use core='lstm' or None.")
        if (custom := self.custom_worker) is None:
            return
        if not issubclass(custom, self.worker):
            raise ConfigError(
                f"the algorithm is {self.config.name}, but the worker {custom.__name__} is no subclass of "
                f"a3c.{self.worker.__name__}. Derive it from that, or name the algorithm that it belongs to."
            )
        model, preprocessor = self.model(), self.spec.preprocessor()
        rollout = blank_rollout(preprocessor, Unpacker(preprocessor, self.spec.interface.observation), model)
        try:
            worker = custom._build(self.config, model, None, lambda floor: 1.0)
            CheckedWorker(worker, lambda: preprocessor.timestep(1)).loss(rollout)
        except ContractError:
            raise
        except Exception:  # it may need real data, or what `prepare` leaves; a real fault will show again
            return
