"""The launcher whose children take turns on the supervisor's own thread."""

import bdb
import contextlib

from a3c.runtime.launcher import Finished, Message, Task, TaskFactory, failure_of


class _Outbox:
    full = False

    def __init__(self, slot: int, messages: list[tuple[int, Message]]) -> None:
        self._slot, self._messages = slot, messages

    def send(self, message: Message) -> None:
        self._messages.append((self._slot, message))


class InlineLauncher:
    def __init__(self) -> None:
        self._tasks: dict[int, Task] = {}
        self._messages: list[tuple[int, Message]] = []

    def launch(self, slot: int, factory: TaskFactory, shared: object) -> None:
        try:
            self._tasks[slot] = factory(shared, _Outbox(slot, self._messages))
        except Exception as error:
            self._fail(slot, error)

    def poll(self, accept: bool) -> list[tuple[int, Message]]:
        for slot in sorted(self._tasks) if accept else ():
            try:
                if not self._tasks[slot].turn():
                    self._tasks.pop(slot).close()
                    self._messages.append((slot, Finished()))
            except Exception as error:
                self.terminate(slot)
                self._fail(slot, error)
        messages = list(self._messages)
        self._messages.clear()
        return messages

    def terminate(self, slot: int) -> None:
        if task := self._tasks.pop(slot, None):
            with contextlib.suppress(Exception):
                task.close()

    def close(self) -> None:
        for slot in list(self._tasks):
            self.terminate(slot)

    def _fail(self, slot: int, error: Exception) -> None:
        if isinstance(error, bdb.BdbQuit):  # leaving the debugger ends the run; it is no fault to recover from
            raise error
        self._messages.append((slot, failure_of(error)))
