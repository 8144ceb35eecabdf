"""What the command line asks to train: settings by their flat names, as `train` takes them."""

from typing import Any

from a3c.cli import flags
from a3c.config.algorithms import as_algorithm
from a3c.config.defaults import SET_BY_DEMONSTRATIONS
from a3c.config.file import CONFIGS, flattened, parse
from a3c.config.run import CODE
from a3c.errors import ConfigError
from a3c.files import read_text, user_path
from a3c.storage.run_folder import RunFolder, checked_config


def settings_of(given: dict[str, Any]) -> dict[str, Any]:
    """Parsed flags, over the file that `--config` names, as Python values."""
    given = dict(given)
    path = given.pop("config", None)
    values: dict[str, Any] = {}
    for config in CONFIGS:
        values |= flags.take(given, config)
    values = _with_file(path, values | given) if path else values | given
    if values.get("env") is None:
        raise ConfigError("there is no env to train on. Name one, as in: a3c train CartPole-v1")
    return values


def _with_file(path: str, given: dict[str, Any]) -> dict[str, Any]:
    """The file's settings under those `given` as flags: Python values, by their flat names."""
    place = user_path(path)
    if place.is_dir():
        return _repeat(RunFolder(place).read_config(), given)
    content = parse(read_text(place, "Give a TOML file, or a run's config.json."), place)
    if not isinstance(content, dict) or "format" in content:
        return _repeat(checked_config(content, place), given)
    found = flattened(content, place)
    if isinstance(found.get("env_kwargs"), dict) and "env_kwargs" in given:
        given = {**given, "env_kwargs": found["env_kwargs"] | given["env_kwargs"]}
    return found | given


def _repeat(config: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    from a3c.envs.source import EnvSource

    network, algorithm = dict(config["model"]["network"]), dict(config["model"]["algorithm"])
    own = {name: network.pop(name, None) for name in CODE} | {"worker": config["model"].get("worker")}
    own["config class"] = algorithm.get("subclass") or network.get("subclass")
    for kind in filter(own.get, own):
        raise ConfigError(f"this run used your own {kind}, which its config does not hold. Repeat it in Python.")
    name = algorithm.pop("name", "a3c")
    if (
        as_algorithm(given.get("algorithm", name)).name != name
        or given.get("plain", algorithm["plain"]) != algorithm["plain"]
    ):
        algorithm, network = {}, {}  # they were filled in to suit the other one
    if "demonstrations" in given and not config.get("demonstrations"):
        algorithm = {name: value for name, value in algorithm.items() if name not in SET_BY_DEMONSTRATIONS}
    if "gamma" in given:
        algorithm.pop("adapt_horizon", None)  # a given gamma is used as it is
    if algorithm.get("critic_learning_rate") == algorithm.get("learning_rate"):
        algorithm.pop("critic_learning_rate", None)  # it was filled in, and should follow a new learning_rate
    found = {"algorithm": name, **config["run"], **network, **algorithm, "quiet": False}
    if (opponent := config.get("opponent")) and "opponent" not in given:
        if opponent != "random":
            raise ConfigError(f"this run played against {opponent}, which it does not hold. Give it as --opponent.")
        found["opponent"] = opponent
    if config.get("demonstrations") and "demonstrations" not in given:
        raise ConfigError("this run started from demonstrations. Give them again, as --demonstrations FILE.")
    if (eval_env := config.get("eval_env")) and given.get("eval_every", found.get("eval_every", "auto")) is not None:
        if eval_env["id"] is None and "eval_env" not in given:
            raise ConfigError("this run's eval_env came from your code. Give it again, as --eval-env file.py:factory.")
        if "eval_env" not in given:
            found["eval_env"] = EnvSource.from_data(eval_env).env_id
    if config["env"]["id"] is None and "env" not in given:
        raise ConfigError("this run's env came from your code. Give it again: a3c train file.py:factory --config ...")
    kwargs = EnvSource.from_data(config["env"], given.get("env"), given.get("env_kwargs")).kwargs
    return found | {"env": config["env"]["id"]} | given | {"env_kwargs": kwargs}
