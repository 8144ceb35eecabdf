"""What SAC and TD3 share: an actor beside twin critics, which is updated less often than they are."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from a3c.agents.base import Context
from a3c.agents.off_policy import Learner, OffPolicyAgent
from a3c.config.algorithms import OffPolicyActorCritic
from a3c.data.replay import Minibatch
from a3c.envs.actions import ActionCodec
from a3c.errors import ConfigError
from a3c.networks.actor_q import ActorQ
from a3c.networks.numpy_actor_q import has_numpy_twin


class ActorQLearner[Config: OffPolicyActorCritic](Learner[Config]):
    model: ActorQ

    def imitation_loss(self, batch: Minibatch) -> Tensor:
        """|a - the teacher's|^2 for continuous actions a that the actor draws; -log pi(the teacher's) for discrete."""
        distribution, outputs = self.model.distribution, self.model.act(batch.inputs, batch.rewards)[0]
        choices, reals = batch.actions.split([distribution.choices, distribution.reals], -1)
        mean, log_std = distribution.gaussian(outputs)
        loss = ((mean + log_std.exp() * torch.randn_like(mean)).tanh() - reals).square().sum()
        if distribution.choices:
            loss = (
                loss - distribution.log_probabilities(outputs, batch.masks).gather(-1, choices.long()[..., None]).sum()
            )
        return loss / len(outputs)


class ActorQAgent[Config: OffPolicyActorCritic](OffPolicyAgent[Config]):
    learner: ClassVar[type[ActorQLearner[Any]]]
    numpy_learner: ClassVar[type[ActorQLearner[Any]]]  # the same gradients, faster, for the networks that allow it
    acting_parts = ("actor",)

    @property
    def temperature(self) -> float | None:
        """The initial weight of the entropy; None for a deterministic actor."""
        return None

    def is_policy_due(self, updates: int) -> bool:
        return updates % self.config.policy_delay == 0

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

    def learner_loop(self, context: Context, model: ActorQ) -> Learner[Config]:
        return (self.numpy_learner if has_numpy_twin(model) else self.learner)(self, context, model)
