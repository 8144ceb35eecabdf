"""The network of SAC and TD3: an actor, twin action-value critics, and their target networks."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from a3c.config.run import Network
from a3c.envs.actions import ActionCodec
from a3c.networks.actor_critic import Tower
from a3c.networks.distributions import LOG_STD_RANGE, ActionDistribution
from a3c.networks.encoders import Encoder
from a3c.networks.preprocessor import Features

SPREAD_OFFSET = math.log(-LOG_STD_RANGE[0] / LOG_STD_RANGE[1])  # so that an output of 0 means a standard deviation of 1


class TwinCritic(nn.Module):
    """Two MLPs in one set of batched products, on a common encoder if the observation needs one.

    They take the continuous actions, and give a value for each combination of the discrete ones (one, if none).
    """

    def __init__(self, encoder: Encoder | None, inputs: int, actions: ActionCodec, network: Network) -> None:
        super().__init__()
        self.encoder = encoder
        self.relu = network.activation == "relu"
        self._activation = torch.relu_ if self.relu else torch.tanh_
        sizes = [(encoder.width if encoder else inputs) + actions.reals]
        sizes += [network.hidden_size] * network.layers + [math.prod(actions.counts)]
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for fan_in, fan_out in zip(sizes, sizes[1:], strict=False):  # noqa: RUF007
            self.weights.append(torch.empty(2, fan_in, fan_out).uniform_(-1, 1) / math.sqrt(fan_in))
            self.biases.append(torch.empty(2, 1, fan_out).uniform_(-1, 1) / math.sqrt(fan_in))
        self.layers = list(zip(self.weights, self.biases, strict=True))

    def features(self, inputs: Features) -> Tensor:
        return self.encoder(inputs) if self.encoder else inputs.vector

    def forward(self, features: Tensor, reals: Tensor, twins: int = 2, frozen: bool = False) -> Tensor:
        """[twins, N, combinations]. If `frozen`, gradients reach `reals` but not the critics."""
        hidden = torch.cat([features, reals], -1).expand(twins, -1, -1)
        for number, (weight, bias) in enumerate(self.layers):
            if frozen:
                weight, bias = weight.detach()[:twins], bias.detach()[:twins]
            hidden = torch.baddbmm(bias, self._activation(hidden) if number else hidden, weight)
        return hidden


class OffPolicyModel(nn.Module):
    """It has no memory. Its part `target_x` follows the part `x`, and is not trained."""

    state_size = 0

    def __init__(self, distribution: ActionDistribution, parts: list[str], network: Network) -> None:
        super().__init__()
        self.distribution, self.parts, self._has_modes = distribution, parts, network.encoder is not None
        self.trained_parts = tuple(part for part in parts if not part.startswith("target_"))

    def set_training(self, training: bool) -> None:
        for part in self.trained_parts if self._has_modes else ():
            self.get_submodule(part).train(training)

    def act(self, inputs: Features, state: Tensor) -> tuple[Tensor, None, Tensor]:
        """Outputs [N, ...] as `ActionDistribution` reads them, no values, and `state` as it is."""
        raise NotImplementedError

    def value(self, inputs: Features, state: Tensor, mask: Tensor | None = None) -> Tensor:
        """[N], in the learner's units of reward."""
        raise NotImplementedError


class ActorQ(OffPolicyModel):
    """SAC's actor is a Gaussian that tanh squashes, beside categoricals. TD3's has only the mean."""

    def __init__(
        self,
        encoder: Callable[[], Encoder],
        inputs: int | None,
        actions: ActionCodec,
        network: Network,
        temperature: float | None,
    ) -> None:
        """`inputs` is the width of the vector if the critics can take it as it is, without an encoder.

        `temperature` is SAC's at the start, and None for TD3.
        """
        soft = temperature is not None
        parts = ["critic", "actor", "target_critic", "temperature" if soft else "target_actor"]
        super().__init__(ActionDistribution(actions, squashed=True), parts, network)
        self.counts, self.soft = actions.counts, soft
        self.actor = Tower(encoder(), network, {"policy": (actions.options + (1 + soft) * actions.reals, 0.01)})
        self.critic = TwinCritic(None if inputs else encoder(), inputs or 0, actions, network)
        self.target_critic = copy.deepcopy(self.critic)
        if temperature is not None:
            # One each for discrete and continuous actions: under a single one, either could keep all the entropy.
            self.temperature = nn.ParameterDict({"log": torch.full((2,), math.log(temperature))})
        else:
            self.target_actor = copy.deepcopy(self.actor)

    def outputs(self, inputs: Features, actor: Tower | None = None) -> Tensor:
        """[N, ...], as `ActionDistribution` reads them; TD3's lack the standard deviations."""
        actor = actor or self.actor
        outputs = actor.heads["policy"](actor.encoder(inputs))
        if not (self.soft and (reals := self.distribution.reals)):
            return outputs
        # A sigmoid keeps the log standard deviation in its range. A clamp would leave it stuck at a bound.
        low, high = LOG_STD_RANGE
        rest, spread = outputs.split([outputs.shape[-1] - reals, reals], -1)
        return torch.cat([rest, (spread + SPREAD_OFFSET).sigmoid() * (high - low) + low], -1)

    def act(self, inputs: Features, state: Tensor) -> tuple[Tensor, None, Tensor]:
        outputs = self.outputs(inputs)
        if not self.soft:
            outputs = torch.cat([outputs, torch.full_like(outputs, LOG_STD_RANGE[0])], -1)
        return outputs, None, state

    def value(self, inputs: Features, state: Tensor, mask: Tensor | None = None) -> Tensor:
        """[N]: min(Q1, Q2) at the mean continuous action, averaged over the policy's discrete ones."""
        outputs = self.act(inputs, state)[0]
        values = self.critic(self.critic.features(inputs), self.distribution.gaussian(outputs)[0].tanh()).amin(0)
        return (values * self.combinations(outputs, mask).exp()).sum(-1)

    def combinations(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        """The log-probability of each combination of choices, [N, combinations], the first choice slowest."""
        joint = outputs.new_zeros(len(outputs), 1)
        if self.counts:
            every = self.distribution.log_probabilities(outputs, mask)
            for choice, count in enumerate(self.counts):
                joint = (joint[:, :, None] + every[:, None, choice, :count]).flatten(1)
        return joint

    def taken(self, values: Tensor, actions: Tensor) -> Tensor:
        """[2, N, combinations] -> [2, N], at the choices in `actions` [N, width]."""
        if not self.counts:
            return values.squeeze(-1)
        index = torch.zeros_like(actions[:, 0])
        for choice, count in enumerate(self.counts):
            index = index * count + actions[:, choice]
        return values.gather(-1, index.long().expand(2, -1)[..., None]).squeeze(-1)
