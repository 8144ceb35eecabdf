"""The loops of the off-policy algorithms: samplers that fill the replay, and learners that draw from it."""

from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from a3c.agents.base import Agent, Context, Metrics, ReplaySpec, report_update
from a3c.agents.warmup import Warmup
from a3c.config.algorithms import OffPolicy
from a3c.data.replay import Minibatch, Transitions
from a3c.data.runner import EnvRunner
from a3c.envs.actions import ActionCodec
from a3c.errors import ConfigError
from a3c.hogwild.state import FORGIVEN, STEPS, UPDATES
from a3c.networks import numpy_actor_q
from a3c.networks.actor_q import ActorQ
from a3c.networks.distributions import ActionDistribution
from a3c.networks.numpy_policy import TorchPolicy
from a3c.networks.spec import ModelSpec

Config = TypeVar("Config", bound=OffPolicy)
_UPDATES_A_NORMALIZER = 20
_SEARCH_COLOR = 1.0  # pink noise, while no reward has been found: white noise would average out


class Sampler:
    """Steps envs and writes the transitions to the replay. A turn is a single step, so waiting slows envs evenly."""

    def __init__(self, agent: "OffPolicyAgent[Any]", context: Context, model: ActorQ, runner: EnvRunner) -> None:
        assert context.shared.replay is not None
        self._agent, self._model, self._runner, self._slot = agent, model, runner, context.slot
        self._store, self._replay = context.shared.store, context.shared.replay
        self._limiter, self._transitions = RateLimiter(agent.config, context), Transitions(runner.preprocessor)
        self._rows = np.zeros(runner.envs.count, self._transitions.row)
        self._acting, self._no_state = TorchPolicy(model), np.zeros((runner.envs.count, 0), np.float32)
        self._version, self._warmup = -1, Warmup(context.shared)

    def turn(self) -> None:
        runner, envs = self._runner, self._runner.envs
        if not self._limiter.may_step():
            runner.monitor.idle()
            return
        runner.monitor.enter("acting")
        rows = runner.gather()
        self._transitions.write(self._rows, "before", runner.timestep, rows)
        runner.step(self._actions() if len(runner.timestep.first) else runner.timestep.previous_action)
        done, after = self._rows[runner.stepped], envs.timestep if envs.lockstep else envs.timestep.take(runner.stepped)
        if len(done):
            self._transitions.write(done, "after", after)
            done["terminated"] = (envs.terminated | envs.life_lost)[runner.stepped]
            self._replay.append(self._slot, done)
        runner.restart()
        runner.exchange_statistics()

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
            self._store.pull(model, "actor")
            self._version = version
        outputs = self._acting.act(runner.preprocessor(runner.timestep), self._no_state)[0]
        return self._agent.explore(runner, model.distribution, outputs)


class Learner(Generic[Config]):
    """Updates the shared weights from the replay. A turn is one update, if `RateLimiter` allows one."""

    batches_at_once: ClassVar[int] = 1  # that it draws from the replay

    def __init__(self, agent: "OffPolicyAgent[Config]", context: Context, model: ActorQ) -> None:
        assert context.shared.replay is not None
        self.config, self.model, self.store = agent.config, model, context.shared.store
        self._context, self._replay, self._limiter = context, context.shared.replay, RateLimiter(agent.config, context)
        self._preprocessor = agent.spec.preprocessor()
        self._transitions = Transitions(self._preprocessor)
        self._agent, self._warmup, self.updates = agent, Warmup(context.shared), 0
        self._batches: list[Minibatch] = []
        self._normalize_at = 0
        model.set_training(True)

    def turn(self) -> None:
        monitor = self._context.monitor
        if not (self._limiter.may_update() and len(self._replay)):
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
        rows = self._replay.sample(self.batches_at_once * config.batch_size, context.random, config.replay_recency)
        if config.adapt_warmup and self._warmup.searching:
            after = self._transitions.read(rows, "after")
            self._warmup.observe(after.previous_action, after.previous_reward, rows["terminated"], self.batches_at_once)
        return self._transitions.minibatches(rows, config.batch_size, config.gamma, config.rewards, context.device)

    def update(self, batch: Minibatch) -> None:
        config, model, store, monitor = self.config, self.model, self.store, self._context.monitor
        store.pull(model)
        pulled_at, self.updates = store.version, self.updates + 1
        of_actor = self.updates % config.policy_delay == 0
        metrics = dict(self.gradients(batch, of_actor))

        rates, parts = self._context.learning_rates(config), model.trained_parts if of_actor else ("critic",)
        norms = [store.push(model, part, rates.get(part, rates["actor"]), config.max_grad_norm) for part in parts]
        for part in self._agent.followed_parts(of_actor):
            store.blend(f"target_{part}", part, config.tau)
        if config.adapt_warmup:
            metrics["warming_up"] = self._warmup.lasts
        lag = max(0, store.version - pulled_at - 1)
        report_update(monitor, metrics, norms, rates["actor"], lag)

    def gradients(self, batch: Minibatch, of_actor: bool) -> Metrics:
        """Leaves the critics' gradients in the model and, if `of_actor`, those of all other trained parts."""
        raise NotImplementedError


