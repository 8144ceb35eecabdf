"""The settings of each algorithm."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from a3c.config.base import Settings, setting
from a3c.config.run import Network
from a3c.errors import ConfigError, suggestion


@dataclass(frozen=True, kw_only=True)
class Algorithm(Settings):
    """What is needed of an algorithm before torch is imported. The rest is its `Agent`."""

    family: ClassVar[str]  # with its name, the key of its defaults

    plain: bool = setting("The textbook algorithm with textbook settings, and no addition.", False)
    gamma: float = setting("The discount.", least=0, most=1)
    learning_rate: float = setting("Adam's rate at the start.", least=0)
    critic_learning_rate: float = setting("The rate of a separate critic, if it differs.", least=0)
    learning_rate_floor: float = setting("The share of the rate that is left at the schedule's end.", least=0, most=1)
    adam_beta1: float = setting("Adam's decay of the gradient's mean.", least=0, most=0.999999)
    adam_beta2: float = setting("Adam's decay of the gradient's square.", least=0, most=0.999999)
    adam_eps: float = setting("Adam's epsilon.", above=0)
    max_grad_norm: float = setting("Longer gradients are scaled down to this norm.", above=0)
    rewards: Literal["scale", "clip", "raw"] = setting(
        "What the learner sees: rewards divided by the running size of returns, clipped to 1, or as given."
    )
    imitation_coefficient: float = setting("With demonstrations, the greatest weight of imitating them.", least=0)

    noise_color: float = setting(
        "How Box actions' exploration is correlated in time: 0 not at all, 1 pink noise, 2 red.", least=0, most=4
    )

    @property
    def name(self) -> str:
        return self._built_in().__name__.lower()

    def check(self, network: Network) -> None:
        """Refuses a network, as the user gave it, that this algorithm cannot train."""


@dataclass(frozen=True, kw_only=True)
class OnPolicy(Algorithm):
    family = "on-policy"

    rollout_length: int = setting("Steps of each env in a rollout.", least=1, most=1_000_000)
    gae_lambda: float = setting("The lambda of generalised advantage estimation.", least=0, most=1)
    value_coefficient: float = setting("The weight of the value loss.", least=0)
    entropy_coefficient: float = setting("The weight of the entropy bonus at the start.", least=0)
    entropy_floor: float = setting(
        "The share of the entropy and barrier weights that is left at the schedule's end.", least=0, most=1
    )
    barrier_coefficient: float = setting(
        "The weight of a log barrier, which revives options that have become nearly impossible.", least=0
    )
    overshoot_coefficient: float = setting("The weight of a penalty on means that lie outside their Box.", least=0)
    discrete_noise_color: float = setting("As noise_color, for discrete actions.", least=0, most=4)
    novelty_coefficient: float = setting("The size of a bonus for rare observations, until rewards are found.", least=0)
    adapt_horizon: bool = setting("Keep the horizon within the time limit, by a lower gamma. Off if gamma is given.")
    target_kl: float = setting(
        "Lower the actor's rate while the policy moves further than this; 0 never does.", least=0
    )
    normalize_advantages: bool = setting("Divide advantages by their running size.")
    whiten_gradients: bool = setting("Decorrelate each layer's gradient before Adam: fewer steps, dearer updates.")

    def check(self, network: Network) -> None:
        if self.critic_learning_rate is not None and network.module is not None:
            raise ConfigError("your module is trained as a whole, at one rate: drop critic_learning_rate.")
        if self.critic_learning_rate is not None and network.separate_critic is False:
            raise ConfigError("critic_learning_rate needs a critic of its own: drop separate_critic=False.")


@dataclass(frozen=True, kw_only=True)
class A3C(OnPolicy):
    """Asynchronous advantage actor-critic. What is left unset comes from the env's preset or its spaces."""

    pull_before_learning: bool = setting("A3C: take each gradient at the newest weights, not at those that acted.")


@dataclass(frozen=True, kw_only=True)
class PPO(OnPolicy):
    """Proximal policy optimisation, with every worker pushing its own minibatches."""

    epochs: int = setting("PPO: passes over each rollout.", least=1, most=10_000)
    minibatches: int = setting("PPO: pushes in each pass.", least=1, most=1_000_000)
    clip_range: float = setting("PPO: how far a probability ratio may leave 1.", above=0)


