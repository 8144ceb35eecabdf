"""The algorithms by name, and what each cannot take."""

import math

from a3c.algorithms.a3c import A3CWorker
from a3c.algorithms.ppo import PPOWorker
from a3c.algorithms.sac import SACLearner
from a3c.algorithms.td3 import TD3Learner
from a3c.errors import ConfigError
from a3c.model.actions import ActionCodec

WORKERS = {"a3c": A3CWorker, "ppo": PPOWorker}
LEARNERS = {"sac": SACLearner, "td3": TD3Learner}
_MOST_COMBINATIONS = 4096


def metric_names(algorithm: str) -> tuple[str, ...]:
    own = WORKERS[algorithm].METRICS if algorithm in WORKERS else LEARNERS[algorithm].METRICS
    return (*own, "learning_rate", "lag", "skipped")


def check_actions(algorithm: str, actions: ActionCodec) -> None:
    if algorithm in WORKERS:
        return
    if actions.unbounded:
        raise ConfigError(
            f"{algorithm} needs both bounds on every Box action, and {actions.unbounded[0]} lacks one. "
            "Declare them, or use ppo or a3c, which need none."
        )
    if algorithm == "td3" and actions.choices:
        leaf = next(leaf for leaf in actions.leaves if leaf.kind != "Box")
        raise ConfigError(f"td3 takes only Box actions, and {leaf.path} is a {leaf.kind}. Use sac or ppo.")
    if (combinations := math.prod(actions.counts)) > _MOST_COMBINATIONS:
        raise ConfigError(
            f"sac values every combination of the discrete actions, and {combinations:,} are more than its "
            f"{_MOST_COMBINATIONS:,}. Use ppo or a3c."
        )
