"""From the text that names an env to its spec or factory."""

import contextlib
import dataclasses
import importlib
import importlib.util
import pickle
import re
import secrets
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, load_env_creator, parse_env_id

from a3c.errors import ConfigError, suggestion
from a3c.files import user_path
from a3c.user_code import bequeath, dumps

FILE_MODULE = "a3c_user_"  # in the name of a module that was loaded from its path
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
    if not importlib.util.find_spec(name.partition(".")[0]):
        sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"the env's module {name!r} cannot be imported: {error}. Install it, or run from its folder."
        ) from None


def is_safe_to_look_up(env_id: str) -> bool:
    """Whether it runs only installed code. An id from a run folder may be a stranger's, and so may the files here."""
    module = env_id.rpartition(":")[0]
    names = module.split(".")
    if not module or module in sys.modules:
        return not module.endswith(".py")
    if not all(map(str.isidentifier, names)) or names[0] in sys.stdlib_module_names or names[-1] in ("py", "__main__"):
        return False
    spec = importlib.util.find_spec(names[0])
    places = [*(spec.submodule_search_locations or [str(spec.origin)])] if spec else []
    loose = {Path.cwd().resolve(), Path(sys.path[0]).resolve()}
    return bool(places) and loose.isdisjoint(Path(place).resolve().parent for place in places)


def import_root(path: Path) -> Path:
    """The folder from which a file is imported: its own, or the one above the outermost package that it lies in."""
    return next(each for each in path.parents if not (each.name.isidentifier() and (each / "__init__.py").is_file()))


class Registrations:
    """Gymnasium's registry as the caller has it, for processes that have not run the caller's script and imports."""

    _installed: ClassVar[set[str]] = set()  # in this process

    def __init__(self) -> None:
        self._token, self._live, self._specs = secrets.token_hex(), dict(gym.registry), dict[str, bytes]()
        self._installed.add(self._token)

    def __getstate__(self) -> dict[str, Any]:
        """Each spec apart: one that cannot travel is missed only if it is asked for, and none is imported before."""
        for env_id, spec in self._live.items():
            with contextlib.suppress(Exception):
                self._specs[env_id] = dumps(by_value(spec))
        self._live = {}
        return vars(self)

    def call(self, factory: Callable[[], Any]) -> Any:
        """Missing ids are added only if `factory` asks for one: an import that registers them again would warn."""
        if self._token not in self._installed:
            self._installed.add(self._token)
            _install({env_id: spec for env_id, spec in self._specs.items() if env_id in gym.registry})
            bequeath(_Inherited(self._specs))
        try:
            return factory()
        except gym.error.UnregisteredEnv:
            if not _install({env_id: spec for env_id, spec in self._specs.items() if env_id not in gym.registry}):
                raise
        return factory()


class _Inherited(dict[str, bytes]):
    def __reduce__(self) -> tuple[Any, ...]:
        return _install, (dict(self),)


def _install(specs: dict[str, bytes]) -> bool:
    importlib.import_module("ale_py")  # or it would register its ids again, with a warning for each
    for env_id, spec in specs.items():
        with contextlib.suppress(Exception):
            gym.registry[env_id] = pickle.loads(spec)
    return bool(specs)


def by_value(spec: EnvSpec) -> EnvSpec:
    """A worker does not run the user's script, so what the script defines cannot travel by its name."""

    def loaded(entry_point: Any) -> Any:
        in_script = isinstance(entry_point, str) and entry_point.startswith("__main__:")
        return load_env_creator(entry_point) if in_script else entry_point

    wrappers = tuple(
        dataclasses.replace(each, entry_point=loaded(each.entry_point)) for each in spec.additional_wrappers
    )
    return dataclasses.replace(spec, entry_point=loaded(spec.entry_point), additional_wrappers=wrappers)


def load_file(path: Path) -> ModuleType:
    """The file runs once a process, and can import its own package."""
    if not path.is_file():
        path = stand_ins.get(str(path), path)
    if not path.is_file():
        raise ConfigError(f"there is no file {path}. Name an env in a file as path/to/file.py:factory.")
    # A folder is a package even without an __init__.py, but then its files more likely import each other by name.
    root = import_root(path)
    top = root.parent if root == path.parent and root.name.isidentifier() else root
    name = ".".join([*path.parent.relative_to(top).parts, FILE_MODULE + re.sub(r"\W", "_", str(path))])
    if name not in sys.modules:
        if str(root) not in sys.path:
            sys.path.insert(0, str(root))
        sys.path += dict.fromkeys(each for each in map(str, (path.parent, top, Path.cwd())) if each not in sys.path)
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def load_from_file(path: Path, attribute: str) -> Any:
    module = load_file(path)
    defined = {key: value for key, value in vars(module).items() if callable(value)}
    if attribute not in defined:
        own = [key for key, value in defined.items() if getattr(value, "__module__", None) == module.__name__]
        advice = suggestion(attribute, own) if own else "Define a class or function there that makes the env."
        raise ConfigError(f"{path.name} defines no factory {attribute!r}. {advice}")
    return defined[attribute]


def function_in_file(text: str) -> Any:
    """What `file.py:name` names, or None if the text has another form. It travels to other processes by value."""
    file, _, name = text.rpartition(":")
    if not file.endswith(".py"):
        return None
    path = user_path(file).resolve()
    cloudpickle.register_pickle_by_value(load_file(path))
    return load_from_file(path, name)
