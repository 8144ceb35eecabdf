"""Frozen configs that check their own names, types and ranges."""

import dataclasses
import functools
import math
import numbers
import os
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from a3c.errors import ConfigError, suggestion

_WORDS = {
    int: "a whole number",
    float: "a finite number",
    bool: "True or False",
    str: "text",
    dict: "a dict",
    tuple: "a list",
    types.NoneType: "None",
}


def setting(
    meaning: str,
    default: Any = None,
    *,
    least: float = -math.inf,
    above: float = -math.inf,
    most: float = math.inf,
    flag: bool = True,
) -> Any:
    """A config field. `meaning` is its help line; `flag=False` keeps it off the command line."""
    metadata = {"help": meaning, "least": least, "above": above, "most": most, "flag": flag}
    return dataclasses.field(default=default, metadata=metadata)


def check_names(given: Iterable[str], valid: Iterable[str], owner: str) -> None:
    names = list(valid)
    for name in given:
        if name not in names:
            raise ConfigError(f"{owner} has no setting {name!r}. {suggestion(name, names)}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A field that still has its default value is unset: a preset may fill it."""

    def __new__(cls, **given: Any) -> Self:
        check_names(given, cls.names(), cls.__name__)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = _coerce(field.name, getattr(self, field.name), self.hints()[field.name])
            for item in value if isinstance(value, tuple) else (value,):
                if isinstance(item, int | float):
                    _check_range(field, item)
            object.__setattr__(self, field.name, value)

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    @functools.cache
    def hints(cls) -> dict[str, Any]:
        return typing.get_type_hints(cls)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.names()}

    def filled(self, defaults: Mapping[str, Any]) -> Self:
        """A copy whose unset fields are taken from `defaults`."""
        unset = {f.name for f in dataclasses.fields(self) if getattr(self, f.name) == f.default}
        return dataclasses.replace(self, **{name: defaults[name] for name in unset & defaults.keys()})


def options_of(hint: Any) -> tuple[Any, ...]:
    """The members of a union, or the type alone."""
    return typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)


def _coerce(name: str, value: Any, hint: Any) -> Any:
    """`value` as plain data of the hinted type: 1e6 counts as an int, a list as a tuple, a path as text."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    choices: list[str] = []
    words: list[str] = []
    for option in options_of(hint):
        kind = typing.get_origin(option) or option
        if kind is Any:
            return value
        if kind is Literal:
            choices += typing.get_args(option)
            if isinstance(value, str) and value in choices:
                return value
            continue
        words.append(_WORDS.get(kind, f"a {kind.__name__}"))
        if kind is float or kind is int:
            if is_number and (kind is float or value == int(value)):
                return kind(value)
        elif kind is str and isinstance(value, os.PathLike):
            return os.fspath(value)
        elif kind is tuple and value is not None:
            items = value if isinstance(value, list | tuple) else [value]
            return tuple(_coerce(name, item, typing.get_args(option)[0]) for item in items)
        elif kind is dict and isinstance(value, Mapping):
            return dict(value)
        elif isinstance(value, kind):
            return value
    allowed = " or ".join([*map(repr, choices), *words])
    advice = f" {suggestion(value, choices)}" if len(choices) > 1 and isinstance(value, str) else ""
    raise ConfigError(f"{name} must be {allowed}, not {value!r}.{advice}")


def _check_range(field: dataclasses.Field[Any], value: float) -> None:
    limits = field.metadata
    for broken, rule in (
        (value < limits["least"], f"at least {limits['least']}"),
        (value <= limits["above"], f"above {limits['above']}"),
        (value > limits["most"], f"at most {limits['most']}"),
    ):
        if broken:
            raise ConfigError(f"{field.name} must be {rule}, not {value}.")
