"""The built-in network of the on-policy algorithms: towers of an encoder, a recurrent core and heads."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from a3c.config.run import Network
from a3c.networks.distributions import INITIAL_LOG_STD, ActionDistribution, with_log_std
from a3c.networks.encoders import Encoder, VectorEncoder, mlp, orthogonal
from a3c.networks.preprocessor import Features, Preprocessor
from a3c.networks.traces import Traces


class Core(nn.Module):
    """An LSTM or GRU, whose output is added to its input. So it has to learn only what the input lacks."""

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.rnn = nn.LSTM(width, width) if kind == "lstm" else nn.GRU(width, width)
        self._lstm = kind == "lstm"
        self.state_size = width * (2 if self._lstm else 1)
        for parameter in self.rnn.parameters():
            if parameter.dim() == 2:
                nn.init.orthogonal_(parameter)
            else:
                nn.init.zeros_(parameter)

    def step(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """[B, width] and the state before -> [B, width] and the state after."""
        hidden, state = self._cell(features, state)
        return features + hidden, state

    def unroll(self, features: Tensor, state: Tensor, first: Tensor) -> Tensor:
        """[T, B, width] -> [T, B, width], from `state`; an env's state is zeroed where `first` [T, B] is set."""
        starts = first.any(1).tolist()
        # The sequence kernel is faster than cells, but cannot reset: it runs from one episode start to the
        # next. On a GPU it needs the weights in its own layout, so cells are used throughout.
        cuts = [time for time, start in enumerate(starts) if start or time == 0 or features.is_cuda]
        lengths = [end - begin for begin, end in itertools.pairwise([*cuts, len(starts)])]
        pieces = []
        for begin, segment in zip(cuts, features.split(lengths), strict=True):
            if starts[begin]:
                state = state * ~first[begin, :, None]
            if len(segment) <= 2:
                for step in segment.unbind():
                    hidden, state = self._cell(step, state)
                    pieces.append(hidden[None])
            elif self._lstm:
                hidden, last = self.rnn(segment, tuple(half.contiguous() for half in state[None].chunk(2, -1)))
                pieces.append(hidden)
                state = torch.cat(last, -1)[0]
            else:
                hidden, last = self.rnn(segment, state[None])
                pieces.append(hidden)
                state = last[0]
        return features + torch.cat(pieces)

    def _cell(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        weights: Any = self.rnn._parameters.values()
        if self._lstm:
            hidden, cell = torch.lstm_cell(features, state.chunk(2, -1), *weights)
            return hidden, torch.cat([hidden, cell], -1)
        hidden = torch.gru_cell(features, state, *weights)
        return hidden, hidden


class Tower(nn.Module):
    """An encoder, perhaps a core, and named linear heads."""

    def __init__(self, encoder: Encoder, network: Network, heads: dict[str, tuple[int, float]]) -> None:
        """`heads` gives each head's size and initial gain."""
        super().__init__()
        self.encoder, width = encoder, encoder.width
        self.bridge: nn.Module | None = None
        self.core: Core | None = None
        if network.core in ("lstm", "gru"):
            if width != network.hidden_size:
                self.bridge = mlp(width, network.hidden_size, 1, network.activation)
            width = network.hidden_size
            self.core = Core(network.core, width)
        self.state_size = self.core.state_size if self.core else 0
        self.heads = nn.ModuleDict(
            {name: orthogonal(nn.Linear(width, size), gain) for name, (size, gain) in heads.items()}
        )

    def step(self, inputs: Features, state: Tensor) -> tuple[Tensor, Tensor]:
        features = self._encode(inputs)
        return self.core.step(features, state) if self.core else (features, state)

    def unroll(self, inputs: Features, state: Tensor, first: Tensor) -> Tensor:
        features = self._encode(inputs.map(lambda tensor: tensor.flatten(0, 1))).unflatten(0, first.shape)
        return self.core.unroll(features, state, first) if self.core else features

    def _encode(self, inputs: Features) -> Tensor:
        features = self.encoder(inputs)
        return features if self.bridge is None else self.bridge(features)


class ActorCritic(nn.Module):
    """A policy and a state value, from one shared tower or from one each. Memory is passed in and returned."""

    def __init__(self, encoder: Callable[[], Encoder], preprocessor: Preprocessor) -> None:
        super().__init__()
        actions, network = preprocessor.actions, preprocessor.network
        self.traces = Traces(preprocessor) if network.core == "traces" else None
        self.distribution = ActionDistribution(actions)
        policy, value = {"policy": (actions.options + actions.reals, 0.01)}, {"value": (1, 0.3)}
        self.actor = Tower(encoder(), network, policy if network.separate_critic else policy | value)
        self.critic = Tower(encoder(), network, value) if network.separate_critic else None
        for tower in filter(None, (self.actor, self.critic)):
            if isinstance(tower.encoder, VectorEncoder):  # else no gradient passes a ReLU where the inputs are all 0
                nn.init.normal_(tower.get_parameter("encoder.layers.0.bias"), std=0.1)
        if actions.reals:
            self.actor.register_parameter("log_std", nn.Parameter(torch.full((actions.reals,), INITIAL_LOG_STD)))
        self.parts = ["actor", "critic"] if self.critic else ["actor"]
        self.state_size = self.traces.state_size if self.traces else self.actor.state_size * len(self.parts)
        self.has_modes = network.encoder is not None

    @property
    def module(self) -> nn.Module:
        return self

    def set_training(self, training: bool) -> None:
        """Only a user's encoder can tell the modes apart, so other models skip the walk over their modules."""
        if self.has_modes:
            self.train(training)

    def act(self, inputs: Features, state: Tensor) -> tuple[Tensor, Tensor | None, Tensor]:
        """One step of B envs: outputs [B, ...], values [B], and the next state.

        A separate critic without a core returns no values here: one later call of `value` for all steps is cheaper.
        On a CPU, numpy_policy.py acts in place of this method and `value`: keep the two equal.
        """
        if self.traces:
            inputs, state = inputs._replace(traces=state), self.traces.step(inputs.vector, state)
        if self.critic is None:
            features, state = self.actor.step(inputs, state)
            return self._outputs(features), self._values(features), state
        if not self.actor.core:
            return self._outputs(self.actor.step(inputs, state)[0]), None, state
        actor_state, critic_state = state.chunk(2, -1)
        features, actor_state = self.actor.step(inputs, actor_state)
        judged, critic_state = self.critic.step(inputs, critic_state)
        return self._outputs(features), self._values(judged), torch.cat([actor_state, critic_state], -1)

    def value(self, inputs: Features, state: Tensor, mask: Tensor | None = None) -> Tensor:
        """[B], in the learner's units of reward. A state value needs no mask."""
        if self.traces and inputs.traces is None:
            inputs = inputs._replace(traces=state)
        if self.critic is None:
            return self._values(self.actor.step(inputs, state)[0])
        return self._values(self.critic.step(inputs, state[:, self.actor.state_size :])[0])

    def unroll(self, inputs: Features, state: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
        """A whole rollout: outputs [T, B, ...] and values [T, B].

        Args:
            inputs: [T, B, ...].
            state: [B, state_size], before the first step.
            first: [T, B], set where an episode starts.
        """
        if self.traces and inputs.traces is None:
            inputs = inputs._replace(traces=self.traces.unroll(inputs.vector, state, first))
        if self.critic is None:
            features = judged = self.actor.unroll(inputs, state, first)
        else:
            actor_state, critic_state = state.chunk(2, -1) if self.actor.core else (state, state)
            features = self.actor.unroll(inputs, actor_state, first)
            judged = self.critic.unroll(inputs, critic_state, first)
        return self._outputs(features), self._values(judged)

    def _outputs(self, features: Tensor) -> Tensor:
        policy = self.actor.heads["policy"](features)
        return with_log_std(policy, self.actor.get_parameter("log_std")) if self.distribution.reals else policy

    def _values(self, features: Tensor) -> Tensor:
        return (self.critic or self.actor).heads["value"](features).squeeze(-1)
