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

    noise_color: float | None = setting(
        "How Box actions' exploration is correlated in time: 0 not at all, 1 pink noise, 2 red.", least=0, most=4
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

    pull_before_learning: bool | None = setting(
        "A3C: take each gradient at the newest weights, not at those that acted. For many workers."
    )


@dataclass(frozen=True, kw_only=True)
class PPO(OnPolicy):
    """Proximal policy optimisation, with every worker pushing its own minibatches."""

    epochs: int | None = setting("PPO: passes over each rollout.", least=1)
    minibatches: int | None = setting("PPO: pushes in each pass.", least=1)
    clip_range: float | None = setting("PPO: how far a probability ratio may leave 1.", above=0)


@dataclass(frozen=True, kw_only=True)
class OffPolicy(Algorithm):
    learners: int | None = setting("SAC, TD3: processes that update from the replay.", least=1)
    batch_size: int | None = setting("SAC, TD3: transitions in an update.", least=1)
    updates_per_step: float | None = setting("SAC, TD3: updates for each env step.", above=0)
    free_running: bool | None = setting("SAC, TD3: never slow the envs down for the learners.")
    warmup_steps: int | None = setting("SAC, TD3: random steps before the first update.", least=1)
    replay_size: int | None = setting("SAC, TD3: transitions that the replay holds.", least=1)
    save_replay: bool | None = setting("SAC, TD3: keep the replay with the run, for a resume.")
    tau: float | None = setting("SAC, TD3: how far an update moves the target networks.", above=0, most=1)


@dataclass(frozen=True, kw_only=True)
class SAC(OffPolicy):
    """Soft actor-critic: samplers and learners run at the same time, joined by a replay in shared memory."""


@dataclass(frozen=True, kw_only=True)
class TD3(OffPolicy):
    """Twin delayed DDPG: samplers and learners run at the same time, joined by a replay in shared memory."""

    exploration_noise: float | None = setting("TD3: the spread of its actions; a Box's half-width is 1.", least=0)
    target_noise: float | None = setting("TD3: the spread that smooths the target policy.", least=0)
    policy_delay: int | None = setting("TD3: critic updates for each of the actor's.", least=1)


ALGORITHMS: dict[str, type[Algorithm]] = {"a3c": A3C, "ppo": PPO, "sac": SAC, "td3": TD3}


def as_algorithm(algorithm: object) -> Algorithm:
    """The config that a name, or a config, stands for."""
    if isinstance(algorithm, Algorithm):
        return algorithm
    name = algorithm.__name__ if isinstance(algorithm, type) else str(algorithm)
    if name.lower() not in ALGORITHMS:
        raise ConfigError(f"there is no algorithm {name!r}. {suggestion(name, ALGORITHMS)}")
    return ALGORITHMS[name.lower()]()
