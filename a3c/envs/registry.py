"""From the text that names an env to its spec or factory."""

import dataclasses
import importlib
import importlib.util
import re
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from a3c.errors import ConfigError, suggestion

stand_ins: dict[str, Path] = {}  # on another machine: the copy of each file that the caller named


def find_spec(name: str) -> tuple[EnvSpec, list[str]]:
    """The spec of `id` or `module:id`, and notes for the user."""
    module, _, env_id = name.rpartition(":")
    if module:
        import_user_module(module)
    if env_id not in gym.registry:
        importlib.import_module("ale_py")  # which registers its ids
    if env_id in gym.registry:
        return gym.registry[env_id], []
    dropped = re.fullmatch(r"(\w+)Deterministic-(v[04])", env_id)
    if dropped and (spec := gym.registry.get(f"{dropped[1]}NoFrameskip-{dropped[2]}")):
        sticky = spec.kwargs["repeat_action_probability"]
        note = f"ale-py has dropped {env_id}. Running its equivalent: {spec.id}, four frames a step, "
        note += f"sticky actions {sticky}." if sticky else "no sticky actions."
        return dataclasses.replace(spec, kwargs={**spec.kwargs, "frameskip": 4}), [note]
    try:
        namespace, base, version = parse_env_id(env_id)
        newest = find_highest_version(namespace, base)
    except gym.error.Error:
        newest = None
    if newest is None:
        advice = suggestion(env_id, gym.registry)
    elif version is None:
        return gym.registry[get_env_id(namespace, base, newest)], []
    else:
        advice = f"Did you mean {get_env_id(namespace, base, newest)!r}?"
    raise ConfigError(
        f"there is no env {env_id!r}. {advice} An env of your own is named as module:id or file.py:factory."
    )


def import_user_module(name: str) -> Any:
    """The current folder is searched too, as `python` would but the `a3c` command by itself does not."""
    here = str(Path.cwd())
    if here not in sys.path and "" not in sys.path:
        sys.path.append(here)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"the env's module {name!r} cannot be imported: {error}. Install it, or run from its folder."
        ) from None


def load_from_file(path: Path, attribute: str) -> Any:
    """What `path` defines as `attribute`. The file runs once in each process, and can import its neighbours."""
    if not path.is_file():
        path = stand_ins.get(str(path), path)
    if not path.is_file():
        raise ConfigError(f"there is no file {path}. Name an env in a file as path/to/file.py:factory.")
    name = "a3c_user_" + re.sub(r"\W", "_", str(path))
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.insert(0, str(path.parent))
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    defined = {key: value for key, value in vars(sys.modules[name]).items() if callable(value)}
    if attribute not in defined:
        own = [key for key, value in defined.items() if getattr(value, "__module__", None) == name]
        advice = suggestion(attribute, own) if own else "Define a class or function there that makes the env."
        raise ConfigError(f"{path.name} defines no factory {attribute!r}. {advice}")
    return defined[attribute]
