"""All that it takes to build a run's model again."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from a3c.config.algorithms import Algorithm
from a3c.config.base import require_code
from a3c.config.defaults import stored_algorithm
from a3c.config.run import Network
from a3c.envs.actions import ActionCodec
from a3c.envs.observations import observation_parts
from a3c.envs.spaces import EnvInterface
from a3c.networks.actor_critic import ActorCritic
from a3c.networks.actor_q import OffPolicyModel
from a3c.networks.custom import CustomActorCritic, CustomEncoder
from a3c.networks.encoders import Encoder, ImageEncoder, VectorEncoder, plan_convolutions
from a3c.networks.preprocessor import Preprocessor
from a3c.networks.traces import traces_size

OnPolicyModel = ActorCritic | CustomActorCritic
Model = OnPolicyModel | OffPolicyModel


@dataclass(frozen=True)
class ModelSpec:
    """A model's spaces and settings. None is unset, so a saved model does not depend on today's defaults."""

    interface: EnvInterface
    algorithm: Algorithm
    network: Network
    convolutions: list[list[list[int]]]  # for each image, from `plan_convolutions`

    @classmethod
    def of(cls, interface: EnvInterface, algorithm: Algorithm, network: Network, turns: bool = False) -> ModelSpec:
        parts = observation_parts(interface.observation, network.image_layout)
        plans = [plan_convolutions(part, network.hidden_size, turns) for part in parts if part.image]
        return cls(interface, algorithm, network, plans)

    def preprocessor(self) -> Preprocessor:
        parts = observation_parts(self.interface.observation, self.network.image_layout)
        return Preprocessor(parts, ActionCodec(self.interface.action), self.network)

    def encoder(self) -> Encoder:
        """A new encoder, with random weights."""
        network, preprocessor = self.network, self.preprocessor()
        size = network.hidden_size, network.layers, network.activation
        if network.encoder is not None:
            return CustomEncoder(network.encoder, preprocessor, self.interface.observation)
        if preprocessor.image_shapes:
            return ImageEncoder(preprocessor, self.convolutions, *size)
        return VectorEncoder(preprocessor.width, *size, traces_size(preprocessor.width) * (network.core == "traces"))

    def to_data(self) -> dict[str, Any]:
        """The spec as plain data. Of the user's code it holds only the name."""
        return {
            "interface": dataclasses.asdict(self.interface),
            "algorithm": {"name": self.algorithm.name, **self.algorithm.to_data()},
            "network": self.network.to_data(),
            "convolutions": self.convolutions,
        }

    @classmethod
    def from_data(cls, data: dict[str, Any], **code: Callable[..., Any] | None) -> ModelSpec:
        """`code` is the `encoder` and the `module`, as the user has given them again."""
        for kind, given in code.items():
            require_code(kind, data["network"].get(kind), given)
        return cls(
            EnvInterface(**data["interface"]),
            stored_algorithm(data["algorithm"]),
            Network.from_data(data["network"] | code),
            data["convolutions"],
        )
