"""All that it takes to build a run's model again."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from a3c.errors import ConfigError
from a3c.model.actions import ActionCodec
from a3c.model.actor_critic import ActorCritic
from a3c.model.actor_q import ActorQ
from a3c.model.encoders import CustomEncoder, Encoder, ImageEncoder, VectorEncoder, plan_convolutions
from a3c.model.inputs import Featurizer
from a3c.model.interface import Interface
from a3c.model.observations import observation_parts
from a3c.settings.algorithms import ALGORITHMS, SAC, Algorithm, OnPolicy
from a3c.settings.network import Network

Model = ActorCritic | ActorQ


@dataclass(frozen=True)
class Blueprint:
    """Its configs have no unset field, so a saved model does not depend on today's defaults."""

    interface: Interface
    algorithm: Algorithm
    network: Network
    convolutions: list[list[list[int]]]  # for each image, from `plan_convolutions`

    @classmethod
    def draw(cls, interface: Interface, algorithm: Algorithm, network: Network) -> "Blueprint":
        parts = observation_parts(interface.observation, network.image_layout)
        plans = [plan_convolutions(*part.shape[:2]) for part in parts if part.image]
        return cls(interface, algorithm, network, plans)

    def featurizer(self) -> Featurizer:
        parts = observation_parts(self.interface.observation, self.network.image_layout)
        return Featurizer(parts, ActionCodec(self.interface.action), self.network)

    def model(self) -> Model:
        """With new random weights, in evaluation mode."""
        featurizer = self.featurizer()
        encoder = functools.partial(self._encoder, featurizer)
        if isinstance(self.algorithm, OnPolicy):
            return ActorCritic(encoder, featurizer.actions, self.network).eval()
        plain = None if featurizer.image_shapes or self.network.encoder else featurizer.width
        return ActorQ(encoder, plain, featurizer.actions, self.network, soft=isinstance(self.algorithm, SAC)).eval()

    def _encoder(self, featurizer: Featurizer) -> Encoder:
        network = self.network
        width, layers, activation = network.hidden_size, network.layers, network.activation
        assert width and layers and activation
        if network.encoder is not None:
            return CustomEncoder(network.encoder, featurizer, self.interface.observation, width, activation)
        if featurizer.image_shapes:
            return ImageEncoder(featurizer, self.convolutions, width, layers, activation)
        return VectorEncoder(featurizer.width, width, layers, activation)

    def to_data(self) -> dict[str, Any]:
        """Plain data: of the user's encoder, only its name."""
        encoder = self.network.encoder
        name = None if encoder is None else getattr(encoder, "__qualname__", type(encoder).__name__)
        return {
            "interface": dataclasses.asdict(self.interface),
            "algorithm": {"name": self.algorithm.name, **self.algorithm.values()},
            "network": {**self.network.values(), "encoder": name},
            "convolutions": self.convolutions,
        }

    @classmethod
    def from_data(cls, data: dict[str, Any], encoder: Callable[..., Any] | None) -> "Blueprint":
        algorithm, name = dict(data["algorithm"]), data["network"]["encoder"]
        if name is not None and encoder is None:
            raise ConfigError(
                f"this run used an encoder of your own ({name}), and a checkpoint holds no code. "
                "Pass its factory again, as encoder= or --encoder file.py:factory."
            )
        if name is None and encoder is not None:
            raise ConfigError("this run used the built-in encoder: leave out encoder=.")
        return cls(
            Interface(**data["interface"]),
            ALGORITHMS[algorithm.pop("name")](**algorithm),
            Network(**{**data["network"], "encoder": encoder}),
            data["convolutions"],
        )
