"""One env in use: seeded once, with its rewards, infos and masks read in one way."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from a3c.envs.atari import AtariEnv
from a3c.envs.compatibility import reset_result, step_result
from a3c.envs.observations import LARGEST
from a3c.envs.source import EnvSource
from a3c.envs.spaces import EnvInterface, describe
from a3c.errors import EnvError


class EnvHandle:
    def __init__(self, source: EnvSource, index: int, seed: int | None) -> None:
        self.env = source.make(index, seed)
        self.index, self._seed = index, seed
        self.old_api = False
        self.episodes = self.length = 0
        self.total_reward = 0.0
        self.info: Mapping[str, Any] = {}
        self._action_masks: Callable[[], Any] | None = None
        with contextlib.suppress(AttributeError):
            method = self.env.get_wrapper_attr("action_masks")
            self._action_masks = method if callable(method) else None

    def interface(self) -> EnvInterface:
        """Whether the env has masks is known only after a `reset`."""
        env = self.env
        limit = env.time_limit if isinstance(env, AtariEnv) else None
        with contextlib.suppress(AttributeError):
            limit = int(env.get_wrapper_attr("_max_episode_steps"))
        observation, action = (describe(env.observation_space, "observation"), describe(env.action_space, "action"))
        return EnvInterface(observation, action, self.episodes > 0 and self.mask() is not None, limit)

    def reset(self, seed: int | None = None) -> Any:
        seed, self._seed = self._seed if seed is None else seed, None
        self.episodes, self.length, self.total_reward = self.episodes + 1, 0, 0.0
        observation, self.info, old_api = reset_result(self.env.reset(seed=seed), self.env)
        self.old_api = old_api or getattr(self.env.unwrapped, "old_api", False)
        return observation

    def step(self, action: Any) -> tuple[Any, float, bool, bool]:
        """The observation, the reward, and whether the episode terminated or, if not, was truncated."""
        self.length += 1
        result: Any = self.env.step(action)
        if type(result) is not tuple or len(result) != 5:
            result, self.old_api = step_result(result), True
        observation, reward, terminated, truncated, info = result
        if type(reward) is not float:
            reward = _number(reward)
        if not -LARGEST < reward < LARGEST:
            raise EnvError(f"reward is {result[1]!r:.60}. Return one finite number.")
        if type(info) is not dict and not isinstance(info, Mapping | None):
            raise EnvError(f"info is {info!r:.60}. Return a dict, if only an empty one.")
        self.info = info or {}
        self.total_reward += reward
        return observation, reward, bool(terminated), bool(truncated and not terminated)

    def mask(self) -> Any:
        """The mask of the latest observation as the env gives it; None if it gives none."""
        mask = self.info.get("action_mask")
        return self._action_masks() if mask is None and self._action_masks else mask

    def located(self, fault: object) -> EnvError:
        moment = f"step {self.length}" if self.length else "the reset"
        return EnvError(f"env {self.index}, at {moment} of its episode {self.episodes}: {fault}")

    @contextlib.contextmanager
    def locating(self) -> Iterator[None]:
        """Adds where the env is to an `EnvError`."""
        try:
            yield
        except EnvError as error:
            raise self.located(error) from None


def _number(value: Any) -> float:
    try:
        return math.nan if isinstance(value, str) else float(np.asarray(value).item())
    except (TypeError, ValueError, OverflowError):
        return math.nan


def probe(source: EnvSource, index: int = 0) -> tuple[EnvInterface, bool]:
    """Builds the env, resets it and closes it: its interface, and whether it follows the old API."""
    handle = EnvHandle(source, index, 0)
    with contextlib.closing(handle.env):
        handle.interface()  # an unusable space is the first thing to tell
        handle.reset()
        return handle.interface(), handle.old_api
