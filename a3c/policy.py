"""Loading a trained policy, and scoring it."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from a3c.errors import ConfigError
from a3c.experience.agent import Policy
from a3c.experience.evaluation import Evaluation, default_cap, play
from a3c.experience.handle import EnvHandle
from a3c.experience.recipe import Recipe
from a3c.model.blueprint import Blueprint
from a3c.records import checkpoints
from a3c.runtime.shared import Plan, restore
from a3c.settings.base import Settings, setting


def load(
    path: str | os.PathLike[str],
    which: str = "best",
    *,
    env: Any = None,
    env_kwargs: dict[str, Any] | None = None,
    encoder: Callable[..., Any] | None = None,
) -> Policy:
    """The policy in a run folder or a checkpoint file. No code in the file is ever run.

    Args:
        which: "best" (else the latest) or "latest".
        env, env_kwargs: for `make_env`, if the run's env came from a factory. Its spaces are checked.
        encoder: the factory again, if the run used an encoder of your own.
    """
    checkpoint = checkpoints.read(checkpoints.find(path, which))
    policy = _restored(checkpoint, Blueprint.from_data(checkpoint["model"], encoder))
    if env is not None or env_kwargs is not None:
        policy._recipe = Recipe.from_data(checkpoint["env"], env, env_kwargs)
        open_env(policy, policy._recipe, None).env.close()
    return policy


def policy_of(checkpoint: checkpoints.Checkpoint, plan: Plan) -> Policy:
    """For the process that ran the training, which still has the user's factories."""
    policy = _restored(checkpoint, plan.blueprint)
    policy._recipe = plan.recipe
    return policy


@dataclass(frozen=True, kw_only=True)
class Episodes(Settings):
    episodes: int = setting("", least=1)
    seed: int = setting("", least=0)
    max_steps: int | None = setting("", least=1)


def evaluate(
    policy: Policy | str | os.PathLike[str],
    env: Any = None,
    episodes: int = 10,
    seed: int = 0,
    *,
    greedy: bool = True,
    env_kwargs: dict[str, Any] | None = None,
    max_steps: int | None = None,
) -> Evaluation:
    """Plays whole episodes, with the preprocessing that the policy was trained on.

    Args:
        policy: a policy, or a path for `load`.
        env: anything that `train` takes; by default, the env of the policy's run.
        seed: episode i is reset with `seed + i`.
        max_steps: cut an episode short here; by default at the env's time limit, else at 10,000 steps.
    """
    request = Episodes(episodes=episodes, seed=seed, max_steps=max_steps)
    if isinstance(policy, str | os.PathLike):
        policy = load(policy)
    if not isinstance(policy, Policy):
        raise ConfigError(f"evaluate takes a policy or a run folder, not {policy!r:.60}. Pass result.policy.")
    handle = open_env(policy, policy._env_recipe(env, env_kwargs), request.seed)
    with contextlib.closing(handle.env):
        cap = request.max_steps or default_cap(handle.interface())
        return play(policy, handle, request.episodes, request.seed, greedy, cap)


def _restored(checkpoint: checkpoints.Checkpoint, blueprint: Blueprint) -> Policy:
    policy = Policy(blueprint, checkpoint["env"])
    restore(checkpoint, policy._model, policy._featurizer.normalizer, "Pass the encoder that the run used.")
    return policy


def open_env(policy: Policy, recipe: Recipe, seed: int | None) -> EnvHandle:
    handle = EnvHandle(recipe, 0, seed)
    try:
        policy._blueprint.interface.require(handle.interface(), "the env", "Use the env that it was trained on.")
    except BaseException:
        handle.env.close()
        raise
    return handle
