"""What the command line asks to train: settings by their flat names, sorted into `train`'s arguments."""

from typing import Any

from a3c import flags
from a3c.config_file import CONFIGS, with_file
from a3c.errors import ConfigError
from a3c.settings.algorithms import as_algorithm
from a3c.settings.base import check_names
from a3c.settings.network import Network
from a3c.settings.run import Run


def settings_of(given: dict[str, Any]) -> dict[str, Any]:
    """Parsed flags, over the file that `--config` names, as Python values."""
    given = dict(given)
    path = given.pop("config", None)
    values: dict[str, Any] = {}
    for config in CONFIGS:
        values |= flags.take(given, config)
    values = with_file(path, values | given) if path else values | given
    if values.get("env") is None:
        raise ConfigError("there is no env to train on. Name one, as in: a3c train CartPole-v1")
    return values


def arguments_of(settings: dict[str, Any]) -> dict[str, Any]:
    rest = dict(settings)
    env, kind = rest.pop("env"), type(as_algorithm(rest.pop("algorithm", "a3c")))
    network, run = ({name: rest.pop(name) for name in config.names() if name in rest} for config in (Network, Run))
    check_names(rest, kind.names(), kind.__name__)
    return {"env": env, "algorithm": kind(**rest), "network": Network(**network), **run}
