"""The keywords of `train`, and the network's settings."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from a3c.config.base import Settings, code_name, setting
from a3c.errors import ConfigError


@dataclass(frozen=True, kw_only=True)
class Network(Settings):
    """The network's shape and inputs. What is left unset comes from the env's preset or its spaces."""

    core: Literal["auto", "traces", "lstm", "gru"] | None = setting(
        "The memory: fixed traces of the inputs, a recurrent layer, or None.", "auto"
    )
    previous_action: bool = setting("Give the network the action that it took last.")
    previous_observation: bool = setting("Give it the observation before this one.")
    previous_reward: bool = setting("Give it the reward that it got last.")
    encoder: Callable[..., Any] | None = setting("A factory of the nn.Module that encodes.", flag=False)
    module: Callable[..., Any] | None = setting("A factory of your own actor-critic.", flag=False)
    hidden_size: int = setting("The width of the hidden layers and of the core.", least=1, most=8192)
    layers: int = setting("Hidden layers in the encoder of vectors.", least=1, most=100)
    activation: Literal["tanh", "relu"] = setting("The activation in the encoder of vectors.")
    separate_critic: bool = setting("Give the critic a network of its own.")
    normalize_observations: bool = setting("Standardise observations by running statistics.")
    image_layout: Literal["auto", "channels_first", "channels_last", "flat"] = setting(
        "Where images keep their channels; 'flat' treats every Box as a vector.", "auto"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in CODE:
            if not isinstance(factory := getattr(self, name), type) and hasattr(factory, "state_dict"):
                raise ConfigError(
                    f"{name} is a module that is already built, but each process builds its own. "
                    "Pass its class, or a function that returns a new one."
                )

    def check(self) -> None:
        """Refuses settings, as the user gave them, that a module of their own would leave without effect."""
        if self.module is not None:
            for name in ("core", "encoder", "hidden_size", "layers", "activation", "separate_critic"):
                if name not in self.unset() and getattr(self, name):
                    raise ConfigError(f"{name} shapes the built-in network, which your module replaces. Drop it.")

    def to_data(self) -> dict[str, Any]:
        data = super().to_data() | {name: code_name(getattr(self, name)) for name in CODE}
        return {name: value for name, value in data.items() if name != "module" or value}


CODE = ("encoder", "module")  # the fields of `Network` that hold the user's code
LIMITS = ("steps", "episodes", "seconds")
ALWAYS_SET = ("workers", "envs_per_worker", "seed", "eval_episodes")  # once a run has started
FIXED_AT_START = ("plain", "n_step", "seed", "schedule_steps", "network", "info_keys", "run_dir", "init_from")
EPISODE_COLUMNS = ("step", "seconds", "worker", "return", "length")
TARGET_WINDOW = 20
_MOST_THREADS = 4096
Activity = Literal["env", "acting", "learning", "waiting"]  # what a worker spends its time on
ACTIVITIES: tuple[Activity, ...] = get_args(Activity)


@dataclass(frozen=True, kw_only=True)
class Run(Settings):
    workers: int = setting("Worker processes; by default, one for each usable core.", least=1, most=4096)
    envs_per_worker: int = setting("Envs that each worker steps as a batch.", least=1, most=65_536)
    env_kwargs: dict[str, Any] | None = setting("Keyword arguments for the env.")
    env_threads: bool = setting("Step each env on its own thread, so that waits for I/O overlap.", False)
    seed: int = setting("Seeds the weights, the envs and the actions; drawn if unset.", least=0)

    steps: int | None = setting("Stop at this many steps, summed over all envs.", least=1)
    episodes: int | None = setting("Stop at this many episodes.", least=1)
    seconds: float | None = setting("Stop after this much training time.", above=0)
    target_return: float | None = setting("Stop when the last 20 training episodes average this.")
    least_evaluation: float | None = setting("The score that confirms target_return; by default, the same.")
    schedule_steps: int | None = setting(
        "The step at which schedules reach their floor; by default, at the limit.", least=1
    )

    network: Network = setting("The network's shape and inputs.", Network(), flag=False)
    worker: Any = setting("A subclass of the algorithm's worker.", flag=False)
    opponent: str | object = setting(
        "In a game, who has the other seats: 'random', a run folder, or file.py:function. By default, self-play."
    )
    demonstrations: str | object = setting("Episodes to learn from first: a file from `a3c record`.")
    info_keys: tuple[str, ...] = setting("Keys of `info` to record with each episode.", ())

    eval_env: Any = setting("The env to evaluate on, if not the training env.")
    eval_every: int | Literal["auto"] | None = setting(
        "Steps between evaluations; 'auto' spends 3% of the machine; None starts no evaluator.", "auto", least=1
    )
    eval_episodes: int = setting("Episodes in an evaluation.", least=1, most=100_000)
    eval_max_steps: int | None = setting("Cut an evaluation episode short at this length.", least=1)

    run_dir: str | None = setting("The run folder; by default a new one under runs/.")
    checkpoint_every: float = setting("Seconds between checkpoints.", 30.0, above=0)
    keep_checkpoints: int = setting("Numbered checkpoints to keep beside the latest and best.", 0, least=0, most=10**9)
    init_from: str | None = setting("Start from the weights of this run folder or checkpoint.")

    callbacks: tuple[Callable[..., Any], ...] = setting("Each is given progress records.", (), flag=False)
    loggers: tuple[Any, ...] = setting("Each is given the rows of the logs.", (), flag=False)
    tensorboard: bool = setting("Also write the logs for TensorBoard, in the run folder.", False)
    quiet: bool = setting("Print nothing.", False)

    device: str = setting("Where workers compute: cpu, cuda or cuda:N.", "cpu")
    eval_device: str = setting("Where the evaluator computes.", "cpu")
    backend: Literal["local", "inline", "ray"] = setting(
        "Workers are processes, turns in the caller's process, or Ray actors.", "local"
    )
    ray_address: str | None = setting("The Ray cluster's HOST:PORT, or auto; if unset, a local one is started.")
    max_lag: int | None = setting("On Ray, drop a gradient whose weights are more updates old than this.", least=0)
    max_restarts: int = setting("Failed children to replace before the run gives up.", 3, least=0)
    env_timeout: float | None = setting(
        "Seconds after which a silent child counts as hung; None waits for ever.", 300.0, above=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("device", "eval_device"):
            if not re.fullmatch(r"cpu|cuda(:\d+)?", value := getattr(self, name)):
                raise ConfigError(f"{name} must be 'cpu', 'cuda' or 'cuda:N', not {value!r}.")
        if not isinstance(self.worker, type | None):
            raise ConfigError(
                f"worker takes a subclass of a3c.A3CWorker or a3c.PPOWorker, not {self.worker!r:.60}. "
                "Did you mean 'workers', their number?"
            )
        for logger in self.loggers:
            if isinstance(logger, type) or not all(callable(getattr(logger, name, None)) for name in ("log", "close")):
                raise ConfigError(f"loggers holds {logger!r:.60}. Give objects that have log(table, row) and close().")
        if self.env_threads and (self.envs_per_worker or 0) > _MOST_THREADS:
            raise ConfigError(
                f"with env_threads, envs_per_worker must be at most {_MOST_THREADS}. Add workers instead."
            )
        taken = set(EPISODE_COLUMNS)
        for key in self.info_keys:
            if key.strip().lower() in taken:
                raise ConfigError(
                    f"info_keys holds {key!r}, which is already a column of episodes.csv. "
                    "Report that value under another key."
                )
            taken.add(key.strip().lower())

    @property
    def limited(self) -> bool:
        return any(getattr(self, name) is not None for name in LIMITS)

    def progress(self, steps: int, episodes: int, seconds: float) -> float:
        """How far schedules have come, from 0 to 1: towards `schedule_steps`, or else the limit that is nearest."""
        if self.schedule_steps:
            return min(1, steps / self.schedule_steps)
        counts = (steps, self.steps), (episodes, self.episodes), (seconds, self.seconds)
        return min(1, max((count / limit for count, limit in counts if limit), default=1))

    @property
    def start_timeout(self) -> float:
        """A slow start is not a hang, but one that never ends is."""
        return math.inf if self.env_timeout is None else max(600.0, 2 * self.env_timeout)
