"""Asynchronous reinforcement learning on the computer that you already have.

The names below are the whole public API. They are imported on first use, so `import a3c` is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from a3c.agents.a3c import A3CWorker as A3CWorker
    from a3c.agents.a3c import generalized_advantages as generalized_advantages
    from a3c.agents.ppo import PPOWorker as PPOWorker
    from a3c.config.algorithms import A3C as A3C
    from a3c.config.algorithms import PPO as PPO
    from a3c.config.algorithms import SAC as SAC
    from a3c.config.algorithms import TD3 as TD3
    from a3c.config.run import Network as Network
    from a3c.data.rollout import Rollout as Rollout
    from a3c.envs.atari import AtariEnv as AtariEnv
    from a3c.envs.episodes import Evaluation as Evaluation
    from a3c.errors import ConfigError as ConfigError
    from a3c.errors import Error as Error
    from a3c.errors import WorkerError as WorkerError
    from a3c.exporting import export as export
    from a3c.hogwild.adam import SharedAdam as SharedAdam
    from a3c.loggers import Progress as Progress
    from a3c.plotting import plot as plot
    from a3c.policy import Policy as Policy
    from a3c.policy import evaluate as evaluate
    from a3c.policy import load as load
    from a3c.rendering import play as play
    from a3c.trainer import Result as Result
    from a3c.trainer import Trainer as Trainer
    from a3c.trainer import resume as resume
    from a3c.trainer import train as train

__version__ = "0.1.0"

_NAMES = {
    "agents.a3c": ("A3CWorker", "generalized_advantages"),
    "agents.ppo": ("PPOWorker",),
    "data.rollout": ("Rollout",),
    "exporting": ("export",),
    "config.algorithms": ("A3C", "PPO", "SAC", "TD3"),
    "config.run": ("Network",),
    "envs.atari": ("AtariEnv",),
    "envs.episodes": ("Evaluation",),
    "errors": ("ConfigError", "Error", "WorkerError"),
    "hogwild.adam": ("SharedAdam",),
    "loggers": ("Progress",),
    "plotting": ("plot",),
    "policy": ("Policy", "evaluate", "load"),
    "rendering": ("play",),
    "trainer": ("Result", "Trainer", "resume", "train"),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'a3c' has no attribute {name!r}")
    return getattr(importlib.import_module(f"a3c.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
