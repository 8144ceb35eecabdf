"""Command-line flags, generated from the config types."""

import dataclasses
import re
import typing
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

import tyro

from a3c.config.base import OTHER_NAMES, Settings, options_of
from a3c.config.file import from_word, kinds_of, literal
from a3c.errors import ConfigError

Flag = tuple[str, Any, Any]  # as `dataclasses.make_dataclass` takes a field
_UNSET = "\0"  # no argument can hold it; None would be mistaken for the word
_METAVARS = {
    bool: "true|false",
    int: "N",
    float: "X",
    str: "TEXT",
    Any: "ENV",
    tuple: "TEXT ...",
    dict: "NAME=VALUE ...",
}


def argument(name: str, meaning: str, several: bool = False, optional: bool = False) -> Flag:
    kind = tuple[str, ...] if several else str
    metavar = name.upper() + (" ..." if several else "")
    about = tyro.conf.arg(metavar=metavar, help=meaning, help_behavior_hint="")
    described = Annotated[kind, tyro.conf.Positional, about]  # type: ignore[valid-type]
    return name, described, dataclasses.field(default=_UNSET) if optional else dataclasses.field()


def option(name: str, meaning: str, metavar: str, several: bool = False, aliases: tuple[str, ...] = ()) -> Flag:
    """Its value stays text: the configs convert and check it, with the messages that Python callers get."""
    kind = tuple[str, ...] if several else str
    about = tyro.conf.arg(metavar=metavar, help=meaning, help_behavior_hint="", aliases=aliases or None)
    return name, Annotated[kind, about], dataclasses.field(default=(_UNSET,) if several else _UNSET)


def switch(name: str, meaning: str, default: bool = False) -> Flag:
    about = tyro.conf.arg(help=meaning, help_behavior_hint="")
    return name, Annotated[bool, about], dataclasses.field(default=default)


def flags_of(configs: Iterable[type[Settings]], leave_out: Sequence[str] = ()) -> list[Flag]:
    flags: dict[str, Flag] = {}
    for config in configs:
        for field in dataclasses.fields(config):
            if not field.metadata["flag"] or field.name in leave_out:
                continue
            meaning, hint = field.metadata["help"], config.hints()[field.name]
            if field.default not in (None, False, ()):
                meaning += f" Default: {field.default}."
            kinds = kinds_of(hint)
            if hint is bool:
                flags[field.name] = switch(field.name, meaning, field.default is True)
            else:
                flags[field.name] = option(field.name, meaning, _metavar(hint), bool(kinds & {tuple, dict}))
    return list(flags.values())


def parse(command: str, description: str, flags: list[Flag], arguments: Sequence[str]) -> dict[str, Any]:
    """The flags that were given, as text."""
    names = [name for name, _, _ in flags]
    for word in arguments:
        theirs = word.removeprefix("--").partition("=")[0].replace("-", "_")
        if word.startswith("--") and theirs not in names and (ours := OTHER_NAMES.get(theirs, "")) in names:
            raise ConfigError(f"there is no flag {word.partition('=')[0]}. Here that is --{ours.replace('_', '-')}.")
    form = dataclasses.make_dataclass("Flags", flags, kw_only=True, namespace={"__doc__": description})
    parsed: Any = tyro.cli(form, args=list(arguments), prog=command)
    negated = {argument.removeprefix("--no-").replace("-", "_") for argument in arguments}
    return {
        name: value
        for name, value in vars(parsed).items()
        if value not in (_UNSET, (_UNSET,), False) or (value is False and name in negated)
    }


def take(given: dict[str, Any], config: type[Settings]) -> dict[str, Any]:
    """Removes `config`'s settings from `given`, and returns them as Python values."""
    return {name: _value(given.pop(name), config.hints()[name]) for name in config.names() if name in given}


def literals(given: dict[str, Any], *names: str) -> dict[str, Any]:
    """Those of `names` that were given."""
    return {name: literal(given[name]) for name in names if name in given}


def keywords(items: Sequence[str]) -> dict[str, Any]:
    for item in items:
        if not re.match(r"\w+=", item):
            raise ConfigError(f"--env-kwargs takes NAME=VALUE pairs, after the env or run, not {item!r}.")
    return {name: literal(text) for name, _, text in (item.partition("=") for item in items)}


def _value(given: Any, hint: Any) -> Any:
    if dict in kinds_of(hint):
        return keywords(given)
    return from_word(given, hint) if isinstance(given, str) else given


def _metavar(hint: Any) -> str:
    words: list[str] = []
    for member in options_of(hint):
        kind = typing.get_origin(member) or member
        words += typing.get_args(member) if kind is Literal else [_METAVARS[kind]] if kind in _METAVARS else []
    return "|".join(words)
