"""The settings of the network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from a3c.errors import ConfigError
from a3c.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class Network(Settings):
    """The network's shape and inputs. What is left unset comes from the env's preset or its spaces."""

    core: Literal["auto", "lstm", "gru"] | None = setting("The recurrent core; None for no memory.", "auto")
    previous_action: bool | None = setting("Give the network the action that it took last.")
    previous_observation: bool | None = setting("Give it the observation before this one.")
    previous_reward: bool | None = setting("Give it the reward that it got last.")
    encoder: Callable[..., Any] | None = setting("A factory of the nn.Module that encodes.", flag=False)
    hidden_size: int | None = setting("The width of the hidden layers and of the core.", least=1)
    layers: int | None = setting("Hidden layers in the encoder of vectors.", least=1)
    activation: Literal["tanh", "relu"] | None = setting("The activation in the encoder of vectors.")
    separate_critic: bool | None = setting("Give the critic a network of its own.")
    normalize_observations: bool | None = setting("Standardise observations by running statistics.")
    image_layout: Literal["auto", "channels_first", "channels_last", "flat"] = setting(
        "Where images keep their channels; 'flat' treats every Box as a vector.", "auto"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.encoder, type) and hasattr(self.encoder, "state_dict"):
            raise ConfigError(
                "encoder is a module that is already built, but each process builds its own. "
                "Pass its class, or a function that returns a new one: encoder=lambda: MyEncoder(...)."
            )
