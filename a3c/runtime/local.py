"""The launcher of spawned processes."""

import collections
import contextlib
import multiprocessing
import os
import queue
import signal
import sys
import threading
import time
import types
from collections.abc import Iterator
from multiprocessing import reduction, resource_tracker
from typing import Any

import cloudpickle
import psutil

from a3c.runtime import child
from a3c.runtime.messages import Failed, Finished, Message, Ready
from a3c.runtime.roles import RoleFactory

_POLL_SECONDS = 0.05
_KILL_AFTER_SECONDS = 3.0
_CLOSING_SECONDS = 10.0  # for a child that has raised to close its envs
_CENSUS_SECONDS = 5.0
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_spawning = threading.Lock()


class LocalLauncher:
    def __init__(self) -> None:
        self._children: list[_Child] = []
        self._inbox: queue.Queue[tuple[_Child, list[Message]]] = queue.Queue(maxsize=64)
        self._next_census = 0.0

    def launch(self, slot: int, factory: RoleFactory, shared: object) -> None:
        self._children.append(_Child(slot, cloudpickle.dumps(factory), shared, self._inbox))

    def poll(self, accept: bool) -> list[tuple[int, Message]]:
        if not accept:
            time.sleep(_POLL_SECONDS)
            return []
        # Listed before the inbox is emptied, so that all that they sent is seen first.
        gone = [each for each in self._children if each.is_gone()]
        messages: list[tuple[int, Message]] = []
        with contextlib.suppress(queue.Empty):
            for count in range(self._inbox.maxsize):
                sender, batch = self._inbox.get(block=not count and not gone, timeout=_POLL_SECONDS)
                for message in batch:
                    if isinstance(message, Ready):
                        self._next_census = 0.0
                    if isinstance(message, Failed):
                        sender.failure = message  # told when the process, and what it held, is gone
                        sender.expire(_CLOSING_SECONDS)
                        continue
                    if isinstance(message, Finished):
                        sender.finished = True
                        sender.expire()
                    messages.append((sender.slot, message))
        for each in gone:
            self._children.remove(each)
            if not each.finished:
                messages.append((each.slot, each.failure or _death(each.process.exitcode)))
            each.release()
        if time.monotonic() >= self._next_census:
            self._census()
        return messages

    def terminate(self, slot: int) -> None:
        self._census()
        for each in self._children:
            if each.slot == slot:
                each.process.terminate()
                each.expire()

    def close(self) -> None:
        self._census()
        for each in self._children:
            if not each.finished:
                each.process.terminate()
                each.expire()
        while self._children:
            self.poll(accept=True)

    def _census(self) -> None:
        """Notes the processes that envs have started: once their worker is dead, nothing links them to it."""
        self._next_census = time.monotonic() + _CENSUS_SECONDS
        by_parent = collections.defaultdict(list)
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                by_parent[process.ppid()].append(process)
        for each in self._children:
            family = list(by_parent[each.process.pid or 0])
            for process in family:
                family += by_parent[process.pid]
            each.descendants = {process for process in each.descendants if process.is_running()} | set(family)


class _Child:
    """A process, and a thread that reads its pipe: a child that is killed halfway through a message blocks
    only that thread."""

    def __init__(
        self, slot: int, job: bytes, shared: object, inbox: queue.Queue[tuple["_Child", list[Message]]]
    ) -> None:
        self.slot, self.finished = slot, False
        self.failure: Failed | None = None
        self.descendants: set[psutil.Process] = set()
        self._kill_at = self._abandon_at = float("inf")
        self._delivering = False
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        # Not a daemon, because a daemon may not start processes, and envs do.
        self.process = context.Process(target=child.main, args=(theirs, _AsBytes(shared)), name=f"a3c-{slot}")
        with theirs, _clean_spawn():
            self.process.start()
        self._reader = threading.Thread(target=self._read, args=(job, inbox), name="a3c reader", daemon=True)
        self._reader.start()

    def expire(self, seconds: float = _KILL_AFTER_SECONDS) -> None:
        """The process should end now, and is killed if it does not."""
        self._kill_at = min(self._kill_at, time.monotonic() + seconds)

    def is_gone(self) -> bool:
        """Death is told by the process, since an env's own child may hold the pipe open."""
        now = time.monotonic()
        if self.process.is_alive():
            if now >= self._kill_at:
                self.process.kill()
            return False
        for process in self.descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._abandon_at = now + 1 if self._delivering else min(self._abandon_at, now + 1)
        return not self._reader.is_alive() or now >= self._abandon_at

    def release(self) -> None:
        self.process.close()

    def _read(self, job: bytes, inbox: queue.Queue[tuple["_Child", list[Message]]]) -> None:
        with self._connection, contextlib.suppress(EOFError, OSError):
            # Not an argument of the process: `start` hangs on large ones if the child dies early.
            self._connection.send_bytes(job)
            while True:
                batch = self._connection.recv()
                self._delivering = True
                inbox.put((self, batch))
                self._delivering = False


class _AsBytes:
    """Arrives still pickled, so that the child imports torch only once it can report and obey. It is pickled
    while the process starts, because only then do shared tensors' descriptors pass straight to it."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (bytes(reduction.ForkingPickler.dumps(self._value)),)


def _death(code: int | None) -> Failed:
    if code is not None and -code in list(signal.Signals):
        name = signal.Signals(-code).name
        hint = " (by someone, or for want of memory)" if name == "SIGKILL" else ""
        return Failed(f"was killed by {name}{hint}, exit code {code}", killed=name == "SIGKILL")
    return Failed(f"ended with exit code {code}")


@contextlib.contextmanager
def _clean_spawn() -> Iterator[None]:
    """The child does not run the user's script again, has one maths thread, and misses an early Ctrl-C."""
    with _spawning, contextlib.ExitStack() as undo:
        if multiprocessing.get_start_method(allow_none=True) is None:  # spawning fixes it as a side effect
            undo.callback(multiprocessing.set_start_method, None, force=True)
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # its first start would clear the mask below
            undo.callback(
                signal.pthread_sigmask, signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            )
        for name in _ONE_THREAD:
            if name not in os.environ:
                os.environ[name] = "1"
                undo.callback(os.environ.pop, name)
        undo.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
        sys.modules["__main__"] = _stand_in(sys.modules["__main__"])
        yield


def _stand_in(main: types.ModuleType) -> types.ModuleType:
    """`__main__` with all its names, for the caller's other threads, but no file for a child to run."""
    module = types.ModuleType("__main__")
    vars(module).update(
        {name: value for name, value in dict(vars(main)).items() if name not in ("__file__", "__spec__")}
    )
    return module
