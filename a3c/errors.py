"""The errors that a3c raises on purpose, and the advice that goes in them."""

import contextlib
import difflib
import importlib.util
import logging
import warnings
from collections.abc import Iterable, Iterator


class Error(Exception):
    """The base of every error that a3c raises on purpose."""


class ConfigError(Error):
    """Something that the user can correct: a setting, an env, a file."""


class WorkerError(Error):
    """A child process failed; the message holds its traceback or exit code."""


class EnvError(Error):
    """An env broke its own contract while it ran. A worker's reaches the caller in a `WorkerError`."""


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, if one is near."""
    options = {option.lower(): option for option in valid}
    for nearest in difflib.get_close_matches(name.lower(), options, 1, 0.7):
        return f"Did you mean {options[nearest]!r}?"
    return f"Choose from {', '.join(map(repr, options.values()))}." if 0 < len(options) <= 12 else "None is like it."


# The modules that each feature imports, its extra, and what that extra installs.
_FEATURES = {
    "tensorboard=True": (("tensorboard",), "tensorboard", "tensorboard"),
    "export": (("onnx", "onnxscript"), "onnx", "onnx onnxscript onnxruntime"),
    "a window": (("pygame",), "play", "pygame-ce"),
    "drawing this env": (("pygame",), "play", "pygame-ce"),
    "the ray back end": (("ray",), "ray", '"ray[tune]"'),
    "a sweep": (("ray", "pandas", "pyarrow"), "ray", '"ray[tune]"'),
}


def require_extra(feature: str) -> None:
    modules, extra, packages = _FEATURES[feature]
    if not all(map(importlib.util.find_spec, modules)):
        raise ConfigError(
            f'{feature} needs the {extra} extra. Run pip install -e ".[{extra}]" in a3c\'s checkout, '
            f"or pip install {packages}"
        )


@contextlib.contextmanager
def hushed(logger: str, message: str = "") -> Iterator[None]:
    """Silences a library's `logger`, and the warnings that start with `message`."""
    with warnings.catch_warnings(), contextlib.ExitStack() as undo:
        warnings.filterwarnings("ignore", message)
        undo.callback((log := logging.getLogger(logger)).setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        yield