@dataclass(frozen=True, kw_only=True)
class OffPolicy(Algorithm):
    family = "off-policy"

    learners: int = setting("Off-policy: processes that update from the replay.", least=1, most=1024)
    batch_size: int = setting("Off-policy: transitions in an update.", least=1, most=1_000_000)
    updates_per_step: float = setting("Off-policy: updates for each env step.", above=0, most=10_000)
    free_running: bool = setting("Off-policy: never slow the envs down for the learners.")
    warmup_steps: int = setting("Off-policy: random steps before the first update.", least=0)
    adapt_warmup: bool = setting("Off-policy: act at random for a few episodes, and until rewards tell something.")
    replay_size: int = setting("Off-policy: steps that the replay holds.", least=1, most=10**10)
    replay_recency: float = setting(
        "Off-policy: how much batches favour new transitions; 0 not at all.", least=0, most=9
    )
    save_replay: bool = setting("Off-policy: keep the replay with the run, for a resume.")
    n_step: int = setting("Off-policy: rewards in a target, before the value that follows.", least=1, most=100)
    demonstration_share: float = setting("Off-policy: the demonstrations' share of each batch.", above=0, most=1)
    pretraining_updates: int = setting("Off-policy: updates on demonstrations before the first step.", least=0)
    tau: float = setting("Off-policy: how far an update moves the target networks.", above=0, most=1)

    def check(self, network: Network) -> None:
        if network.core not in ("auto", None):
            raise ConfigError(f"{self.name} cannot train a recurrent core. Use ppo or a3c, or core=None.")
        if network.separate_critic is False:
            raise ConfigError(f"{self.name} always has separate critics. Drop separate_critic, or use ppo or a3c.")
        if network.module is not None:
            raise ConfigError(f"{self.name} cannot train a module of your own. Give it an encoder, or use ppo or a3c.")


@dataclass(frozen=True, kw_only=True)
class OffPolicyActorCritic(OffPolicy):
    policy_delay: int = setting("SAC, TD3: critic updates for each of the actor's.", least=1)


@dataclass(frozen=True, kw_only=True)
class SAC(OffPolicyActorCritic):
    """Soft actor-critic: samplers and learners run at the same time, joined by a replay in shared memory."""

    initial_temperature: float = setting("SAC: the weight of the entropy at the start.", above=0)


@dataclass(frozen=True, kw_only=True)
class TD3(OffPolicyActorCritic):
    """Twin delayed DDPG: samplers and learners run at the same time, joined by a replay in shared memory."""

    exploration_noise: float = setting("TD3: the spread of its actions; a Box's half-width is 1.", least=0)
    target_noise: float = setting("TD3: the spread that smooths the target policy.", least=0)


@dataclass(frozen=True, kw_only=True)
class DQN(OffPolicy):
    """Deep Q-learning, for one Discrete action: samplers and learners run at the same time, as in SAC."""

    double_q: bool = setting("DQN: choose the next action with the online network, and value it with the target.")
    dueling: bool = setting("DQN: a state's value and its actions' advantages have a head each.")
    clip_errors: bool = setting("DQN: the Huber loss in place of the squared error.")
    target_interval: int = setting("DQN: updates between two moves of the target network.", least=1)
    final_epsilon: float = setting("DQN: the share of random actions at the end.", least=0, most=1)
    exploration_fraction: float = setting("DQN: the share of the schedule in which epsilon falls.", least=0, most=1)


ALGORITHMS: dict[str, type[Algorithm]] = {"a3c": A3C, "ppo": PPO, "sac": SAC, "td3": TD3, "dqn": DQN}


def as_algorithm(algorithm: object) -> Algorithm:
    """The config that a name, a config or a config's class stands for."""
    if isinstance(algorithm, Algorithm):
        return algorithm
    if isinstance(algorithm, type) and issubclass(algorithm, Algorithm):
        return algorithm()
    name = algorithm.__name__ if isinstance(algorithm, type) else str(algorithm)
    if name.lower() not in ALGORITHMS:
        raise ConfigError(f"there is no algorithm {name!r}. {suggestion(name, ALGORITHMS)}")
    return ALGORITHMS[name.lower()]()
