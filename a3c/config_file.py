"""`--config`: settings from a TOML file, or from an earlier run's config.json."""

import json
import tomllib
from pathlib import Path
from typing import Any

from a3c import flags
from a3c.errors import ConfigError, suggestion
from a3c.records.files import read_text
from a3c.records.folder import RunFolder, checked_config
from a3c.settings.algorithms import ALGORITHMS, as_algorithm
from a3c.settings.base import Settings
from a3c.settings.network import Network
from a3c.settings.run import Run

CONFIGS: list[type[Settings]] = [Run, Network, *ALGORITHMS.values()]
HINTS = {name: hint for config in CONFIGS for name, hint in config.hints().items() if name != "callbacks"}
HINTS |= {"env": str, "algorithm": str}
_SECTIONS = ("run", "network", "algorithm")


def with_file(path: str, given: dict[str, Any]) -> dict[str, Any]:
    """The file's settings under those `given` as flags: Python values, by their flat names."""
    place = Path(path).expanduser()
    if place.is_dir():
        return _repeat(RunFolder(place).read_config(), given)
    text = read_text(place, "Give a TOML file, or a run's config.json.")
    as_json = place.suffix.lower() == ".json" or text.lstrip().startswith("{")
    try:
        content = json.loads(text) if as_json else tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except ValueError as error:
        advice = "" if as_json else ' Write name = value, with words in quotes: core = "None".'
        raise ConfigError(f"{place} is not valid {'JSON' if as_json else 'TOML'}: {error}.{advice}") from None
    if not isinstance(content, dict) or "format" in content:
        return _repeat(checked_config(content, place), given)
    found = _flattened(content, place)
    if isinstance(found.get("env_kwargs"), dict) and "env_kwargs" in given:
        given = {**given, "env_kwargs": found["env_kwargs"] | given["env_kwargs"]}
    return found | given


def _flattened(content: dict[str, Any], place: Path) -> dict[str, Any]:
    entries: list[tuple[str, Any]] = []
    for key, value in content.items():
        if key.lower() in _SECTIONS and isinstance(value, dict):
            entries += [(key if (key.lower(), name) == ("algorithm", "name") else name, v) for name, v in value.items()]
        else:
            entries.append((key, value))
    found: dict[str, Any] = {}
    for key, value in entries:
        name = key.lower().replace("-", "_")
        if name not in HINTS or name == "encoder":
            valid = [*(name for name in HINTS if name != "encoder"), *_SECTIONS]
            raise ConfigError(f"{place} has the unknown key {key!r}. {suggestion(name, valid)}")
        if name in found:
            raise ConfigError(f"{place} sets {name} twice. Keep one.")
        found[name] = flags.from_word(value, HINTS[name]) if isinstance(value, str) else value
    return found


def _repeat(config: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    from a3c.experience.recipe import Recipe

    network, algorithm = dict(config["model"]["network"]), dict(config["model"]["algorithm"])
    if network.pop("encoder", None):
        raise ConfigError("this run used an encoder of your own, which its config does not hold. Repeat it in Python.")
    name = algorithm.pop("name", "a3c")
    if as_algorithm(given.get("algorithm", name)).name != name:
        algorithm, network = {}, {}  # they were filled in to suit the other one
    if algorithm.get("critic_learning_rate") == algorithm.get("learning_rate"):
        algorithm.pop("critic_learning_rate", None)  # it was filled in, and should follow a new learning_rate
    found = {"algorithm": name, **config["run"], **network, **algorithm, "quiet": False}
    if (eval_env := config.get("eval_env")) and given.get("eval_every", found.get("eval_every", "auto")) is not None:
        if eval_env["id"] is None and "eval_env" not in given:
            raise ConfigError("this run's eval_env came from your code. Give it again, as --eval-env file.py:factory.")
        found["eval_env"] = eval_env["id"]
    if config["env"]["id"] is None and "env" not in given:
        raise ConfigError("this run's env came from your code. Give it again: a3c train file.py:factory --config ...")
    kwargs = Recipe.from_data(config["env"], given.get("env"), given.get("env_kwargs")).kwargs
    return found | {"env": config["env"]["id"]} | given | {"env_kwargs": kwargs}
