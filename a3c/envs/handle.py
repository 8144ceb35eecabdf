"""One env in use: seeded once, with its rewards, infos and masks read in one way."""

import contextlib
import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from a3c.envs.atari import AtariEnv
from a3c.envs.compatibility import Adapter, Kind, layers, reset_result, step_result
from a3c.envs.observations import LARGEST, MASK_KEY
from a3c.envs.source import EnvSource
from a3c.envs.spaces import EnvInterface, describe
from a3c.errors import ConfigError, EnvError, suggestion


class EnvHandle:
    kind: Kind = "single"
    rows = 1  # of a batch, that it fills

    def __init__(self, source: EnvSource, index: int, seed: int | None, env: Any = None) -> None:
        """`env` is the one that `source` has made, if it has."""
        self.env = source.make(index, seed) if env is None else env
        self.index, self._seed, self.atari = index, seed, source.atari
        self.old_api = False
        self.episodes = self.length = 0
        self.total_reward = 0.0
        self.info: Mapping[str, Any] = {}
        self.observations: Any = None  # the latest, as the env gave them
        self.layers = layers(self.env)
        windows = [layer for layer in self._members() if getattr(layer, "__dict__", {}).get("render_mode") == "human"]
        self.kept_from_window = bool(windows) and source.headless and source.kwargs.get("render_mode") is None
        for layer in windows if self.kept_from_window else ():
            layer.render_mode = None
        self._masker: Any = None  # the layer that has `action_masks`

    def interface(self) -> EnvInterface:
        """Whether the env has masks is known only after a `reset`."""
        limit = min((math.ceil(each) for each in self._limits() if each and 0 < each < math.inf), default=None)
        observation, action = map(describe, self.spaces(), ("observation", "action"), strict=True)
        return EnvInterface(observation, action, self.episodes > 0 and self.mask() is not None, limit)

    def require_trainable(self) -> None:
        self.interface()  # an unusable space is the first thing to tell
        normalizers = len(self._attributes("obs_rms")) + len(self._attributes("return_rms"))
        if normalizers > self._attributes("update_running_mean").count(False):  # a frozen one is harmless
            raise ConfigError(
                "the env is wrapped in NormalizeObservation or NormalizeReward, whose statistics no checkpoint would "
                "hold and no two envs would share. Remove that wrapper: a3c normalises both, and saves its statistics."
            )

    def reset(self, seed: int | None = None) -> Any:
        self.observations, self.info, old_api = reset_result(self.env.reset(seed=self._begin(seed)), self.env)
        if self.episodes == 1:  # an env may set it only in `reset`
            self._masker = next((layer for layer in self.layers if hasattr(layer, "action_masks")), None)
        self.old_api = old_api or any(layer.old_api for layer in self.layers if isinstance(layer, Adapter))
        return self.observations

    def step(self, action: Any) -> tuple[Any, float, bool, bool]:
        """The observation, the reward, and whether the episode terminated or, if not, was truncated."""
        self.length += 1
        result: Any = self.env.step(action)
        if type(result) is not tuple or len(result) != 5:
            result, self.old_api = step_result(result), True
        observation, reward, terminated, truncated, info = result
        if type(reward) is not float or not -LARGEST < reward < LARGEST:
            reward = read_reward(reward)
        if type(info) is not dict and not isinstance(info, Mapping | None):
            raise EnvError(f"info is {info!r:.60}. Return a dict, if only an empty one.")
        self.observations, self.info = observation, info or {}
        self.total_reward += reward
        return observation, reward, bool(terminated), bool(truncated and not terminated)

    def observation(self, row: int) -> Any:
        return self.observations

    def masks_of(self, rows: Sequence[int]) -> list[Any]:
        return [self.mask()]

    def mask(self) -> Any:
        """The mask of the latest observation as the env gives it; None if it gives none."""
        if (mask := self.info.get(MASK_KEY)) is None and self._masker is not None:
            mask = self._masker.action_masks
            return mask() if callable(mask) else mask
        return mask

    def call(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Of the outermost layer that has this method."""
        call_method(self.layers, name, args, kwargs)

    def render(self) -> Any:
        return self.env.render()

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

    def spaces(self) -> tuple[Any, Any]:
        """Of one row's observation and action."""
        return self.env.observation_space, self.env.action_space

    def _limits(self) -> list[Any]:
        return [self.env.time_limit] if isinstance(self.env, AtariEnv) else self._attributes("_max_episode_steps")

    def _attributes(self, name: str) -> list[Any]:
        """Its value in each part of the env that has one."""
        return [getattr(layer, name) for layer in self._members() if hasattr(layer, name)]

    def _members(self) -> list[Any]:
        """All objects that make up the env."""
        return self.layers

    def _begin(self, seed: int | None) -> int | None:
        """Counts a new episode, and returns the seed for its reset."""
        seed, self._seed = self._seed if seed is None else seed, None
        if seed is not None:
            self._seed_spaces(seed)
        self.episodes, self.length, self.total_reward = self.episodes + 1, 0, 0.0
        return seed

    def _seed_spaces(self, seed: int) -> None:
        """Each space has a generator of its own, which `reset` does not reach, and from which envs often draw."""
        held = [
            value
            for layer in self._members()
            for owner in (type(layer), layer)
            for value in getattr(owner, "__dict__", {}).values()
        ]
        spaces = {id(each): each for each in (*self.spaces(), *held) if isinstance(each, gym.Space)}
        for space, own in zip(
            spaces.values(), np.random.SeedSequence([seed, 1]).generate_state(len(spaces)), strict=True
        ):
            space.seed(int(own))


def call_method(layers: list[Any], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """With copies of the arguments, which the env may keep and change."""
    for layer in layers:
        if callable(method := getattr(layer, name, None)):
            method(*copy.deepcopy(args), **copy.deepcopy(kwargs))
            return
    own = [each for layer in layers for each, value in vars(type(layer)).items() if callable(value) and each[0] != "_"]
    raise ConfigError(f"the env has no method {name!r}, under any wrapper. {suggestion(name, own)}")


def read_reward(value: Any) -> float:
    try:
        reward = math.nan if isinstance(value, str) else float(np.asarray(value).item())
    except TypeError, ValueError, OverflowError:
        reward = math.nan
    if not -LARGEST < reward < LARGEST:
        raise EnvError(f"reward is {value!r:.60}. Return one finite number.")
    return reward


def tracked(info: Mapping[str, Any], keys: Sequence[str]) -> dict[str, float | str | None]:
    """Those of `keys` that `info` has, as a log can hold them."""
    return {key: plain(info[key]) for key in keys if key in info}


def plain(value: Any) -> float | str | None:
    if value is None or isinstance(value, str):
        return value and str(value)[:1000]
    try:
        return float(np.asarray(value).item())
    except TypeError, ValueError, OverflowError:
        return str(value)[:1000]
