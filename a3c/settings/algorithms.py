"""The settings of each algorithm."""

from dataclasses import dataclass
from typing import Literal

from a3c.errors import ConfigError, suggestion
from a3c.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class Algorithm(Settings):
    gamma: float | None = setting("The discount.", least=0, most=1)
    learning_rate: float | None = setting("Adam's rate at the start.", least=0)
    critic_learning_rate: float | None = setting("The rate of a separate critic, if it differs.", least=0)
    learning_rate_floor: float | None = setting(
        "The share of the rate that is left at schedule_steps.", least=0, most=1
    )
    adam_beta1: float | None = setting("Adam's decay of the gradient's mean.", least=0, most=0.999999)
    adam_beta2: float | None = setting("Adam's decay of the gradient's square.", least=0, most=0.999999)
    adam_eps: float | None = setting("Adam's epsilon.", above=0)
    max_grad_norm: float | None = setting("Longer gradients are scaled down to this norm.", above=0)
    rewards: Literal["scale", "clip", "raw"] | None = setting(
        "What the learner sees: rewards divided by the running size of returns, clipped to 1, or as given."
    )

    @property
    def name(self) -> str:
        return type(self).__name__.lower()


@dataclass(frozen=True, kw_only=True)
class OnPolicy(Algorithm):
    rollout_length: int | None = setting("Steps of each env in a rollout.", least=1)
    gae_lambda: float | None = setting("The lambda of generalised advantage estimation.", least=0, most=1)
    value_coefficient: float | None = setting("The weight of the value loss.", least=0)
    entropy_coefficient: float | None = setting("The weight of the entropy bonus at the start.", least=0)
    entropy_floor: float | None = setting(
        "The share of the entropy and barrier weights that is left at schedule_steps.", least=0, most=1
    )
    barrier_coefficient: float | None = setting(
        "The weight of a log barrier, which revives options that have become nearly impossible.", least=0
    )
    normalize_advantages: bool | None = setting("Divide advantages by their running size.")
    whiten_gradients: bool | None = setting(
        "Decorrelate each layer's gradient before Adam: fewer steps, dearer updates."
    )


@dataclass(frozen=True, kw_only=True)
class A3C(OnPolicy):
    """Asynchronous advantage actor-critic. What is left unset comes from the env's preset or its spaces."""


ALGORITHMS: dict[str, type[Algorithm]] = {"a3c": A3C}


def as_algorithm(algorithm: object) -> Algorithm:
    """The config that a name, or a config, stands for."""
    if isinstance(algorithm, Algorithm):
        return algorithm
    name = algorithm.__name__ if isinstance(algorithm, type) else str(algorithm)
    if name.lower() not in ALGORITHMS:
        raise ConfigError(f"there is no algorithm {name!r}. {suggestion(name, ALGORITHMS)}")
    return ALGORITHMS[name.lower()]()
