"""`call_envs`: from any thread of the caller, through the mailbox, to every training env.

A call is JSON, so that a checkpoint can hold it. Only one that every worker has made is kept.
"""

import json
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from a3c.config.base import from_plain, to_plain
from a3c.envs.batch import Batch
from a3c.errors import ConfigError
from a3c.hogwild.arrays import Mailbox
from a3c.runtime.launcher import Called, Outbox

_ENGINES_OWN = ("reset", "step", "close")
_ARRAY = "__array__"


class History(NamedTuple):
    calls: tuple[str, ...] = ()
    settled: int = 0  # the number of the last call that is either among those or given up


NO_CALLS = History()


class EnvCalls:
    """The supervisor's side."""

    def __init__(self, mailbox: Mailbox, workers: int, calls: Sequence[str]) -> None:
        self._mailbox: Mailbox | None = mailbox  # until the run is over
        self._workers, self.history = workers, History(tuple(calls))
        self._turn, self._changed = threading.Lock(), threading.Condition()
        self._pending: str | None = None
        self._answers: dict[int, str | None] = {}  # each worker's fault

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> bool:
        """Waits until every worker has made the call. False if the run ended before any had."""
        text = _encoded(name, args, kwargs)
        with self._turn, self._changed:
            self._changed.wait_for(lambda: self._pending is None)  # Ctrl-C may have left one
            if self._mailbox is None:
                return False
            self._pending, self._answers = text, {}
            self._mailbox.post(self.history.settled + 1, text.encode())
            self._changed.wait_for(lambda: self._pending is None)
            if fault := next(filter(None, self._answers.values()), None):
                raise ConfigError(f"call_envs({name!r}) failed: {fault}")
            return bool(self._answers)

    def launching(self, slot: int) -> History:
        """For a new life of this worker, whose envs have made no call."""
        with self._changed:
            if self._pending is not None:
                self._answers.pop(slot, None)
            return self.history

    def answered(self, slot: int, answer: Called) -> None:
        with self._changed:
            if self._pending is not None and answer.number > self.history.settled:
                self._answers[slot] = answer.fault
                if len(self._answers) == self._workers:
                    self.settle()

    def settle(self) -> None:
        """No further answer will come."""
        with self._changed:
            if self._pending is not None:
                made = [self._pending] if self._answers and not any(self._answers.values()) else []
                self.history, self._pending = History((*self.history.calls, *made), self.history.settled + 1), None
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._mailbox = None
            self.settle()


class CallTaker:
    """A worker's side. Its envs repeat the history, and then begin their episodes anew."""

    def __init__(self, envs: Batch, history: History, mailbox: Mailbox, outbox: Outbox) -> None:
        self._envs, self._mailbox, self._outbox, self._number = envs, mailbox, outbox, history.settled
        for text in history.calls:
            envs.call(*_decoded(text))
        if history.calls:
            envs.begin()
            envs.check()

    def attend(self) -> None:
        if self._mailbox.number <= self._number:
            return
        (self._number, content), fault = self._mailbox.read(), None
        try:
            self._envs.call(*_decoded(content))
        except ConfigError as error:
            fault = str(error)
        except Exception as error:
            fault = f"it raised {type(error).__name__}: {error}. Some envs may have made the call."
        self._outbox.send(Called(self._number, fault))


def _encoded(name: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    if not isinstance(name, str) or name in _ENGINES_OWN:
        raise ConfigError(f"call_envs takes the name of a method other than reset, step and close, not {name!r:.60}.")
    try:
        text = json.dumps(to_plain([name, _without_numpy(args), _without_numpy(kwargs)]))
    except TypeError:
        raise ConfigError(
            f"call_envs({name!r}) has an argument that a checkpoint cannot hold. Use numbers, text, None, arrays of "
            "numbers, and lists, tuples and dicts of those."
        ) from None
    if len(text) > Mailbox.SIZE:
        raise ConfigError(f"call_envs({name!r}) has over {Mailbox.SIZE:,} bytes of arguments. Pass a file's path.")
    return text


def _decoded(text: str | bytes) -> list[Any]:
    return from_plain(json.loads(text, object_hook=lambda item: np.array(*item[_ARRAY]) if _ARRAY in item else item))


def _without_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {_ARRAY: [value.tolist(), value.dtype.name]}
    if type(value) is dict:
        return {key: _without_numpy(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_without_numpy, value))
    return value.item() if isinstance(value, np.generic) else value
