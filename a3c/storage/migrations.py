"""Reading what earlier releases stored as if it were in today's format."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT = 2  # of run folders and of checkpoints

_RETIRED = {"a3c": ("replays", "replay_size")}
# Settings that a file of format 1 may lack, each with the value that gives the behaviour from before there was one.
_ALL = {"noise_color": 0.0, "plain": False, "imitation_coefficient": 0.0}
_ON_POLICY = {"adapt_horizon": False, "target_kl": 0.0, "novelty_coefficient": 0.0, "overshoot_coefficient": 0.0}
_ON_POLICY |= {"discrete_noise_color": 0.0}
_OFF_POLICY = {"adapt_warmup": False, "policy_delay": 1, "replay_recency": 0.0, "n_step": 1}
_OFF_POLICY |= {"demonstration_share": 0.25, "pretraining_updates": 2000}
_ADDED: dict[str, dict[str, Any]] = {
    "a3c": {**_ON_POLICY, "pull_before_learning": False},
    "ppo": _ON_POLICY,
    "sac": {**_OFF_POLICY, "initial_temperature": 0.01},
    "td3": _OFF_POLICY,
}


def migrate(stored: dict[str, Any], version: int) -> None:
    """Brings a run's config, or a checkpoint, from format `version` to today's, in place."""
    if version < 2:
        algorithm = stored["model"]["algorithm"]
        for name in _RETIRED.get(algorithm["name"], ()):
            algorithm.pop(name, None)
        for name, value in {**_ALL, **_ADDED.get(algorithm["name"], {})}.items():
            algorithm.setdefault(name, value)
        for env in filter(None, (stored.get("env"), stored.get("eval_env"))):
            if env["id"] and (env["kwargs"] or {}).get("max_episode_steps", 0) is None:  # which lifted the limit then
                env["kwargs"]["max_episode_steps"] = -1
            if env.pop("copied", False):  # from an object, which may have been changed
                env["id"] = None
        if adaptive := stored.get("training", {}).get("adaptive"):
            stored["training"]["adaptive"] = {"kl_slowdown": adaptive["braking"], "faded": adaptive["faded"]}


def migrated_replay(rows: NDArray[Any], row: np.dtype[Any]) -> NDArray[Any]:
    """In format 1, a transition was always one step, whose action and reward only the time step after it held."""
    names = list(rows.dtype.names or ())
    if not set(names) < set(row.names or ()) or any(rows.dtype[name] != row[name] for name in names):
        return rows
    today = np.zeros(len(rows), row)
    today[names] = rows
    action, reward = names[-5:-3]  # before `first`, the mask and `terminated`
    today["action"], today["rewards"][:, 0], today["steps"] = rows[action], rows[reward], 1
    return today
