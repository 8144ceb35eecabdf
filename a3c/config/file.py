"""Settings by their flat names, from text: a TOML file, or a word on the command line."""

import ast
import json
import tomllib
import typing
from pathlib import Path
from typing import Any

from a3c.config.algorithms import ALGORITHMS
from a3c.config.base import Settings, options_of, setting_advice
from a3c.config.run import CODE, Network, Run
from a3c.errors import ConfigError

_OBJECTS = (*CODE, "worker", "callbacks", "loggers")  # which no text can give
_WORDS = {"none": None, "null": None, "true": True, "false": False}
CONFIGS: list[type[Settings]] = [Run, Network, *ALGORITHMS.values()]
HINTS = {name: hint for config in CONFIGS for name, hint in config.hints().items() if name not in _OBJECTS}
HINTS |= {"env": str, "algorithm": str}
_SECTIONS = ("run", "network", "algorithm")


def parse(text: str, place: Path) -> Any:
    as_json = place.suffix.lower() == ".json" or text.lstrip().startswith("{")
    try:
        return json.loads(text) if as_json else tomllib.loads(text)
    except ValueError as error:
        advice = "" if as_json else ' Write name = value, with words in quotes: core = "None".'
        raise ConfigError(f"{place} is not valid {'JSON' if as_json else 'TOML'}: {error}.{advice}") from None


def flattened(content: dict[str, Any], place: Path) -> dict[str, Any]:
    entries: list[tuple[str, Any]] = []
    for key, value in content.items():
        if key.lower() in _SECTIONS and isinstance(value, dict):
            entries += [(key if (key.lower(), name) == ("algorithm", "name") else name, v) for name, v in value.items()]
        else:
            entries.append((key, value))
    found: dict[str, Any] = {}
    for key, value in entries:
        name = key.lower().replace("-", "_")
        if name not in HINTS:
            raise ConfigError(f"{place} has the unknown key {key!r}. {setting_advice(name, [*HINTS, *_SECTIONS])}")
        if name in found:
            raise ConfigError(f"{place} sets {name} twice. Keep one.")
        if name in (
            "env_kwargs",
            "eval_env",
            "run_dir",
            "init_from",
            "ray_address",
            "demonstrations",
        ):  # in which other text stays text
            found[name] = _with_none(value)
        else:
            found[name] = from_word(value, HINTS[name]) if isinstance(value, str) else value
    return found


def from_word(word: str, hint: Any) -> Any:
    """One word as a setting's value: itself, where the setting takes text."""
    return word if kinds_of(hint) & {tuple, str, Any} else literal(word)


def literal(text: str) -> Any:
    """A number, None, a truth value, a list or a dict if `text` spells one; otherwise the text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError:
        return text


def kinds_of(hint: Any) -> set[Any]:
    return {typing.get_origin(member) or member for member in options_of(hint)}


def _with_none(value: Any) -> Any:
    """TOML has no None, so the word stands for it."""
    if isinstance(value, dict):
        return {key: _with_none(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_none, value))
    return None if isinstance(value, str) and value.lower() in ("none", "null") else value
