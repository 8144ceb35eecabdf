"""Telling the kinds of env apart; those that follow the old gym API, or no base class, become Gymnasium envs."""

from collections.abc import Mapping
from typing import Any, Literal

import gymnasium as gym

from a3c.envs.spaces import could_be_observation, describe
from a3c.errors import ConfigError, EnvError
from a3c.user_code import signature

OLD_API_NOTE = (
    "The env follows the old gym API, and is adapted. Its `done` counts as a true end, "
    "unless info['TimeLimit.truncated'] is set."
)
Kind = Literal["single", "vector", "agents", "turns"]
# The base classes of wrappers, in Gymnasium, the old gym and PettingZoo, and where each keeps what it wraps.
_WRAPPERS = dict.fromkeys(("Wrapper", "VectorWrapper", "BaseWrapper", "BaseParallelWrapper"), "env")
_WRAPPERS |= {"aec_to_parallel_wrapper": "aec_env", "parallel_to_aec_wrapper": "env"}


def kind_of(env: Any) -> Kind:
    if isinstance(env, gym.vector.VectorEnv):
        return "vector"
    bases = {kind.__name__ for kind in type(env).__mro__}
    if "VecEnv" in bases:
        raise ConfigError("this is a VecEnv of Stable-Baselines3. Give one env, or a gymnasium.vector.VectorEnv.")
    if "AECEnv" in bases:
        return "turns"
    return "agents" if "ParallelEnv" in bases else "single"


def modernised(env: Any) -> Any:
    """A single env gets an adapter, unless it is a Gymnasium env whose `reset` takes a seed."""
    if kind_of(env) != "single":
        return env
    for needed in ("reset", "step", "observation_space", "action_space"):
        if getattr(env, needed, None) is None:
            raise ConfigError(
                f"the env factory returned {env!r:.60}, which has no `{needed}`. "
                "Return an env with reset, step, observation_space and action_space."
            )
    return env if isinstance(env, gym.Env) and "seed" in signature(env.reset).parameters else Adapter(env)


def layers(env: Any) -> list[Any]:
    """The env and all that it wraps, the outermost first."""
    found = [env]
    while True:
        places = [_WRAPPERS[kind.__name__] for kind in type(env).__mro__ if kind.__name__ in _WRAPPERS]
        if not (places or isinstance(env, Adapter)) or (env := getattr(env, [*places, "env"][0], None)) is None:
            return found
        found.append(env)


def without_window(env: Any, render_mode: str | None = None) -> Any:
    """The env with this `render_mode`, less any wrapper that opens a window."""
    if isinstance(env, gym.Wrapper):
        env.env = without_window(env.env, render_mode)
    for layer in (found := layers(env)):
        if layer is found[-1] or "render_mode" in vars(layer):
            vars(layer)["render_mode"] = render_mode
    return env.env if isinstance(env, gym.wrappers.HumanRendering) else env


def reset_result(result: Any, env: Any) -> tuple[Any, Mapping[str, Any], bool]:
    """The observation, the info, and whether `reset` gave only the first."""
    is_pair = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping | None)
    if is_pair and not (result[1] and _is_own_pair(env, result)):
        return result[0], result[1] or {}, False
    return result, {}, True


def _is_own_pair(env: Any, result: Any) -> bool:
    space = env.observation_space
    return space.shape is None and could_be_observation(describe(space, "observation"), result)


def step_result(result: Any) -> tuple[Any, Any, Any, Any, Any]:
    """Gymnasium's five values, from what may be the old API's four."""
    if not isinstance(result, tuple | list) or len(result) not in (4, 5):
        raise EnvError(f"step returned {result!r:.60}. Return observation, reward, terminated, truncated, info.")
    if len(result) == 5:
        return tuple(result)
    observation, reward, done, info = result
    truncated = bool(done and info and info.get("TimeLimit.truncated"))
    return observation, reward, done and not truncated, truncated, info


class Adapter(gym.Env[Any, Any]):
    def __init__(self, env: Any) -> None:
        self.env = env
        self.old_api = False
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.render_mode, self.metadata = getattr(env, "render_mode", None), getattr(env, "metadata", self.metadata)

    def __getattr__(self, name: str) -> Any:
        if name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        # Old wrappers take **kwargs and hand them to an env that may not.
        takers = (self.env, getattr(self.env, "unwrapped", self.env))
        signatures = [signature(taker.reset).parameters.values() for taker in takers]
        if all(any(p.name == "seed" or p.kind is p.VAR_KEYWORD for p in each) for each in signatures):
            result = self.env.reset(seed=seed)
        else:
            if seed is not None and callable(getattr(self.env, "seed", None)):
                self.env.seed(seed)
            elif seed is not None and isinstance(self.env, gym.Env):
                self.env.np_random = gym.utils.seeding.np_random(seed)[0]
            result = self.env.reset()
        observation, info, self.old_api = reset_result(result, self)
        return observation, dict(info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        return step_result(self.env.step(action))

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()
