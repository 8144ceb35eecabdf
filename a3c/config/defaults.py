"""What fills the settings that the user left unset: first an env's preset, then the defaults for its kind."""

import dataclasses
import secrets
from typing import Any

from a3c.config.algorithms import ALGORITHMS, Algorithm
from a3c.config.machine import usable_cores
from a3c.config.run import Run

Values = dict[str, Any]

# Each table maps "all", a family or an algorithm's name to settings of the run, the network and the algorithm.
_DEFAULTS: dict[str, Values] = {
    "all": {
        "eval_episodes": 10,
        "previous_action": False,
        "previous_observation": False,
        "previous_reward": False,
        "layers": 2,
        "activation": "relu",
        "separate_critic": True,
        "normalize_observations": True,
        "rewards": "scale",
    },
    "on-policy": {
        "steps": 1_000_000,
        "envs_per_worker": 8,
        "core": "traces",  # nothing tells whether an unknown env needs memory
        "hidden_size": 64,
        "rollout_length": 32,
        "gamma": 0.995,
        "gae_lambda": 0.95,
        "adapt_horizon": True,
        "learning_rate": 5e-3,
        "learning_rate_floor": 0.1,
        "target_kl": 0.08,
        "adam_beta1": 0.5,
        "adam_beta2": 0.99,
        "adam_eps": 1e-6,
        "max_grad_norm": 5.0,
        "value_coefficient": 2.0,
        "entropy_coefficient": 0.003,
        "barrier_coefficient": 0.01,
        "entropy_floor": 0.1,
        "overshoot_coefficient": 0.1,
        "novelty_coefficient": 0.05,
        "normalize_advantages": True,
        "whiten_gradients": True,
        "noise_color": 0.0,
    },
    "a3c": {"pull_before_learning": True, "replays": 0, "replay_size": 50_000},
    "ppo": {
        "rollout_length": 64,
        "gae_lambda": 0.92,
        "learning_rate": 3e-3,
        "epochs": 4,
        "minibatches": 2,
        "clip_range": 0.3,
    },
    "off-policy": {
        "steps": 200_000,
        "workers": 1,
        "envs_per_worker": 1,
        "core": None,
        "hidden_size": 128,
        "gamma": 0.99,
        "learning_rate": 1e-3,
        "learning_rate_floor": 0.3,
        "adam_beta1": 0.5,
        "adam_beta2": 0.999,
        "adam_eps": 1e-8,
        "max_grad_norm": 10.0,
        "noise_color": 0.0,
        "batch_size": 128,
        "updates_per_step": 1.0,
        "free_running": False,
        "warmup_steps": 1000,
        "adapt_warmup": True,
        "replay_size": 200_000,
        "replay_recency": 1.0,
        "save_replay": True,
        "tau": 0.01,
        "exploration_noise": 0.2,
        "target_noise": 0.2,
        "policy_delay": 2,
    },
}
# An encoder of the user's, or of images: a second one would double the cost, and traces of pixels would be too wide.
_ENCODED: dict[str, Values] = {
    "on-policy": {"separate_critic": False, "value_coefficient": 0.5, "learning_rate": 2e-3},
    "a3c": {"core": "lstm"},
    "ppo": {"core": None},
}
_IMAGES: dict[str, Values] = {
    "all": {"hidden_size": 128},
    "off-policy": {"batch_size": 64, "updates_per_step": 0.25, "replay_size": 20_000},
}
# Images of a few cells, each with a meaning. Two narrow towers cost little there, and learn sooner than a shared one.
_GRIDS: dict[str, Values] = {
    "ppo": {
        "separate_critic": True,
        "hidden_size": 64,
        "gamma": 0.99,
        "gae_lambda": 0.9,
        "learning_rate": 3e-3,
        "rollout_length": 32,
        "epochs": 3,
        "minibatches": 1,
    },
}
_ATARI: dict[str, Values] = {
    "all": {
        "steps": 10_000_000,
        "eval_episodes": 4,  # one for each frame of a step that a game can start on
        "previous_observation": True,
        "rewards": "clip",
    },
    "on-policy": {
        "core": "lstm",
        "gamma": 0.99,
        "adapt_horizon": False,
        "target_kl": 0.0,
        "novelty_coefficient": 0.0,
        "value_coefficient": 2.0,
        "barrier_coefficient": 0.015,
        "entropy_floor": 0.05,
    },
    # A reward often comes tens of steps after the action that earned it. Long rollouts and a high lambda credit that
    # action before the critic can.
    "a3c": {
        "envs_per_worker": 12,  # with fewer, acting costs too much; with more, a worker passes 400 MB
        "gae_lambda": 0.98,
        "schedule_steps": 600_000,
        "learning_rate": 4.5e-3,
        "learning_rate_floor": 0.25,
        "pull_before_learning": False,
    },
    "ppo": {
        "rollout_length": 32,
        "gae_lambda": 0.9,
        "learning_rate": 3.5e-3,
        "learning_rate_floor": 0.3,
        "schedule_steps": 450_000,
        "epochs": 1,
        "clip_range": 0.2,
    },
}
_PONG: Values = {"steps": 4_000_000, "target_return": 18.0}
# Where returns are noisy, or the greedy policy lags them, a target would be met too early: those run to a limit.
_PRESETS: dict[str, dict[str, Values]] = {
    # A greedy policy may win from most starts and lose from the rest, however well training goes.
    "pong": {"all": {**_PONG, "least_evaluation": 18.0}},
    "sticky pong": {"all": _PONG},
    "CartPole-v1": {"all": {"steps": 500_000, "target_return": 475.0}},
    "Acrobot-v1": {"a3c": {"steps": 200_000}, "ppo": {"steps": 60_000}},
    "Pendulum-v1": {"a3c": {"steps": 300_000}, "ppo": {"steps": 220_000}, "off-policy": {"steps": 10_000}},
    "MountainCarContinuous-v0": {"all": {"steps": 60_000}},
    "Taxi-v4": {"all": {"steps": 200_000}},
}
# For a stored run that lacks a setting: the value that gives the behaviour from before there was one.
FORMERLY: Values = {
    "noise_color": 0.0,
    "pull_before_learning": False,
    "adapt_horizon": False,
    "target_kl": 0.0,
    "novelty_coefficient": 0.0,
    "overshoot_coefficient": 0.0,
    "adapt_warmup": False,
    "policy_delay": 1,
    "replay_recency": 0.0,
    "replays": 0,
    "replay_size": 50_000,
}
# What the user gives is not adapted, unless they ask for that too.
_FIXING: dict[str, Values] = {
    "gamma": {"adapt_horizon": False},
    "gae_lambda": {"adapt_horizon": False},
    "learning_rate": {"target_kl": 0.0},
    "warmup_steps": {"adapt_warmup": False},
}
_MOST_LEARNERS = 2  # by default: more have not been measured
_FEW_WORKERS, _FEW_ENVS = 2, 4
_WIDE, _WIDE_MINIBATCH = 64, 2048  # envs of a vector env; steps
_LEARNING_SHARE = 0.25  # of a worker's time
# With these, a run needs no more than the limit that the user gave.
_STOP_RULES = ("steps", "target_return")


