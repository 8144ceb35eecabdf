"""What fills the settings that the user left unset: first an env's preset, then the defaults for its kind."""

import dataclasses
import secrets
from typing import Any

from a3c.config.algorithms import ALGORITHMS, Algorithm
from a3c.config.machine import usable_cores
from a3c.config.run import Run

Values = dict[str, Any]

# Each table maps "all", a family or an algorithm's name to settings of the run, the network and the algorithm.
_COMMON: dict[str, Values] = {
    "all": {
        "eval_episodes": 10,
        "previous_action": False,
        "previous_observation": False,
        "previous_reward": False,
        "layers": 2,
        "activation": "relu",
        "separate_critic": True,
        "noise_color": 0.0,
        "imitation_coefficient": 0.0,
    },
    "on-policy": {"steps": 1_000_000, "envs_per_worker": 8, "discrete_noise_color": 0.0},
    "off-policy": {
        "steps": 200_000,
        "workers": 1,
        "envs_per_worker": 1,
        "core": None,
        "updates_per_step": 1.0,
        "free_running": False,
        "warmup_steps": 1000,
        "save_replay": True,
        "target_noise": 0.2,
        "n_step": 1,
        "demonstration_share": 0.25,
        "pretraining_updates": 2000,
    },
    "dqn": {"updates_per_step": 0.25, "exploration_fraction": 0.1},
}
_ATARI_COMMON: dict[str, Values] = {
    "all": {
        "steps": 10_000_000,
        "eval_episodes": 4,  # one for each frame of a step that a game can start on
        "previous_observation": True,
        "rewards": "clip",
    },
}
_TUNED: dict[str, Values] = {
    "all": {"normalize_observations": True, "rewards": "scale"},
    "on-policy": {
        "core": "traces",  # nothing tells whether an unknown env needs memory
        "hidden_size": 64,
        "rollout_length": 32,
        "gamma": 0.995,
        "gae_lambda": 0.95,
        "adapt_horizon": True,
        "learning_rate": 5e-3,
        "learning_rate_floor": 0.1,
        "target_kl": 0.16,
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
        "full_rate_workers": 2,  # no setting: see `_scaled`
    },
    # Most of a gradient's delay arises while its worker acts, and the pull before learning removes that part.
    "a3c": {"pull_before_learning": True, "full_rate_workers": 9},
    "ppo": {
        "rollout_length": 64,
        "gae_lambda": 0.92,
        "learning_rate": 3e-3,
        "epochs": 4,
        "minibatches": 2,
        "clip_range": 0.3,
        "noise_color": 0.5,  # with white noise, one seed in three learns to stand still in Hopper
    },
    "off-policy": {
        "hidden_size": 128,
        "gamma": 0.99,
        "learning_rate": 1e-3,
        "learning_rate_floor": 0.3,
        "adam_beta1": 0.5,
        "adam_beta2": 0.999,
        "adam_eps": 1e-8,
        "max_grad_norm": 10.0,
        "batch_size": 128,
        "adapt_warmup": True,
        "replay_size": 200_000,
        "replay_recency": 1.0,
        "tau": 0.01,
        "policy_delay": 2,
        "initial_temperature": 0.01,
        "exploration_noise": 0.2,
    },
    "sac": {"n_step": 3},  # with single steps, it hovers on LunarLander for 50k steps and more
    "dqn": {
        "envs_per_worker": 4,
        "updates_per_step": 0.5,
        "adapt_warmup": False,
        "n_step": 3,
        "double_q": True,
        "dueling": True,
        "clip_errors": False,
        "tau": 0.04,
        "target_interval": 1,
        "final_epsilon": 0.02,
        "learning_rate_floor": 0.1,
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
    "off-policy": {"batch_size": 64, "updates_per_step": 0.25, "replay_size": 20_000, "tau": 0.01},
}
# Images of a few cells, each with a meaning. For PPO, two narrow towers learn sooner than a shared one.
_GRIDS: dict[str, Values] = {
    "on-policy": {"hidden_size": 64},
    "ppo": {
        "separate_critic": True,
        "gamma": 0.99,
        "gae_lambda": 0.9,
        "learning_rate": 4e-3,
        "rollout_length": 32,
        "epochs": 2,
        "minibatches": 1,
    },
}
_ATARI: dict[str, Values] = {
    "on-policy": {
        "core": "lstm",
        "gamma": 0.99,
        "adapt_horizon": False,
        "target_kl": 0.0,
        "novelty_coefficient": 0.0,
        "discrete_noise_color": 0.8,  # one step of four frames changes little, so exploration must last for many
        "value_coefficient": 2.0,
        "barrier_coefficient": 0.015,
        "entropy_floor": 0.05,
        "full_rate_workers": 2,
        # A reward often comes tens of steps after its cause. With shorter rollouts, Pong settles for long rallies.
        "rollout_length": 32,
        "least_rollout_length": 32,
    },
    "a3c": {"gae_lambda": 0.96, "learning_rate": 4e-3},
    "ppo": {"gae_lambda": 0.9, "learning_rate": 3e-3, "epochs": 1, "clip_range": 0.2},
}
# Turn-based games. A rollout has a sequence for each seat, and a game is short.
_GAMES: dict[str, Values] = {
    "all": {"eval_episodes": 100},
    "on-policy": {
        "envs_per_worker": 16,
        "rollout_length": 16,
        "novelty_coefficient": 0.0,
        # A policy that keeps some chance in its moves meets more positions, and settles where it would else cycle.
        "entropy_coefficient": 0.08,
        "entropy_floor": 1.0,
        "hidden_size": 128,
        "learning_rate": 4e-3,
        "learning_rate_floor": 0.02,  # the last, small steps damp what cycling is left
    },
    "ppo": {"epochs": 3},
}
_PONG: Values = {"steps": 1_200_000, "target_return": 18.0}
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
# For `plain=True`: the papers' settings, in place of `_TUNED` and the tables that amend it.
_PLAIN: dict[str, Values] = {
    "all": {
        "normalize_observations": False,
        "rewards": "raw",
        "gamma": 0.99,
        "learning_rate_floor": 1.0,
        "adam_beta1": 0.9,
        "adam_beta2": 0.999,
        "adam_eps": 1e-8,
    },
    "on-policy": {
        "value_coefficient": 0.5,
        "entropy_floor": 1.0,
        **dict.fromkeys(("adapt_horizon", "normalize_advantages", "whiten_gradients", "pull_before_learning"), False),
        **dict.fromkeys(("target_kl", "barrier_coefficient", "overshoot_coefficient", "novelty_coefficient"), 0.0),
    },
    "a3c": {
        "core": "lstm",
        "separate_critic": False,
        "hidden_size": 128,
        "rollout_length": 20,
        "gae_lambda": 1.0,
        "learning_rate": 1e-3,
        "max_grad_norm": 40.0,
        "entropy_coefficient": 0.01,
    },
    "ppo": {
        "core": None,
        "hidden_size": 64,
        "activation": "tanh",
        "rollout_length": 256,
        "gae_lambda": 0.95,
        "learning_rate": 3e-4,
        "max_grad_norm": 0.5,
        "entropy_coefficient": 0.0,
        "epochs": 10,
        "minibatches": 32,
        "clip_range": 0.2,
    },
    "off-policy": {
        "learners": 1,
        "hidden_size": 256,
        "max_grad_norm": 1e9,
        "adapt_warmup": False,
        "replay_size": 1_000_000,
        "replay_recency": 0.0,
        "tau": 0.005,
    },
    "sac": {"learning_rate": 3e-4, "batch_size": 256, "policy_delay": 1, "initial_temperature": 1.0},
    "td3": {"learning_rate": 1e-3, "batch_size": 100, "policy_delay": 2, "exploration_noise": 0.1},
    "dqn": {
        **dict.fromkeys(("double_q", "dueling"), False),
        "clip_errors": True,
        "learning_rate": 2.5e-4,
        "batch_size": 32,
        "tau": 1.0,
        "target_interval": 250,
        "final_epsilon": 0.1,
    },
}
_PLAIN_IMAGES: dict[str, Values] = {
    "all": {"normalize_observations": True, "hidden_size": 128},
    "ppo": {  # the paper's for Atari
        "separate_critic": False,
        "rollout_length": 128,
        "learning_rate": 2.5e-4,
        "entropy_coefficient": 0.01,
        "epochs": 3,
        "minibatches": 4,
        "clip_range": 0.1,
    },
    "off-policy": {"replay_size": 20_000},
    "dqn": {"target_interval": 2500},
}
# With demonstrations, plain or not. A policy that starts with a teacher's skill needs no random start.
_TAUGHT: dict[str, Values] = {
    "on-policy": {"imitation_coefficient": 5.0},
    "off-policy": {"imitation_coefficient": 1.0, "warmup_steps": 0},
    "dqn": {"exploration_fraction": 0.0},
}
SET_BY_DEMONSTRATIONS = {name for values in _TAUGHT.values() for name in values}

# How the defaults of A3C and PPO, which were tuned with two workers, follow the run's size. `_scaled` reads these.
# A gradient comes about `workers - 1` updates late, and Adam's momentum would delay it further.
_MANY_WORKERS: dict[str, Values] = {"on-policy": {"adam_beta1": 0.0}}
_FEW_WORKERS, _FEW_ENVS = 2, 4
_WIDE, _WIDE_MINIBATCH = 64, 2048  # envs of a vector env; steps
_MOST_LEARNERS = 2  # by default: more have not been measured
# With these, a run needs no more than the limit that the user gave.
_STOP_RULES = ("steps", "target_return")


def usual_workers(algorithm: Algorithm, cores: int) -> int:
    """As far as that is known without the env."""
    return int(_COMMON.get(algorithm.family, {}).get("workers", cores))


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
    turns: bool = False,
) -> tuple[Run, Algorithm]:
    """The configs with no field unset, except limits that do not apply.

    Args:
        preset: the env's id, or an Atari game's name.
        cores: that workers may use, here or on a cluster.
        fresh_pulls: whether a pull gives the newest weights, and not just those that answered the last push.
        grids: whether all of the images are small.
        vector: whether a worker's envs are one vector env.
        agents: the most that play in one env.
        turns: whether those take turns.
    """
    workers, given = run.workers or cores, run.given() | algorithm.given()
    own_code, many = run.network.encoder is not None or run.network.module is not None, workers > _FEW_WORKERS
    tuned = [
        (_TUNED, True),
        (_ENCODED, images or own_code),
        (_IMAGES, images),
        (_GRIDS, images and grids and not own_code),
        (_ATARI, atari),
        (_GAMES, turns),
        (_MANY_WORKERS, many),
    ]
    learning = [(_PLAIN, True), (_PLAIN_IMAGES, images)] if algorithm.plain else tuned
    values: Values = {"workers": cores, "learners": min(usable_cores(), _MOST_LEARNERS)}
    values["seed"] = secrets.randbelow(2**31)
    last = [(_ATARI_COMMON, atari), (_PRESETS.get(preset, {}), True)]
    for table, applies in ((_COMMON, True), *learning, *last):
        values |= _entries(table, algorithm) if applies else {}
    if atari and not fresh_pulls:  # its large network makes a pull dear, and there it would bring nothing newer
        values["pull_before_learning"] = False
    if "full_rate_workers" in values:
        values |= _scaled(values, given, workers, fresh_pulls, vector)
    if not turns:  # where all agents act at once, fewer envs give as large a batch
        values["envs_per_worker"] = -(-values["envs_per_worker"] // agents)
    values |= _implied(given)

    target = run.target_return if run.limited or run.target_return is not None else values.get("target_return")
    if target != values.get("target_return") or run.eval_every is None:
        values.pop("least_evaluation", None)  # it belongs to the preset's own target
    if run.episodes is None and run.seconds is None:  # so that a resume with more steps does not stretch the schedule
        values.setdefault("schedule_steps", run.steps or values["steps"])
    if run.limited:
        values = {name: value for name, value in values.items() if name not in _STOP_RULES}
    if run.network.module is not None:
        values |= {"core": None, "separate_critic": False}
    algorithm = algorithm.filled(values)
    algorithm = algorithm.filled({"critic_learning_rate": algorithm.learning_rate})
    return dataclasses.replace(run, network=run.network.filled(values)).filled(values), algorithm


def if_taught(algorithm: Algorithm) -> Values:
    """What replaces the defaults of `resolve` once demonstrations have been read, and found to be of use."""
    return {name: value for name, value in _entries(_TAUGHT, algorithm).items() if name in algorithm.unset()}


def _entries(table: dict[str, Values], algorithm: Algorithm) -> Values:
    return table.get("all", {}) | table.get(algorithm.family, {}) | table.get(algorithm.name, {})


def _scaled(values: Values, given: Values, workers: int, fresh_pulls: bool, vector: bool) -> Values:
    """The rule that scales the defaults to the number of workers and envs.

    Beyond `full_rate_workers`, the rate falls with the square root of the workers, since gradients come later. And the
    policy improves on itself only once for all the rollouts that are under way, so more of those are made smaller.
    """
    tolerated = values["full_rate_workers"] if fresh_pulls else _FEW_WORKERS
    rate = float(f"{values['learning_rate'] * min(1, tolerated / workers) ** 0.5:.3g}")
    envs, length = values["envs_per_worker"], values["rollout_length"]
    if workers >= 2 * _FEW_WORKERS and not given.get("env_threads"):  # envs that wait do so side by side
        envs = _FEW_ENVS
    if workers >= 4 * _FEW_WORKERS:
        length = max(length // 2, values.get("least_rollout_length", 1))
    scaled = {"learning_rate": rate, "envs_per_worker": envs, "rollout_length": length}
    envs = int(given.get("envs_per_worker") or envs)
    if vector and envs >= _WIDE:  # fresh steps are cheap there, so PPO also reuses them less
        scaled["rollout_length"] = length = max(length // 4, length * _WIDE // (2 * envs))
        steps = envs * int(given.get("rollout_length") or length)
        return scaled | {"epochs": 2, "minibatches": max(2, steps // _WIDE_MINIBATCH)}
    shrunk = envs * int(given.get("rollout_length") or length) < values["envs_per_worker"] * values["rollout_length"]
    return scaled | ({"minibatches": 1} if shrunk and workers > _FEW_WORKERS else {})


def _implied(given: Values) -> Values:
    """Defaults without which a given setting would not be used as it is."""
    implied: Values = {"adapt_horizon": False} if "gamma" in given else {}
    return implied | ({"separate_critic": True} if "critic_learning_rate" in given else {})


def stored_algorithm(data: Values) -> Algorithm:
    settings = dict(data)
    return ALGORITHMS[settings.pop("name")].from_data(settings)


def with_followers(algorithm: Algorithm, changes: Values) -> Values:
    """A resume's changes to the algorithm, and what follows from them, as it would in a new run."""
    values = {name: value for name, value in _implied(changes).items() if name in algorithm.names()}
    if "learning_rate" in changes and algorithm.critic_learning_rate == algorithm.learning_rate:
        values["critic_learning_rate"] = changes["learning_rate"]
    return values | changes
