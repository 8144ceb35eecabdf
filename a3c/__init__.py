"""Asynchronous reinforcement learning on the computer that you already have.

The names below are the whole public API. They are imported on first use, so `import a3c` is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from a3c.algorithms.losses import generalized_advantages as generalized_advantages
    from a3c.errors import ConfigError as ConfigError
    from a3c.errors import Error as Error
    from a3c.errors import WorkerError as WorkerError
    from a3c.experience.agent import Policy as Policy
    from a3c.experience.atari import AtariEnv as AtariEnv
    from a3c.experience.evaluation import Evaluation as Evaluation
    from a3c.hogwild.adam import SharedAdam as SharedAdam
    from a3c.policy import evaluate as evaluate
    from a3c.policy import load as load
    from a3c.records.plots import plot as plot
    from a3c.records.progress import Progress as Progress
    from a3c.settings.algorithms import A3C as A3C
    from a3c.settings.algorithms import PPO as PPO
    from a3c.settings.algorithms import SAC as SAC
    from a3c.settings.algorithms import TD3 as TD3
    from a3c.settings.network import Network as Network
    from a3c.trainer import Result as Result
    from a3c.trainer import Trainer as Trainer
    from a3c.trainer import resume as resume
    from a3c.trainer import train as train

__version__ = "0.1.0"

_NAMES = {
    "algorithms.losses": ("generalized_advantages",),
    "errors": ("ConfigError", "Error", "WorkerError"),
    "experience.agent": ("Policy",),
    "experience.atari": ("AtariEnv",),
    "experience.evaluation": ("Evaluation",),
    "hogwild.adam": ("SharedAdam",),
    "policy": ("evaluate", "load"),
    "records.plots": ("plot",),
    "records.progress": ("Progress",),
    "settings.algorithms": ("A3C", "PPO", "SAC", "TD3"),
    "settings.network": ("Network",),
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
