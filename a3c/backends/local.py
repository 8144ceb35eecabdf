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
from concurrent.futures import Future
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection

import psutil

from a3c.backends import child
from a3c.backends.handover import Job
from a3c.runtime.launcher import Failed, Finished, Message, Ready, TaskFactory
from a3c.user_code import dumps

_CONTEXT = multiprocessing.get_context("spawn")
_POLL_SECONDS = 0.05
_KILL_AFTER_SECONDS = 3.0
_CLOSING_SECONDS = 10.0  # for a child that has raised to close its envs
_CENSUS_SECONDS = 5.0
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_SIGTERM_IS_HANDLED = sys.platform != "win32"
_spawning = threading.Lock()


class LocalLauncher:
    def __init__(self) -> None:
        self._children: list[_Child] = []
        self._early: dict[int, _Child] = {}
        self._inbox: queue.Queue[tuple[_Child, list[Message]]] = queue.Queue(maxsize=64)
        self._next_census = 0.0

    def start_early(self, count: int) -> None:
        """Spawns the processes of the first slots, so that they import torch while the caller does."""
        for slot in range(count):
            self._early[slot] = _Child(slot, self._inbox, early=True)

    def launch(self, slot: int, factory: TaskFactory, shared: object) -> None:
        job = Job((shared, dumps(factory)))
        self._children.append(self._early.pop(slot) if slot in self._early else _Child(slot, self._inbox, early=False))
        self._children[-1].job.put(job)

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
                each.terminate()
                each.expire()

    def close(self) -> None:
        while self._early:
            self._children.append(self._early.popitem()[1])
        self._census()
        for each in self._children:
            if not each.finished:
                each.terminate()
                each.expire()
                each.job.put(None)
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

    def __init__(self, slot: int, inbox: queue.Queue[tuple[_Child, list[Message]]], early: bool) -> None:
        self.slot, self.finished = slot, False
        self.failure: Failed | None = None
        self._connection: Connection | None = None  # once the job is sent
        self.descendants: set[psutil.Process] = set()
        # Not an argument of the process: it may not be known yet, and `start` hangs on a large one if the child dies.
        self.job: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._kill_at = self._abandon_at = float("inf")
        self._reading, self._delivering, self._released = True, False, threading.Event()
        spawned: Future[None] = Future()
        self._thread = threading.Thread(target=self._keep, args=(spawned, inbox, early), name="a3c reader", daemon=True)
        try:
            self._thread.start()
            spawned.result()
        except BaseException:  # Ctrl-C, say: a child that gets no job ends by itself
            self.job.put(None)
            self._released.set()
            raise

    def terminate(self) -> None:
        """On Windows, `Process.terminate` runs no handler, and the envs would not be closed. So it is asked instead."""
        if _SIGTERM_IS_HANDLED or self._connection is None:
            self.process.terminate()
        else:
            with contextlib.suppress(OSError):
                self._connection.send(None)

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
        return not self._reading or now >= self._abandon_at

    def release(self) -> None:
        self._released.set()
        if not self._reading:
            self._thread.join()
        self.process.close()

    def _keep(self, spawned: Future[None], inbox: queue.Queue[tuple[_Child, list[Message]]], early: bool) -> None:
        """This thread outlives the process, which on Linux is told to end when the thread that spawned it does."""
        try:
            connection = self._spawn(early)
        except BaseException as error:
            spawned.set_exception(error)
            return
        pid = self.process.pid or 0
        spawned.set_result(None)
        with connection, contextlib.suppress(EOFError, OSError):
            if job := self.job.get():
                job.send(connection, pid)
                self._connection, job = connection, None  # the job holds the shared memory
                while True:
                    batch = connection.recv()
                    self._delivering = True
                    inbox.put((self, batch))
                    self._delivering = False
        self._reading = False
        self._released.wait()

    def _spawn(self, early: bool) -> Connection:
        ours, theirs = _CONTEXT.Pipe()
        # Not a daemon, because a daemon may not start processes, and envs do.
        self.process = _CONTEXT.Process(target=child.main, args=(theirs, early), name=f"a3c-{self.slot}")
        with theirs, _clean_spawn():
            self.process.start()
        return ours


def _death(code: int | None) -> Failed:
    if code is not None and -code in list(signal.Signals):
        name = signal.Signals(-code).name
        hint = " (by someone, or for want of memory)" if name == "SIGKILL" else ""
        return Failed(f"was killed by {name}{hint}, exit code {code}", killed=name == "SIGKILL")
    return Failed(f"ended with exit code {code}")


@contextlib.contextmanager
def _clean_spawn() -> Iterator[None]:
    """The child does not run the user's script again, has one maths thread, and misses an early Ctrl-C or hang-up."""
    with _spawning, contextlib.ExitStack() as undo:
        if multiprocessing.get_start_method(allow_none=True) is None:  # spawning fixes it as a side effect
            undo.callback(multiprocessing.set_start_method, None, force=True)
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # its first start would clear the mask below
            undo.callback(
                signal.pthread_sigmask,
                signal.SIG_SETMASK,
                signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGHUP}),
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