def usual_workers(algorithm: Algorithm, cores: int) -> int:
    """As far as that is known without the env."""
    return int(_DEFAULTS.get(algorithm.family, {}).get("workers", cores))


def resolve(
    run: Run,
    algorithm: Algorithm,
    preset: str,
    images: bool,
    atari: bool,
    cores: int,
    fresh_pulls: bool = True,
    grids: bool = False,
    vector: bool = False,
    agents: int = 1,
) -> tuple[Run, Algorithm]:
    """The configs with no field unset, except limits that do not apply.

    Args:
        preset: the env's id, or an Atari game's name.
        cores: that workers may use, here or on a cluster.
        fresh_pulls: whether a pull gives the newest weights, and not just those that answered the last push.
        grids: whether all of the images are small.
        vector: whether a worker's envs are one vector env.
        agents: the most that play in one env.
    """
    values: Values = {"workers": cores, "seed": secrets.randbelow(2**31)}
    values["learners"] = min(usable_cores(), _MOST_LEARNERS)
    workers = run.workers or cores
    given = run.given() | algorithm.given()
    own_code = run.network.encoder is not None or run.network.module is not None
    for table in (
        _DEFAULTS,
        _ENCODED if images or own_code else {},
        _IMAGES if images else {},
        _GRIDS if images and grids and not own_code else {},
        _ATARI if atari else {},
        _PRESETS.get(preset, {}),
    ):
        for key in ("all", algorithm.family, algorithm.name):
            values |= table.get(key, {})
    for name in given.keys() & _FIXING.keys():
        values |= _FIXING[name]
    if rule := _RULES.get(algorithm.family):
        values |= rule(values, given, workers, atari, fresh_pulls)
    values["envs_per_worker"] = -(-values["envs_per_worker"] // agents)
    if vector and "rollout_length" in values:
        values |= _for_a_wide_batch(values, given)
    values.setdefault("schedule_steps", run.steps or values["steps"])
    target = run.target_return if run.limited or run.target_return is not None else values.get("target_return")
    if target != values.get("target_return") or run.eval_every is None:
        values.pop("least_evaluation", None)  # it belongs to the preset's own target
    if run.limited:
        values = {name: value for name, value in values.items() if name not in _STOP_RULES}
    if algorithm.critic_learning_rate is not None:
        values["separate_critic"] = True
    if run.network.module is not None:
        values |= {"core": None, "separate_critic": False}
    algorithm = algorithm.filled(values)
    algorithm = algorithm.filled({"critic_learning_rate": algorithm.learning_rate})
    return dataclasses.replace(run, network=run.network.filled(values)).filled(values), algorithm


def stored_algorithm(data: Values) -> Algorithm:
    settings = dict(data)
    return ALGORITHMS[settings.pop("name")].from_data(settings).filled(FORMERLY)


def changed(algorithm: Algorithm, changes: Values) -> Algorithm:
    """For a resume. What follows from a setting in a new run follows here too."""
    values: Values = {}
    for name in changes.keys() & _FIXING.keys():
        values |= {fixed: value for fixed, value in _FIXING[name].items() if fixed in algorithm.names()}
    if "learning_rate" in changes and algorithm.critic_learning_rate == algorithm.learning_rate:
        values["critic_learning_rate"] = changes["learning_rate"]
    return dataclasses.replace(algorithm, **values | changes)


def _for_a_wide_batch(values: Values, given: Values) -> Values:
    """Long rollouts of so many envs would leave few updates. Fresh steps are cheap there, so fewer are reused."""
    envs, length = (values | given)["envs_per_worker"], values["rollout_length"]
    if envs < _WIDE:
        return {}
    length = given.get("rollout_length", max(length // 4, length * _WIDE // (2 * envs)))
    return {"rollout_length": length, "epochs": 2, "minibatches": max(2, envs * length // _WIDE_MINIBATCH)}


def _for_many_workers(values: Values, given: Values, workers: int, atari: bool, fresh_pulls: bool) -> Values:
    """What changes in defaults that were tuned with two workers.

    A gradient comes `workers - 1` updates late, and Adam's momentum delays it by beta1 / (1 - beta1) more. Momentum
    gives way so that the sum stays as it was; when none is left, the rate falls.

    Much of that lag arises while a worker acts, so a pull before learning spares its rate. Many workers also take
    smaller rollouts, since the policy improves on itself only once for all the rollouts that are under way.

    What the user has `given` takes the place of the default that it overrides, and the rest follows from it.
    """
    if workers <= _FEW_WORKERS:
        return {}
    lag: float = workers - 1
    usual_delay = 1 + values["adam_beta1"] / (1 - values["adam_beta1"])
    by_momentum = max(0, usual_delay - lag)
    changes: Values = {"adam_beta1": round(by_momentum / (1 + by_momentum), 3)}
    changes |= _smaller_rollouts(values, given, workers, atari)
    if atari and "epochs" not in values:  # A3C, whose small pushes bear less noise
        changes |= {"pull_before_learning": fresh_pulls, "gae_lambda": 0.97, "learning_rate_floor": 0.3}
    if atari or "epochs" in values:  # no pull makes up for steps so large, or for several passes side by side
        return changes | {"learning_rate": _rounded(values["learning_rate"] * (_FEW_WORKERS / workers) ** 0.5)}
    if fresh_pulls and given.get("pull_before_learning", True):
        lag *= _LEARNING_SHARE
    return changes | {"learning_rate": _rounded(values["learning_rate"] * min(1, usual_delay / lag) ** 0.5)}


def _rounded(rate: float) -> float:
    return float(f"{rate:.3g}")


def _smaller_rollouts(values: Values, given: Values, workers: int, atari: bool) -> Values:
    """From 4 workers on, fewer envs; from 8 on, also half the steps. Less would cost too much speed."""
    changes: Values = {}
    if workers >= 2 * _FEW_WORKERS and not given.get("env_threads"):  # envs that wait do so side by side
        changes["envs_per_worker"] = _FEW_ENVS
    if workers >= 4 * _FEW_WORKERS and not atari:  # whose rewards come late
        changes["rollout_length"] = values["rollout_length"] // 2
    if changes and not given.keys() & {"envs_per_worker", "rollout_length"}:
        changes["minibatches"] = 1
    return changes


_RULES = {"on-policy": _for_many_workers}
