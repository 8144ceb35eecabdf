"""The network of the on-policy algorithms."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from a3c.model.actions import ActionCodec
from a3c.model.cores import Core
from a3c.model.distributions import LOG_STD_RANGE, ActionDistribution
from a3c.model.encoders import Encoder, mlp, orthogonal
from a3c.model.inputs import Inputs
from a3c.settings.network import Network


class Tower(nn.Module):
    """An encoder, perhaps a core, and named linear heads."""

    def __init__(self, encoder: Encoder, network: Network, heads: dict[str, tuple[int, float]]) -> None:
        """`heads` gives each head's size and initial gain."""
        super().__init__()
        assert network.hidden_size and network.activation
        self.encoder, width = encoder, encoder.width
        self.bridge: nn.Module | None = None
        self.core: Core | None = None
        if network.core:
            if width != network.hidden_size:
                self.bridge = mlp(width, network.hidden_size, 1, network.activation)
            width = network.hidden_size
            self.core = Core(network.core, width)
        self.state_size = self.core.state_size if self.core else 0
        self.heads = nn.ModuleDict(
            {name: orthogonal(nn.Linear(width, size), gain) for name, (size, gain) in heads.items()}
        )

    def step(self, inputs: Inputs, state: Tensor) -> tuple[Tensor, Tensor]:
        features = self._encode(inputs)
        return self.core.step(features, state) if self.core else (features, state)

    def unroll(self, inputs: Inputs, state: Tensor, first: Tensor) -> Tensor:
        features = self._encode(inputs.map(lambda tensor: tensor.flatten(0, 1))).unflatten(0, first.shape)
        return self.core.unroll(features, state, first) if self.core else features

    def _encode(self, inputs: Inputs) -> Tensor:
        features = self.encoder(inputs)
        return features if self.bridge is None else self.bridge(features)


class ActorCritic(nn.Module):
    """A policy and a state value, on one tower or on two. It keeps nothing between calls."""

    def __init__(self, encoder: Callable[[], Encoder], actions: ActionCodec, network: Network) -> None:
        super().__init__()
        self.distribution = ActionDistribution(actions)
        policy, value = {"policy": (actions.options + actions.reals, 0.01)}, {"value": (1, 0.3)}
        self.actor = Tower(encoder(), network, policy if network.separate_critic else policy | value)
        self.critic = Tower(encoder(), network, value) if network.separate_critic else None
        if actions.reals:
            self.actor.register_parameter("log_std", nn.Parameter(torch.full((actions.reals,), -0.5)))
        self.parts = ["actor", "critic"] if self.critic else ["actor"]
        self.state_size = self.actor.state_size * len(self.parts)
        self._sizes = [self.actor.state_size] * 2
        self._has_modes = network.encoder is not None

    def set_training(self, training: bool) -> None:
        """Only a user's encoder can tell the modes apart, so other models skip the walk over their modules."""
        if self._has_modes:
            self.train(training)

    def act(self, inputs: Inputs, state: Tensor) -> tuple[Tensor, Tensor | None, Tensor]:
        """One step of B envs: outputs [B, ...], values [B], and the next state.

        The values are None where leaving them for one later batch, through `value`, is cheaper.
        """
        if self.critic is None:
            features, state = self.actor.step(inputs, state)
            return self._outputs(features), self._values(features), state
        if not self.state_size:
            return self._outputs(self.actor.step(inputs, state)[0]), None, state
        actor_state, critic_state = state.split(self._sizes, -1)
        features, actor_state = self.actor.step(inputs, actor_state)
        judged, critic_state = self.critic.step(inputs, critic_state)
        return self._outputs(features), self._values(judged), torch.cat([actor_state, critic_state], -1)

    def value(self, inputs: Inputs, state: Tensor, mask: Tensor | None = None) -> Tensor:
        """[B], in the learner's units of reward. A state value needs no mask."""
        if self.critic is None:
            return self._values(self.actor.step(inputs, state)[0])
        return self._values(self.critic.step(inputs, state[:, self.actor.state_size :])[0])

    def unroll(self, inputs: Inputs, state: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
        """A whole rollout: outputs [T, B, ...] and values [T, B].

        Args:
            inputs: [T, B, ...].
            state: [B, state_size], before the first step.
            first: [T, B], set where an episode starts.
        """
        if self.critic is None:
            features = judged = self.actor.unroll(inputs, state, first)
        else:
            actor_state, critic_state = state.split(self._sizes, -1)
            features = self.actor.unroll(inputs, actor_state, first)
            judged = self.critic.unroll(inputs, critic_state, first)
        return self._outputs(features), self._values(judged)

    def _outputs(self, features: Tensor) -> Tensor:
        outputs = self.actor.heads["policy"](features)
        if not self.distribution.reals:
            return outputs
        log_std = self.actor.get_parameter("log_std").clamp(*LOG_STD_RANGE)
        return torch.cat([outputs, log_std.expand(*outputs.shape[:-1], -1)], -1)

    def _values(self, features: Tensor) -> Tensor:
        return (self.critic or self.actor).heads["value"](features).squeeze(-1)
