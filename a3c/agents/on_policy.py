"""What A3C and PPO are built from: the model, the collector, the user's worker and the recipe. The loop is a3c.py."""

import functools
import types
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from a3c.agents.base import Agent, Context
from a3c.agents.recipe import Recipe
from a3c.agents.worker import CheckedWorker, ContractError, Worker
from a3c.config.algorithms import OnPolicy
from a3c.data.collector import Choose, Collector
from a3c.data.noise import ColoredGumbelNoise
from a3c.data.rollout import Rollout, blank_rollout
from a3c.data.runner import EnvRunner
from a3c.errors import ConfigError
from a3c.networks.actor_critic import ActorCritic
from a3c.networks.custom import CustomActorCritic, Unpacker
from a3c.networks.spec import ModelSpec, OnPolicyModel

_KL_STATES, _UPDATES_A_KL = 32, 8


class OnPolicyLoop:
    """Sets up what `A3CLoop.turn` works with, in one worker process."""

    def __init__(self, agent: OnPolicyAgent[Any], context: Context, model: OnPolicyModel, runner: EnvRunner) -> None:
        self.config: OnPolicy = agent.config
        self.model, self.store, self.monitor, self.random = model, context.shared.store, context.monitor, context.random
        self.store.pull(model)  # a user's `__init__` may copy the weights
        self.recipe = Recipe.of(self.config, model, context)
        color, shape = self.config.discrete_noise_color, (runner.envs.count, model.distribution.options)
        gumbel = ColoredGumbelNoise(color, shape, self.random) if color else None
        custom, sample = agent.custom_worker, functools.partial(runner.choose, model.distribution, gumbel=gumbel)
        worker = (custom or agent.worker)._build(self.config, model, self.recipe, sample, self.monitor.schedule)
        self.worker: Worker | CheckedWorker = CheckedWorker(worker, lambda: runner.timestep) if custom else worker

        def choose_with_tensors(outputs: NDArray[np.float32]) -> NDArray[np.float32]:
            return self.worker.choose(torch.tensor(outputs, device=runner.device)).numpy(force=True)

        overridden = worker.choose != types.MethodType(Worker.choose, worker)
        self.choose: Choose = choose_with_tensors if overridden else sample
        unpacker = Unpacker(runner.preprocessor, agent.spec.interface.observation) if custom else None
        self.collector = Collector(runner, model, self.config.rollout_length, self.config.gamma, unpacker)
        self.scheduled_rates = functools.partial(context.learning_rates, self.config)
        self.acted_at = 0  # the version of the weights that played the present rollout
        self.measured: dict[str, float] = {}  # the latest KL divergence and explained variance
        self._measured_at = -_UPDATES_A_KL

    def turn(self) -> None:
        raise NotImplementedError

    def kl_is_due(self) -> bool:
        """The KL divergence costs a forward pass and changes slowly, so it is measured only every few updates."""
        return self.store.version >= self._measured_at + _UPDATES_A_KL

    @torch.no_grad()
    def measure_kl(self, rollout: Rollout) -> float:
        """KL(the policy that played `rollout`, the shared policy now). It is estimated from the first few steps."""
        self.store.pull(self.model)
        self._measured_at, steps = self.store.version, slice(-(-_KL_STATES // len(rollout.state)))
        outputs = self.model.unroll(rollout._features.at(steps), rollout.state, rollout.first[steps])[0]
        masks = None if rollout.masks is None else rollout.masks[steps]
        return self.model.distribution.divergence(rollout.outputs[steps], outputs, masks).mean().item()


class OnPolicyAgent[Config: OnPolicy](Agent[Config]):
    loop: ClassVar[type[OnPolicyLoop]]
    worker: ClassVar[type[Worker]]

    def __init__(self, spec: ModelSpec, worker: Any = None) -> None:
        super().__init__(spec, worker)
        self.rollout_length = self.config.rollout_length

    def model(self) -> OnPolicyModel:
        spec = self.spec
        if spec.network.module is not None:
            return CustomActorCritic(spec.network.module, spec.preprocessor(), spec.interface.observation).eval()
        return ActorCritic(spec.encoder, spec.preprocessor()).eval()

    def worker_loop(self, context: Context, model: OnPolicyModel, runner: EnvRunner) -> OnPolicyLoop:
        return self.loop(self, context, model, runner)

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
            worker = custom._build(self.config, model, Recipe([]), None, lambda floor: 1.0)
            CheckedWorker(worker, lambda: preprocessor.timestep(1)).loss(rollout)
        except ContractError:
            raise
        except Exception:  # the loss may need real data or `prepare`; a real fault will show again in training
            return
