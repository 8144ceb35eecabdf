"""What fills the settings that the user left unset: first an env's preset, then the defaults for its kind."""

import dataclasses
import secrets
from typing import Any

from a3c.errors import ConfigError
from a3c.settings.algorithms import Algorithm
from a3c.settings.machine import usable_cores
from a3c.settings.run import Run

Values = dict[str, Any]

# Each table maps "all", or an algorithm's name, to settings of the run, the network and the algorithm.
_DEFAULTS: dict[str, Values] = {
    "all": {
        "steps": 1_000_000,
        "envs_per_worker": 8,
        "eval_episodes": 10,
        "core": None,
        "previous_action": False,
        "previous_observation": False,
        "previous_reward": False,
        "hidden_size": 64,
        "layers": 2,
        "activation": "tanh",
        "separate_critic": False,
        "normalize_observations": True,
        "gamma": 0.99,
        "learning_rate": 1e-3,
        "learning_rate_floor": 0.1,
        "adam_beta1": 0.9,
        "adam_beta2": 0.99,
        "adam_eps": 1e-6,
        "max_grad_norm": 5.0,
        "rewards": "scale",
        "rollout_length": 16,
        "gae_lambda": 0.9,
        "value_coefficient": 2.0,
        "entropy_coefficient": 0.01,
        "entropy_floor": 0.1,
        "barrier_coefficient": 0.0,
        "normalize_advantages": True,
        "whiten_gradients": False,
    },
    "a3c": {"core": "lstm"},  # nothing tells whether an unknown env needs memory
}
_IMAGES: dict[str, Values] = {"all": {"hidden_size": 128, "activation": "relu", "separate_critic": False}}
_ATARI: dict[str, Values] = {
    "all": {
        "steps": 10_000_000,
        "envs_per_worker": 16,
        "eval_episodes": 5,
        "core": "lstm",
        "previous_observation": True,
        "rewards": "clip",
        "whiten_gradients": True,
        "learning_rate": 1.5e-3,
        "entropy_coefficient": 0.003,
        "barrier_coefficient": 0.015,
        "entropy_floor": 0.15,
    },
    "a3c": {"rollout_length": 8},
}
_FULLY_OBSERVED: Values = {"core": None, "separate_critic": True}
_PRESETS: dict[str, dict[str, Values]] = {
    "pong": {"all": {"steps": 4_000_000, "schedule_steps": 1_800_000, "target_return": 18.0}},
    "CartPole-v1": {"all": {**_FULLY_OBSERVED, "steps": 500_000, "target_return": 475.0}},
    # No target: good training returns come well before the greedy policy is right in every rare state.
    "Taxi-v4": {"all": {**_FULLY_OBSERVED, "steps": 200_000}},
}
# With these, a run needs no more than the limit that the user gave.
_STOP_RULES = ("steps", "target_return")


def resolve(run: Run, algorithm: Algorithm, preset: str, images: bool, atari: bool) -> tuple[Run, Algorithm]:
    """The configs with no field unset, except limits that do not apply.

    Args:
        preset: the env's id, or an Atari game's name.
    """
    values: Values = {"workers": usable_cores(), "seed": secrets.randbelow(2**31)}
    for table in (_DEFAULTS, _IMAGES if images else {}, _ATARI if atari else {}, _PRESETS.get(preset, {})):
        values |= table.get("all", {}) | table.get(algorithm.name, {})
    values.setdefault("schedule_steps", run.steps or values["steps"])
    if run.limited:
        values = {name: value for name, value in values.items() if name not in _STOP_RULES}
    if algorithm.critic_learning_rate is not None:
        if run.network.separate_critic is False:
            raise ConfigError("critic_learning_rate needs a critic of its own: drop separate_critic=False.")
        values["separate_critic"] = True
    algorithm = algorithm.filled(values)
    algorithm = algorithm.filled({"critic_learning_rate": algorithm.learning_rate})
    return dataclasses.replace(run, network=run.network.filled(values)).filled(values), algorithm
