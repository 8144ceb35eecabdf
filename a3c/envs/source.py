"""How to build the user's env, in any process."""

import contextlib
import copy
import dataclasses
import functools
import inspect
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from a3c import user_code
from a3c.config.base import from_plain, to_plain
from a3c.envs.atari import AtariEnv, atari_options, is_atari
from a3c.envs.compatibility import kind_of, layers, modernised
from a3c.envs.copies import EnvCopies
from a3c.envs.module_values import ModuleValues
from a3c.envs.registry import Registrations, by_value, find_spec, import_user_module, is_safe_to_look_up, load_from_file
from a3c.errors import ConfigError, suggestion
from a3c.files import user_path

NO_WINDOWS = "The env was set to render in a window, which training envs do not. To watch it, use a3c play."
ONE_OBJECT = (
    "the env factory returns the same object each time, but every env needs a state of its own. Build a new one "
    "inside the factory, as in lambda: MyEnv(...)."
)
_CONFIG_NAMES = ("config", "env_config", "cfg")
# The factory of one of PettingZoo's own games. A run folder may name it, since that runs nobody else's code.
_GAME = re.compile(r"pettingzoo(\.[a-z]\w*)*\.(?P<name>[a-z]\w*):(env|raw_env)")


@dataclass(frozen=True)
class EnvSource:
    """A spec, a factory, or a factory's file and name, with its keyword arguments."""

    name: str
    creator: EnvSpec | Callable[..., Any] | tuple[Path, str]
    kwargs: dict[str, Any]
    env_id: str | None = None  # text that finds `creator` again, where there is such a text
    notes: list[str] = field(default_factory=list)
    registrations: Registrations | None = None
    headless: bool = False  # whether an env that would open a window is kept from it
    preset: str = ""  # the key of its preset: an Atari game, or an id that no wrapper has turned into another task
    module_values: ModuleValues | None = None

    @classmethod
    def of(cls, env: Any, kwargs: dict[str, Any] | None = None) -> EnvSource:
        """From whatever the user passed as an env."""
        return cls._identify(env, kwargs).checked()

    def checked(self) -> EnvSource:
        """Wrong arguments are refused at once."""
        if callable(self.creator):
            _arguments(self.creator, self.kwargs, 0)
        return self

    @classmethod
    def _identify(cls, env: Any, kwargs: dict[str, Any] | None) -> EnvSource:
        kwargs = dict(kwargs or {})
        if isinstance(env, str | os.PathLike):
            return cls._of_text(os.fspath(env), kwargs)
        if isinstance(env, EnvSpec):
            return cls._of_spec(env, kwargs, None, [])
        if not isinstance(env, type) and hasattr(env, "step") and hasattr(env, "reset"):
            return cls._of_object(env, kwargs)
        if not callable(env):
            raise ConfigError(f"env must be an id, an EnvSpec, an Env class or a factory, not {env!r:.80}.")
        named = getattr(env, "func", env)
        if (game := _GAME.fullmatch(f"{getattr(env, '__module__', '')}:{getattr(env, '__name__', '')}")) is not None:
            return cls(game["name"], env, kwargs, game[0])
        return cls(getattr(named, "__name__", type(named).__name__).strip("<>"), env, kwargs)

    @classmethod
    def _of_object(cls, env: Any, kwargs: dict[str, Any]) -> EnvSource:
        """An object that is just what its spec builds stands for that spec. Any other is copied."""
        if kwargs:
            raise ConfigError("env_kwargs cannot change an env that is already built. Pass its id, class or factory.")
        copies, spec = EnvCopies(env), _usable_spec(env)
        if spec is None:
            return cls(type(layers(env)[-1]).__name__, copies, {})
        registered = cls._of_spec(spec, {}, None, [])
        unshown = {"render_mode": None} if spec.kwargs.get("render_mode") else {}
        if copies.are_like(functools.partial(gym.make, spec, **unshown)):
            return registered
        return cls(spec.id, copies, {}, preset="" if registered.atari else registered.preset)

    @classmethod
    def _of_text(cls, text: str, kwargs: dict[str, Any]) -> EnvSource:
        file, _, attribute = text.rpartition(":")
        if text.endswith(".py"):
            raise ConfigError(f"name the env's class or factory after the file, as in {text}:make_env.")
        if file.endswith(".py"):
            return cls(attribute, (user_path(file).resolve(), attribute), kwargs)
        if _GAME.fullmatch(text):
            module = import_user_module(file)
            if not hasattr(module, attribute):
                raise ConfigError(f"{file} has no {attribute}. Name a game, as in pettingzoo.classic.chess_v6:env.")
            return cls._identify(getattr(module, attribute), kwargs)
        spec, notes = find_spec(text)
        return cls._of_spec(spec, kwargs, text, notes)

    @classmethod
    def _of_spec(cls, spec: EnvSpec, kwargs: dict[str, Any], env_id: str | None, notes: list[str]) -> EnvSource:
        kwargs = {name: value for name, value in kwargs.items() if name != "max_episode_steps" or value is not None}
        if is_atari(spec, kwargs):
            if isinstance(spec.kwargs.get("frameskip"), tuple):
                notes = [*notes, f"{spec.id} skips a random number of frames; here a step is always four."]
            kwargs |= atari_options(spec, kwargs)
            preset = ("sticky " if kwargs["repeat_action_probability"] else "") + kwargs["game"]
            return cls(spec.id, spec, kwargs, env_id or spec.id, notes, preset=preset)
        known = gym.registry.get(spec.id)
        same = ("entry_point", "max_episode_steps", "additional_wrappers")
        if env_id is None and known and all(getattr(known, key) == getattr(spec, key) for key in same):
            env_id, kwargs = spec.id, {**spec.kwargs, **kwargs}
        return cls(spec.id, by_value(spec), kwargs, env_id, notes, preset="" if spec.additional_wrappers else spec.id)

    @property
    def atari(self) -> bool:
        return isinstance(self.creator, EnvSpec) and is_atari(self.creator, self.kwargs)

    @property
    def identity(self) -> str | None:
        """A digest of all that is known to shape the env; None if that cannot be had."""
        creator = self.creator[1] if isinstance(self.creator, tuple) else self.creator
        file = user_code.own_modules().get(getattr(self._factory(), "__module__", ""))
        changed = sorted(map(str, self.module_values.digests.values())) if self.module_values else []
        kwargs = {name: value for name, value in self.kwargs.items() if name != "render_mode"}
        return user_code.digest(
            [creator, file and file.is_file() and file.read_bytes(), sorted(kwargs.items()), changed]
        )

    def takes(self, argument: str) -> bool:
        """Whether the factory is given `index`, or `num_envs`."""
        return argument not in self.kwargs and argument in _arguments(self._factory(), {}, 0, False, num_envs=1)[1]

    def _factory(self) -> Callable[..., Any]:
        if isinstance(creator := self.creator, EnvSpec):
            return _load(creator.entry_point or creator.vector_entry_point)
        return load_from_file(*creator) if isinstance(creator, tuple) else creator

    def portable(self) -> EnvSource:
        """With the ids that its code may ask Gymnasium for."""
        return self if self.atari else dataclasses.replace(self, registrations=Registrations())

    def for_training(self) -> EnvSource:
        """Portable, and with no window."""
        creator, kwargs, notes = self.creator, self.kwargs, self.notes
        spec = creator if isinstance(creator, EnvSpec) else None
        windows = [each for each in spec.additional_wrappers if each.name == "HumanRendering"] if spec else []
        wrapped = windows or (isinstance(creator, EnvCopies) and creator.opens_window)
        if wrapped or {**(spec.kwargs if spec else {}), **kwargs}.get("render_mode") == "human":
            kwargs, notes = {**kwargs, "render_mode": None}, [*notes, NO_WINDOWS]
        if spec and windows:
            others = tuple(each for each in spec.additional_wrappers if each not in windows)
            creator = dataclasses.replace(spec, additional_wrappers=others)
        return dataclasses.replace(self.portable(), creator=creator, kwargs=kwargs, notes=notes, headless=True)

    def rendering(self) -> EnvSource:
        """With `render_mode="rgb_array"`, unless the env is known to have no such argument."""
        source = dataclasses.replace(self, kwargs={**self.kwargs, "render_mode": "rgb_array"})
        try:
            if not self.atari:
                _arguments(self._factory(), {"render_mode": None}, 0, complete=False)
        except ConfigError:
            return self
        except gym.error.DependencyNotInstalled, ModuleNotFoundError:
            pass  # `make` says what to install
        return source

    def code(self) -> list[tuple[str, Any]]:
        """What must be pickled to build it elsewhere, each with what to call it."""
        return [("the env factory", self.creator), ("env_kwargs", self.kwargs)]

    def make(self, index: int = 0, seed: int | None = None, num_envs: int | None = None) -> Any:
        """A new env. `seed` is only a hint: the caller still passes it to the first `reset`.

        `num_envs` is for a factory that takes it, which otherwise has its default, or 1.
        """
        build = functools.partial(self._build, index, seed, num_envs)
        return self.registrations.call(build) if self.registrations else build()

    def _build(self, index: int, seed: int | None, num_envs: int | None) -> Any:
        creator, kwargs = self.creator, _private(self.kwargs)
        if isinstance(creator, EnvSpec):
            return AtariEnv(creator, seed, **kwargs) if self.atari else _make_spec(creator, kwargs, index, num_envs)
        if isinstance(creator, EnvCopies):
            kwargs["seed"] = seed
        positional, keywords = _arguments(factory := self._factory(), kwargs, index, num_envs=num_envs)
        return modernised(factory(*positional, **keywords))

    def to_data(self) -> dict[str, Any]:
        """Plain data, and no code: `id` or `kwargs` is None where it cannot be written down."""
        try:
            kwargs = to_plain(self.kwargs)
        except TypeError:
            kwargs = None
        return {"name": self.name, "id": self.env_id, "kwargs": kwargs, "atari": self.atari}

    @classmethod
    def from_data(cls, data: dict[str, Any], env: Any = None, kwargs: dict[str, Any] | None = None) -> EnvSource:
        """A run's env again. `env` and `kwargs` stand in for what `to_data` could not keep, or replace it."""
        if env is None and data["id"] is None:
            raise ConfigError(
                f"this run's env ({data['name']}) came from your code, which a run folder does not hold. "
                "Pass it again: env=... in Python, or --env path/to/file.py:factory."
            )
        if env is None and not is_safe_to_look_up(data["id"]):
            raise ConfigError(
                f"this run's env is {data['id']!r}, whose code is no installed package. If you trust that code, "
                "name it yourself: env=... in Python, or --env."
            )
        env = data["id"] if env is None else env
        source = cls._identify(env, kwargs)
        # A factory of the run's name is taken to be the run's; a spec or an instance has arguments of its own.
        if source.name == data["name"] and (isinstance(env, str) or callable(env)):
            if data["kwargs"] is None and kwargs is None:
                raise ConfigError(
                    "this run's env_kwargs were not plain data, so it does not hold them. Pass them again."
                )
            kwargs = {**from_plain(data["kwargs"] or {}), **(kwargs or {})}
        elif source.atari and data["atari"]:
            # Another id brings its own rules, but the policy needs the picture that it was trained on.
            kwargs = {name: data["kwargs"][name] for name in ("rows", "shrink")} | (kwargs or {})
        else:
            return source.checked()
        return cls.of(env, kwargs)


