"""The keywords of `train`."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from a3c.errors import ConfigError
from a3c.settings.base import Settings, setting
from a3c.settings.network import Network

LIMITS = ("steps", "episodes", "seconds")
ALWAYS_SET = ("workers", "envs_per_worker", "seed", "schedule_steps", "eval_episodes")  # once a run has started
FIXED_AT_START = ("seed", "schedule_steps", "network", "info_keys", "run_dir", "init_from")
EPISODE_COLUMNS = ("step", "seconds", "worker", "return", "length")
TARGET_WINDOW = 20


@dataclass(frozen=True, kw_only=True)
class Run(Settings):
    workers: int | None = setting("Worker processes; by default, one for each usable core.", least=1)
    envs_per_worker: int | None = setting("Envs that each worker steps as a batch.", least=1)
    env_kwargs: dict[str, Any] | None = setting("Keyword arguments for the env.")
    env_threads: bool = setting("Step each env on its own thread, so that waits for I/O overlap.", False)
    seed: int | None = setting("Seeds the weights, the envs and the actions; drawn if unset.", least=0)

    steps: int | None = setting("Stop at this many steps, summed over all envs.", least=1)
    episodes: int | None = setting("Stop at this many episodes.", least=1)
    seconds: float | None = setting("Stop after this much training time.", above=0)
    target_return: float | None = setting("Stop when the last 20 training episodes average this.")
    least_evaluation: float | None = setting("Go on past target_return until an evaluation has scored this.")
    schedule_steps: int | None = setting("The step at which schedules reach their floor.", least=1)

    network: Network = setting("The network's shape and inputs.", Network(), flag=False)
    info_keys: tuple[str, ...] = setting("Keys of `info` to record with each episode.", ())

    eval_env: Any = setting("The env to evaluate on, if not the training env.")
    eval_every: int | Literal["auto"] | None = setting(
        "Steps between evaluations; 'auto' spends 3% of the machine; None starts no evaluator.", "auto", least=1
    )
    eval_episodes: int | None = setting("Episodes in an evaluation.", least=1)
    eval_max_steps: int | None = setting("Cut an evaluation episode short at this length.", least=1)

    run_dir: str | None = setting("The run folder; by default a new one under runs/.")
    checkpoint_every: float = setting("Seconds between checkpoints.", 30.0, above=0)
    keep_checkpoints: int = setting("Numbered checkpoints to keep beside the latest and best.", 0, least=0)
    init_from: str | None = setting("Start from the weights of this run folder or checkpoint.")

    callbacks: tuple[Callable[..., Any], ...] = setting("Each is given progress records.", (), flag=False)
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

    @property
    def start_timeout(self) -> float:
        """A slow start is not a hang, but one that never ends is."""
        return math.inf if self.env_timeout is None else max(600.0, 2 * self.env_timeout)
