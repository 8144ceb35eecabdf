"""Sending the user's code to another process, and saying why when that fails."""

import functools
import inspect
import sys
from collections.abc import Iterator
from typing import Any

import cloudpickle

from a3c.errors import ConfigError


def require_sendable(value: Any, what: str) -> None:
    if failure := _failure(value):
        name, culprit = _culprit(value, "", set())
        kind = f"{type(culprit).__module__}.{type(culprit).__qualname__}"
        cause = f"its variable `{name}` holds a {kind}" if name else str(failure)
        raise ConfigError(
            f"{what} cannot be sent to a worker: {cause}. "
            "Create that object inside the factory, so that each worker builds its own."
        )


def _failure(value: Any) -> Exception | None:
    try:
        cloudpickle.dumps(value)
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
        yield from ((name, value.__globals__[name]) for name in value.__code__.co_names if name in value.__globals__)
        yield from ((name, p.default) for name, p in inspect.signature(value).parameters.items())
    elif inspect.ismethod(value):
        yield "self", value.__self__
    elif isinstance(value, functools.partial):
        yield from [("function", value.func), ("args", value.args), *value.keywords.items()]
    elif isinstance(value, dict):
        yield from ((str(key), item) for key, item in value.items())
    elif isinstance(value, list | tuple):
        yield from ((str(index), item) for index, item in enumerate(value))
    elif type(value).__module__.partition(".")[0] not in sys.stdlib_module_names or isinstance(value, type):
        yield from getattr(value, "__dict__", {}).items()
