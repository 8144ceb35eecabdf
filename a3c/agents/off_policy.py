"""The loops of the off-policy algorithms: samplers that fill the replay, and learners that draw from it."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from a3c.agents.base import Agent, Context, Metrics, ReplaySpec, report_update
from a3c.agents.warmup import Warmup
from a3c.config.algorithms import OffPolicy
from a3c.data.replay import Minibatch, StepJoiner, Transitions, stacked
from a3c.data.runner import EnvRunner
from a3c.hogwild.state import FORGIVEN, STEPS, UPDATES
from a3c.networks.actor_q import OffPolicyModel
from a3c.networks.distributions import ActionDistribution
from a3c.networks.numpy_policy import TorchPolicy
from a3c.networks.spec import ModelSpec

_UPDATES_A_NORMALIZER = 20
_SEARCH_COLOR = 1.0  # pink noise, while no reward has been found: white noise would average out


class Sampler:
    """Steps envs and writes the transitions to the replay. A turn is a single step, so waiting slows envs evenly."""

    def __init__(self, agent: OffPolicyAgent[Any], context: Context, model: OffPolicyModel, runner: EnvRunner) -> None:
        assert context.shared.replay is not None
        self._agent, self._model, self._runner, self._slot = agent, model, runner, context.slot
        self._store, self._replay = context.shared.store, context.shared.replay
        self._limiter = RateLimiter(agent.config, context)
        self._transitions = Transitions(runner.preprocessor, agent.config.n_step)
        self._joiner = StepJoiner(self._transitions)
        self._rows = np.zeros(runner.envs.count, self._transitions.row)
        self._acting, self._no_state = TorchPolicy(model), np.zeros((runner.envs.count, 0), np.float32)
        self._version, self._warmup = -1, Warmup(context)

    def turn(self) -> None:
        runner = self._runner
        if not self._limiter.may_step():
            runner.monitor.idle()
            return
        runner.monitor.enter("acting")
        rows = runner.gather()
        self._transitions.write(self._rows, "before", runner.timestep, rows)
        runner.step(self._actions() if len(runner.timestep.first) else runner.timestep.previous_action)
        self._store_steps(runner.stepped)
        runner.restart()
        runner.exchange_statistics()

    def _store_steps(self, stepped: Any) -> None:
        envs, steps = self._runner.envs, self._rows[stepped]
        after = envs.timestep if envs.lockstep else envs.timestep.take(stepped)
        self._transitions.write(steps, "after", after)
        steps["action"], steps["rewards"][:, 0], steps["steps"] = after.previous_action, after.previous_reward, 1
        steps["terminated"] = terminated = (envs.terminated | envs.life_lost)[stepped]
        ended = terminated | envs.truncated[stepped]
        if len(rows := self._joiner.add(steps, np.arange(envs.count)[stepped].tolist(), ended.tolist())):
            self._replay.append(self._slot, rows)

    def _actions(self) -> NDArray[np.float32]:
        runner, config = self._runner, self._agent.config
        if self._limiter.warming_up():
            return runner.choose_uniformly()
        searching = config.adapt_warmup and self._warmup.searching
        runner.set_noise_color(max(config.noise_color, _SEARCH_COLOR) if searching else config.noise_color)
        return runner.choose_uniformly() if config.adapt_warmup and self._warmup.lasts else self._choose()

    def _choose(self) -> NDArray[np.float32]:
        runner, model = self._runner, self._model
        if self._version != (version := self._store.version):
            for part in self._agent.acting_parts:
                self._store.pull(model, part)
            self._version = version
        outputs = self._acting.act(runner.preprocessor(runner.timestep), self._no_state)[0]
        return self._agent.explore(runner, model.distribution, outputs)


class Learner[Config: OffPolicy]:
    """Updates the shared weights from the replay. A turn is one update, if `RateLimiter` allows one."""

    batches_at_once: ClassVar[int] = 1  # that it draws from the replay

    def __init__(self, agent: OffPolicyAgent[Config], context: Context, model: OffPolicyModel) -> None:
        assert context.shared.replay is not None
        self.config, self.model, self.store = agent.config, model, context.shared.store
        self._context, self._replay, self._limiter = context, context.shared.replay, RateLimiter(agent.config, context)
        self._preprocessor = agent.spec.preprocessor()
        self._transitions = Transitions(self._preprocessor, self.config.n_step)
        self._demonstrations = context.demonstrations
        self._shown = 0  # how many of each batch's first transitions are from the demonstrations
        self._agent, self._warmup, self.updates = agent, Warmup(context), 0
        self._batches: list[Minibatch] = []
        self._normalize_at = 0
        model.set_training(True)

    def turn(self) -> None:
        monitor = self._context.monitor
        if not (self._limiter.may_update() and (self._demonstrations or len(self._replay))):
            monitor.idle()
            return
        monitor.enter("learning")
        self._batches = self._batches or self._sample()
        self.update(self._batches.pop())

    def _sample(self) -> list[Minibatch]:
        config, context = self.config, self._context
        if self.updates >= self._normalize_at:
            self._preprocessor.normalizer.set(context.shared.moments.merged())
            self._normalize_at = self.updates + _UPDATES_A_NORMALIZER
        rows = self._transitions_for(self.batches_at_once, config.batch_size)
        if config.adapt_warmup and self._warmup.searching:
            after = self._transitions.read(rows, "after")
            self._warmup.observe(after.previous_action, after.previous_reward, rows["terminated"], self.batches_at_once)
        return self._transitions.minibatches(rows, config.batch_size, config.gamma, config.rewards, context.device)

    def _transitions_for(self, batches: int, size: int) -> NDArray[Any]:
        """With demonstrations, a share of each batch is from those; all of it while the replay holds too few."""
        config, random, demonstrations = self.config, self._context.random, self._demonstrations
        if demonstrations is None or (teacher := self._context.teacher) is None:
            return self._replay.sample(batches * size, random, config.replay_recency)
        share = config.demonstration_share * teacher.standing(self._context.shared)
        self._shown = max(math.ceil(share * size), size - len(self._replay))
        shown = demonstrations.transitions(demonstrations.draw_steps(batches * self._shown, random), self._transitions)
        if self._shown == size:
            return shown
        own = self._replay.sample(batches * (size - self._shown), random, config.replay_recency)
        return stacked(
            [each for pair in zip(np.split(shown, batches), np.split(own, batches), strict=True) for each in pair]
        )

    def update(self, batch: Minibatch) -> None:
        config, model, store, monitor = self.config, self.model, self.store, self._context.monitor
        store.pull(model)
        pulled_at, self.updates = store.version, self.updates + 1
        of_actor = self._agent.is_policy_due(self.updates)
        metrics = dict(self.gradients(batch, of_actor))
        if (teacher := self._context.teacher) and of_actor:
            weight = config.imitation_coefficient * teacher.imitation_weight(self._context.shared)
            metrics["imitation_weight"] = weight
            if weight:
                (weight * self.imitation_loss(batch.at(slice(self._shown)))).backward()

        rates, parts = self._context.learning_rates(config), model.trained_parts if of_actor else ("critic",)
        norms = [store.push(model, part, rates.get(part, rates["actor"]), config.max_grad_norm) for part in parts]
        for part in self._agent.followed_parts(of_actor, store.version):
            store.blend(f"target_{part}", part, config.tau)
        if config.adapt_warmup:
            metrics["warming_up"] = self._warmup.lasts
        lag = max(0, store.version - pulled_at - 1)
        report_update(monitor, metrics, norms, rates["actor"], lag)

    def gradients(self, batch: Minibatch, of_actor: bool) -> Metrics:
        """Leaves the critics' gradients in the model and, if `of_actor`, those of all other trained parts."""
        raise NotImplementedError

    def imitation_loss(self, batch: Minibatch) -> Tensor:
        """A scalar: how far the policy is from the teacher's actions in `batch`."""
        raise NotImplementedError