def _usable_spec(env: Any) -> EnvSpec | None:
    """One that records the arguments of every wrapper."""
    spec = getattr(env, "spec", None) if kind_of(env) == "single" else None
    usable = isinstance(spec, EnvSpec) and all(wrapper.kwargs is not None for wrapper in spec.additional_wrappers)
    return spec if usable else None


def _private(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Copies, since an env may change a list or an array that it is given."""
    copies = dict(kwargs)
    for name, value in kwargs.items():
        with contextlib.suppress(TypeError, RuntimeError):  # a lock, say, which only the inline back end accepts
            copies[name] = copy.deepcopy(value)
    return copies


def _make_spec(spec: EnvSpec, kwargs: dict[str, Any], index: int, num_envs: int | None) -> Any:
    """As `gymnasium.make`, less the wrappers that only check: they refuse the old API and cost time."""
    options = _private(spec.kwargs) | kwargs
    if spec.entry_point is None or "vectorization_mode" in options:
        return gym.make_vec(dataclasses.replace(spec, kwargs=options), num_envs or 1)
    limit = options.pop("max_episode_steps", None) or spec.max_episode_steps
    try:
        build = _load(spec.entry_point)
        positional, keywords = _arguments(build, options, index, num_envs=num_envs)
        env = build(*positional, **keywords)
    except (gym.error.DependencyNotInstalled, ModuleNotFoundError) as error:
        raise ConfigError(f"{spec.id} needs a package that is not installed: {error}") from None
    if kind_of(env) != "single":
        if limit not in (None, -1) or spec.additional_wrappers:
            env.close()
            raise ConfigError(f"{spec.id} is a batch, which takes no TimeLimit or wrapper. Register it without those.")
        return env
    env = modernised(env)
    env.unwrapped.spec = dataclasses.replace(spec, kwargs=options, max_episode_steps=None, additional_wrappers=())
    applied = len(env.spec.additional_wrappers) if env.spec else 0  # by the entry point itself
    if limit is not None and 0 < limit < math.inf:
        env = gym.wrappers.TimeLimit(env, math.ceil(limit))
    for wrapper in spec.additional_wrappers[applied:]:
        env = _load(wrapper.entry_point)(env=env, **(wrapper.kwargs or {}))
    return env


def _load(entry_point: Any) -> Any:
    return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point


def _arguments(
    factory: Callable[..., Any], kwargs: dict[str, Any], index: int, complete: bool = True, num_envs: int | None = None
) -> tuple[list[Any], dict[str, Any]]:
    """What to call `factory` with: `kwargs`, or one dict of them as its `config`; `index` and `num_envs` too."""
    try:
        signature = user_code.signature(factory.__init__ if isinstance(factory, type) else factory)  # type: ignore[misc]
    except TypeError, ValueError:
        return [], kwargs
    parameters = list(signature.parameters.values())[isinstance(factory, type) :]
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    keywords = dict(kwargs)
    config = next((name for name in _CONFIG_NAMES if name in named and name not in kwargs), None)
    if config and (named[config].default is inspect.Parameter.empty or not kwargs.keys() <= named.keys()):
        keywords = {name: value for name, value in kwargs.items() if name in named}
        keywords[config] = {name: value for name, value in kwargs.items() if name not in named}
    if "index" in named:
        keywords.setdefault("index", index)
    if "num_envs" in named and (num_envs or named["num_envs"].default is inspect.Parameter.empty):
        keywords.setdefault("num_envs", num_envs or 1)
    title = getattr(factory, "__name__", "the env factory")
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):
        for name in keywords.keys() - named.keys():
            advice = suggestion(name, named) if named else "It takes none."
            raise ConfigError(f"env_kwargs holds {name!r}, but {title} has no such argument. {advice}")
    for name, parameter in named.items():
        if complete and parameter.default is parameter.empty and name not in keywords:
            raise ConfigError(f"{title} needs the argument {name!r}. Give it in env_kwargs.")
    positional = [keywords.pop(p.name, p.default) for p in named.values() if p.kind is p.POSITIONAL_ONLY]
    return positional, keywords
