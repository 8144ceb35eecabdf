"""The errors that a3c raises on purpose."""

import difflib
from collections.abc import Iterable


class Error(Exception):
    """The base of every error that a3c raises on purpose."""


class ConfigError(Error):
    """Something that the user can correct: a setting, an env, a file."""


class WorkerError(Error):
    """A child process failed; the message holds its traceback or exit code."""


class EnvError(Error):
    """An env broke its own contract while it ran. A worker's reaches the caller in a `WorkerError`."""


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`."""
    by_lower_case = {option.lower(): option for option in valid}
    cutoff = 0.0 if len(by_lower_case) > 8 else 0.5
    likeness = {option: difflib.SequenceMatcher(None, option, name.lower()).ratio() for option in by_lower_case}
    nearest = max(likeness, key=likeness.__getitem__, default=None)  # a tie goes to the one listed first
    if nearest is not None and likeness[nearest] >= cutoff:
        return f"Did you mean {by_lower_case[nearest]!r}?"
    return f"Choose from {', '.join(map(repr, by_lower_case.values()))}."