class RateLimiter:
    """Keeps the ratio of updates to env steps at `updates_per_step`. It reads only counters, and takes no lock.

    The *debt* is `updates_per_step` times the steps so far, minus the updates made. Learners work while it is
    positive, and samplers wait while it is too large.
    """

    def __init__(self, config: OffPolicy, context: Context) -> None:
        self._config, self._counters = config, context.shared.counters
        self._row = self._counters.row(context.slot)
        # After a resume without its replay, the warm-up's worth of rows is collected again.
        self._start = context.first_step + max(0, config.warmup_steps - context.replay_rows)
        self._updates_before = int(self._counters.row(-1)[UPDATES])
        # Room for every env to take one step, and for the learners not to run dry while a sampler wakes.
        self._most_debt = config.updates_per_step * context.envs + context.slack * config.learners

    def warming_up(self) -> bool:
        return self._counters.total(STEPS) < self._config.warmup_steps

    def may_step(self) -> bool:
        return self._config.free_running or self._debt() < self._most_debt

    def may_update(self) -> bool:
        debt = self._debt()
        if self._config.free_running and (excess := int(debt - 2 * self._most_debt) // self._config.learners) > 0:
            self._row[FORGIVEN] += excess  # updates that could not keep up are skipped, not made in a burst later
        return debt >= 1

    def _debt(self) -> float:
        counters = self._counters
        made = counters.total(UPDATES) - self._updates_before + counters.total(FORGIVEN)
        return self._config.updates_per_step * (counters.total(STEPS) - self._start) - made


class OffPolicyAgent(Agent[Config]):
    learner: ClassVar[type[Learner[Any]]]
    numpy_learner: ClassVar[type[Learner[Any]]]  # the same gradients, faster, for the networks that allow it
    acting_parts = ("actor",)

    def __init__(self, spec: ModelSpec, worker: Any = None) -> None:
        super().__init__(spec, worker)
        self.learners, self.batch_size = self.config.learners, self.config.batch_size
        self.replay = ReplaySpec(self.config.replay_size, Transitions(spec.preprocessor()).row, self.config.save_replay)

    @property
    def temperature(self) -> float | None:
        """The initial weight of the entropy; None for a deterministic actor."""
        return None

    def explore(
        self, runner: EnvRunner, distribution: ActionDistribution, outputs: NDArray[Any]
    ) -> NDArray[np.float32]:
        return runner.choose(distribution, outputs)

    def followed_parts(self, of_actor: bool) -> tuple[str, ...]:
        """The parts whose target networks move after an update. `of_actor` tells whether the actor was updated."""
        return ("critic",)

    def check(self) -> None:
        super().check()
        if unbounded := ActionCodec(self.spec.interface.action).unbounded:
            raise ConfigError(
                f"{self.config.name} needs both bounds on every Box action, and {unbounded[0]} lacks one. "
                "Declare them, or use ppo or a3c, which need none."
            )

    def model(self) -> ActorQ:
        spec, preprocessor = self.spec, self.spec.preprocessor()
        width = None if preprocessor.image_shapes or spec.network.encoder else preprocessor.width
        return ActorQ(spec.encoder, width, preprocessor.actions, spec.network, self.temperature).eval()

    def worker_loop(self, context: Context, model: ActorQ, runner: EnvRunner) -> Sampler:
        return Sampler(self, context, model, runner)

    def learner_loop(self, context: Context, model: ActorQ) -> Learner[Config]:
        return (self.numpy_learner if numpy_actor_q.has_numpy_twin(model) else self.learner)(self, context, model)
