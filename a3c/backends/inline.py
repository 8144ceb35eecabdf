"""The launcher whose children take turns on the supervisor's own thread."""

import bdb
import contextlib
from collections.abc import Iterator

from a3c.runtime.launcher import Failed, Finished, Message, Task, TaskFactory, failure_of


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
        with self._ending_on_failure(slot):
            self._tasks[slot] = factory(shared, _Outbox(slot, self._messages))

    def poll(self, accept: bool) -> list[tuple[int, Message]]:
        for slot in sorted(self._tasks) if accept else ():
            with self._ending_on_failure(slot):
                if not self._tasks[slot].turn():
                    self._tasks.pop(slot).close()
                    self._messages.append((slot, Finished()))
        messages = list(self._messages)
        self._messages.clear()
        return messages

    def terminate(self, slot: int) -> None:
        if slot in self._tasks:
            self._end(slot, Failed("was terminated"))

    def close(self) -> None:
        for slot in list(self._tasks):
            self.terminate(slot)

    @contextlib.contextmanager
    def _ending_on_failure(self, slot: int) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._end(slot, failure_of(error))
            # Ctrl-C, an exit and leaving the debugger end the run: they are no faults to recover from.
            if isinstance(error, bdb.BdbQuit) or not isinstance(error, Exception):
                raise

    def _end(self, slot: int, failure: Failed) -> None:
        self._messages.append((slot, failure))
        if task := self._tasks.pop(slot, None):
            with contextlib.suppress(Exception):
                task.close()