class RateLimiter:
    """Keeps the ratio of updates to env steps at `updates_per_step`. It reads only counters, and takes no lock.

    The *debt* is `updates_per_step` times the steps so far, minus the updates made. Learners work while it is
    positive, and samplers wait while it is too large. Updates on demonstrations alone come first, and pay no debt.
    """

    def __init__(self, config: OffPolicy, context: Context) -> None:
        self._config, self._counters = config, context.shared.counters
        self._row = self._counters.row(context.slot)
        # After a resume without its replay, the warm-up's worth of rows is collected again.
        self._start = context.first_step + max(0, config.warmup_steps - context.replay_rows)
        self._pretraining = config.pretraining_updates if context.teacher else 0
        self._updates_before = max(self._pretraining, int(self._counters.row(-1)[UPDATES]))
        # Room for every env to complete a transition, and for the learners not to run dry while a sampler wakes.
        self._most_debt = config.updates_per_step * context.envs * config.n_step + context.slack * config.learners

    def warming_up(self) -> bool:
        return self._counters.total(STEPS) < self._config.warmup_steps

    def may_step(self) -> bool:
        return not self._pretrains() and (self._config.free_running or self._debt() < self._most_debt)

    def may_update(self) -> bool:
        if self._pretrains():
            return True
        debt = self._debt()
        if self._config.free_running and (excess := int(debt - 2 * self._most_debt) // self._config.learners) > 0:
            self._row[FORGIVEN] += excess  # updates that could not keep up are skipped, not made in a burst later
        return debt >= 1

    def _pretrains(self) -> bool:
        return bool(self._pretraining) and self._counters.total(UPDATES) < self._pretraining

    def _debt(self) -> float:
        counters = self._counters
        made = counters.total(UPDATES) - self._updates_before + counters.total(FORGIVEN)
        return self._config.updates_per_step * (counters.total(STEPS) - self._start) - made


class OffPolicyAgent[Config: OffPolicy](Agent[Config]):
    """A subclass gives the model, the learner, and the way to explore."""

    acting_parts: ClassVar[tuple[str, ...]]

    def __init__(self, spec: ModelSpec, worker: Any = None) -> None:
        super().__init__(spec, worker)
        config = self.config
        self.learners, self.batch_size = config.learners, config.batch_size
        self.replay = ReplaySpec(
            config.replay_size, Transitions(spec.preprocessor(), config.n_step).row, config.save_replay
        )

    def explore(
        self, runner: EnvRunner, distribution: ActionDistribution, outputs: NDArray[Any]
    ) -> NDArray[np.float32]:
        return runner.choose(distribution, outputs)

    def is_policy_due(self, updates: int) -> bool:
        """Whether a learner's update of this number trains all parts, and not only the critic."""
        return True

    def followed_parts(self, of_actor: bool, updates: int) -> tuple[str, ...]:
        """The parts whose target networks move after an update. `updates` are those of the whole run."""
        return ("critic",)

    def worker_loop(self, context: Context, model: OffPolicyModel, runner: EnvRunner) -> Sampler:
        return Sampler(self, context, model, runner)
