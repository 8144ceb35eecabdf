"""The user's code: sending it to another process, saying why when that fails, and telling whether two are alike."""

import annotationlib
import contextlib
import functools
import hashlib
import inspect
import io
import multiprocessing
import random
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np

from a3c.errors import ConfigError

_PYTHONS_OWN = ("__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl")  # in a class


def dumps(value: Any) -> bytes:
    """What a script or a notebook defines travels by value."""
    Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


class Pickler(cloudpickle.Pickler):
    """functools' wrappers travel by name, or hold a lock. They are made anew round their function, with no cache."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, functools._lru_cache_wrapper):
            function = value.__wrapped__
            if function.__module__ == "__main__" or "<locals>" in getattr(function, "__qualname__", ""):
                return _cached, (function, value.cache_parameters())
        if type(value) is functools.cached_property:
            return type(value), (value.func,), {"attrname": value.attrname}
        if type(value) is functools.singledispatchmethod:
            return _dispatching, (value.func, dict(value.dispatcher.registry))
        return super().reducer_override(value)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _dispatching(function: Callable[..., Any], registry: dict[type, Any]) -> Any:
    method = functools.singledispatchmethod(function)
    for kind, each in registry.items():
        method.register(kind, each)
    return method


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """Annotations may name what is imported only for type checking, so those that cannot be evaluated are not."""
    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)


def own_modules() -> dict[str, Path]:
    """The files of the modules that were imported from outside the installed packages, by name."""
    places = [place for name, place in sysconfig.get_paths().items() if name != "data"]  # which is /usr, say
    installed = tuple(str(Path(place, "x"))[:-1] for place in (*places, site.getusersitepackages()))
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    return {
        name: Path(file)
        for name, file in files.items()
        if isinstance(file, str) and file.endswith(".py") and not file.startswith(installed)
        if "site-packages" not in file and name.partition(".")[0] not in ("a3c", "__main__", "__mp_main__")
    }


def is_generator(value: Any) -> bool:
    """Of random numbers."""
    kind = type(value)
    return kind in (random.Random, np.random.RandomState) or (
        kind.__name__ == "Generator" and _home(kind).startswith(("numpy.", "torch"))
    )


def digest(value: Any) -> str | None:
    """A hash that equal values have in every process. None for what cannot be pickled."""
    for forgetful in (True, False):  # only a value with a cycle needs the pickler to remember what it has seen
        hashed = hashlib.sha256()
        pickler = _CanonicalPickler(SimpleNamespace(write=hashed.update))
        pickler.fast, pickler.seen = forgetful, set()
        with contextlib.suppress(Exception):
            pickler.dump(value)
            return hashed.hexdigest()[:12]
    return None


class _CanonicalPickler(Pickler):
    """It leaves out what differs between processes by chance: a set's order, a generator's state, code's place."""

    seen: set[int]

    def persistent_id(self, value: Any) -> Any:
        if type(value) in (set, frozenset):
            return sorted(str(digest(each)) for each in value)
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        if not (inspect.isfunction(value) or isinstance(value, type)):
            return "generator" if is_generator(value) else None
        name = f"{getattr(value, '__module__', '')}.{value.__qualname__}"
        if id(value) in self.seen or not (name.startswith("__main__.") or "<" in name):
            return name
        self.seen.add(id(value))
        members = [member for label, member in _members(value) if label not in _PYTHONS_OWN]
        return [name, members, value.__bases__ if isinstance(value, type) else value.__code__]


def _home(value: Any) -> str:
    """Some classes of C extensions have none."""
    return getattr(value if isinstance(value, type) else type(value), "__module__", "builtins")


def bequeath(value: Any) -> None:
    """Every process that this one spawns, such as an AsyncVectorEnv's, unpickles `value` before it runs."""
    multiprocessing.current_process()._config[f"a3c {id(value)}"] = value  # type: ignore[attr-defined]


def require_sendable(value: Any, what: str) -> None:
    if cause := unsendable(value):
        raise ConfigError(
            f"{what} cannot be sent to a worker: {cause}. "
            "Create that object inside the factory, so that each worker builds its own."
        )


def unsendable(value: Any) -> str | None:
    """Why it cannot be pickled, if it cannot."""
    if (failure := _failure(value)) is None:
        return None
    name, culprit = _culprit(value, "", set())
    kind = f"{_home(type(culprit))}.{type(culprit).__qualname__}"
    return f"its variable `{name}` holds a {kind}" if name else str(failure) or type(failure).__name__


def _failure(value: Any) -> Exception | None:
    try:
        dumps(value)
    except Exception as error:
        return error
    return None


def _culprit(value: Any, name: str, seen: set[int]) -> tuple[str, Any]:
    """The innermost thing in `value` that cannot be pickled, and the name that leads to it."""
    seen.add(id(value))
    for label, member in _members(value):
        if id(member) not in seen and len(seen) < 100 and _failure(member):
            is_code = inspect.isfunction(value) or isinstance(value, type | functools.partial)
            return _culprit(member, label if is_code or not name else f"{name}.{label}", seen)
    return name, value


def _members(value: Any) -> Iterator[tuple[str, Any]]:
    if inspect.isfunction(value):
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            yield name, cell.cell_contents
        yield from ((name, value.__globals__[name]) for name in _names(value.__code__) if name in value.__globals__)
        yield from ((name, p.default) for name, p in signature(value).parameters.items())
    elif inspect.ismethod(value):
        yield "self", value.__self__
    elif isinstance(value, functools.partial):
        yield from [("function", value.func), ("args", value.args), *value.keywords.items()]
    elif isinstance(value, dict):
        yield from ((str(key), item) for key, item in value.items())
    elif isinstance(value, list | tuple):
        yield from ((str(index), item) for index, item in enumerate(value))
    elif _home(type(value)).partition(".")[0] not in sys.stdlib_module_names or isinstance(value, type):
        yield from getattr(value, "__dict__", {}).items()


def _names(code: CodeType) -> list[str]:
    """Those that it looks up, also in its comprehensions and inner functions."""
    return [*code.co_names, *(name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))]
