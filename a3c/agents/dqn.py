"""DQN (Mnih et al. 2015), with double Q-learning (van Hasselt et al. 2016) and a duelling head (Wang et al. 2016).

The samplers, the replay with its n-step returns, and the learners' loop are those of off_policy.py.
"""

import copy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from a3c.agents.base import Context, Metrics, explained_variance, same_shape
from a3c.agents.off_policy import Learner, OffPolicyAgent
from a3c.config.algorithms import DQN
from a3c.data.replay import Minibatch
from a3c.data.runner import EnvRunner
from a3c.envs.actions import ActionCodec
from a3c.errors import ConfigError
from a3c.networks.actor_critic import Tower
from a3c.networks.actor_q import OffPolicyModel
from a3c.networks.distributions import ILLEGAL, ActionDistribution
from a3c.networks.preprocessor import Features
from a3c.networks.spec import ModelSpec

# Both are in the learner's units of reward, in which a return has a size of about 1.
_TEMPERATURE = 0.01  # a policy that samples draws from softmax(Q / temperature)
_MARGIN = 0.05  # by which the teacher's action should lead every other


class QNetwork(OffPolicyModel):
    def __init__(self, spec: ModelSpec, dueling: bool) -> None:
        actions = ActionCodec(spec.interface.action)
        super().__init__(ActionDistribution(actions), ["critic", "target_critic"], spec.network)
        self.critic = Tower(spec.encoder(), spec.network, {"actions": (actions.options, 0.01), "value": (1, 0.01)})
        self.target_critic = copy.deepcopy(self.critic)
        self._dueling = dueling

    def q_values(self, inputs: Features, target: bool = False) -> Tensor:
        """[N, actions]. With a duelling head, Q(s, a) = V(s) + A(s, a) - the mean of A(s, .)."""
        tower = self.target_critic if target else self.critic
        features = tower.encoder(inputs)
        values = tower.heads["actions"](features)
        return values + (tower.heads["value"](features) - values.mean(-1, keepdim=True)) if self._dueling else values

    def act(self, inputs: Features, state: Tensor) -> tuple[Tensor, None, Tensor]:
        return self.q_values(inputs) / _TEMPERATURE, None, state

    def value(self, inputs: Features, state: Tensor, mask: Tensor | None = None) -> Tensor:
        return _legal(self.q_values(inputs), mask).amax(-1)


class DQNLearner(Learner[DQN]):
    model: QNetwork
    batches_at_once = 4

    def gradients(self, batch: Minibatch, of_actor: bool) -> Metrics:
        """The loss is (Q(s, a) - y)^2, with y = r + d * Q'(s', a'), where Q' is the target network.

        a' is the best legal action: by Q in double Q-learning, and otherwise by Q'.
        """
        config, model = self.config, self.model
        with torch.no_grad():
            next_values = model.q_values(batch.next_inputs, target=True)
            choosing = model.q_values(batch.next_inputs) if config.double_q else next_values
            best = _legal(choosing, batch.next_masks).argmax(-1, keepdim=True)
            targets = batch.rewards + batch.discounts * next_values.gather(-1, best).squeeze(-1)
        predictions = model.q_values(batch.inputs).gather(-1, batch.actions.long()).squeeze(-1)
        same_shape(predictions=predictions, targets=targets)
        if config.clip_errors:  # the paper clips the error to 1 in the gradient, which is the Huber loss
            loss = 2 * torch.nn.functional.huber_loss(predictions, targets)
        else:
            loss = torch.nn.functional.mse_loss(predictions, targets)
        loss.backward()
        fit = explained_variance(predictions := predictions.detach(), targets)
        return {"value_loss": loss, "q_value": predictions.mean(), "explained_variance": fit}

    def imitation_loss(self, batch: Minibatch) -> Tensor:
        """max over a of (Q(s, a) + margin * [a is not the teacher's]) - Q(s, the teacher's) (Hester et al. 2018)."""
        values, taken = self.model.q_values(batch.inputs), batch.actions.long()
        margins = torch.full_like(values, _MARGIN).scatter(-1, taken, 0)
        return (_legal(values + margins, batch.masks).amax(-1) - values.gather(-1, taken).squeeze(-1)).mean()


class DQNAgent(OffPolicyAgent[DQN]):
    metrics, acting_parts = ("value_loss", "q_value"), ("critic",)

    def model(self) -> QNetwork:
        return QNetwork(self.spec, self.config.dueling).eval()

    def learner_loop(self, context: Context, model: QNetwork) -> DQNLearner:
        return DQNLearner(self, context, model)

    def explore(
        self, runner: EnvRunner, distribution: ActionDistribution, outputs: NDArray[Any]
    ) -> NDArray[np.float32]:
        """Epsilon-greedy, among the legal actions."""
        config, progress = self.config, 1 - runner.monitor.schedule(floor=0)
        left = 1 - progress / config.exploration_fraction if progress < config.exploration_fraction else 0
        at_random = runner.random.random(len(outputs)) < config.final_epsilon + (1 - config.final_epsilon) * left
        scores = np.where(at_random[:, None], runner.random.random(outputs.shape, np.float32), outputs)
        return distribution.sample(scores, runner.timestep.mask if runner.timestep.masked else None, None)

    def followed_parts(self, of_actor: bool, updates: int) -> tuple[str, ...]:
        return ("critic",) if updates % self.config.target_interval == 0 else ()

    def check(self) -> None:
        super().check()
        if (actions := ActionCodec(self.spec.interface.action)).reals or actions.choices > 1:
            found = "a Box" if actions.reals else f"{actions.choices} discrete parts"
            raise ConfigError(f"dqn takes one Discrete action, and this env's has {found}. Use sac or ppo.")


def _legal(values: Tensor, mask: Tensor | None) -> Tensor:
    return values if mask is None else values.masked_fill(~mask, ILLEGAL)
