"""The inside of a spawned process."""

import _thread
import collections
import contextlib
import ctypes
import gc
import importlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection

import psutil

from a3c.backends import handover
from a3c.runtime.launcher import MOST_WAITING_MESSAGES, Finished, Message, Ready, Task, failure_of
from a3c.runtime.signals import ENDING

_SEND_SECONDS = 0.05
_ORPHAN_SECONDS = 2.0


class Terminated(BaseException):
    """Raised where the child was when it was told to end, so that its traceback shows a hang."""


def main(connection: Connection, early: bool) -> None:
    """An `early` child is started before its job is known, and spends the wait importing."""
    _guard_against_signals()
    keep_freed_memory()
    watcher = threading.Thread(target=_end_with_parent, daemon=True)
    watcher.start()
    outbox = _Outbox(connection)
    task: Task | None = None
    failed = False
    try:
        with collector_paused():  # torch is imported here
            if early:
                import_the_engine()
            shared, job = handover.receive(connection)
            factory = pickle.loads(job)
            gc.freeze()  # spares the collector every walk over torch's modules, now and at exit
        with _terminable():
            threading.Thread(target=_end_when_asked, args=(connection,), daemon=True).start()
            task = factory(shared, outbox)
            while task and task.turn():
                pass
    except BaseException as error:
        failed = True
        outbox.send(failure_of(error))  # before the envs are closed: a broken one may hang there
    try:
        if task:
            task.close()
        if not failed:
            outbox.send(Finished())
    except Exception as error:
        if not failed:
            outbox.send(failure_of(error))
    outbox.close()
    if (parent := multiprocessing.parent_process()) and not parent.is_alive():
        watcher.join()  # nobody else is left to end what the envs started


class _Outbox:
    """A thread sends the messages in batches, so that a worker never waits for the pipe."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._waiting: collections.deque[Message] = collections.deque()
        self._closing, self._writing = threading.Event(), threading.Lock()
        self._sender = threading.Thread(target=self._serve, daemon=True)
        self._sender.start()

    def send(self, message: Message) -> None:
        self._waiting.append(message)
        if isinstance(message, Ready):
            with contextlib.suppress(OSError):  # the parent is gone
                self._write()

    @property
    def full(self) -> bool:
        return len(self._waiting) >= MOST_WAITING_MESSAGES

    def close(self) -> None:
        self._closing.set()
        self._sender.join()

    def _serve(self) -> None:
        closing = False
        with contextlib.suppress(OSError):  # the parent is gone
            while not closing:
                closing = self._closing.wait(_SEND_SECONDS)
                self._write()

    def _write(self) -> None:
        with self._writing:
            while self._waiting:
                self._connection.send([self._waiting.popleft() for _ in range(min(len(self._waiting), 1000))])


@contextlib.contextmanager
def _terminable() -> Iterator[None]:
    """Within this, SIGTERM raises, once. Before it, there is no env to close and the signal just ends the
    process; after it, the signal is ignored, so that the envs can close."""

    def terminate(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise Terminated

    signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _guard_against_signals() -> None:
    def reset_in_fork() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if numpy := sys.modules.get("numpy"):  # or all the envs of an AsyncVectorEnv would draw alike
            numpy.random.seed()
        if torch := sys.modules.get("torch"):
            torch.default_generator.seed()

    # Ctrl-C and a closed terminal reach the whole process group, but they are for the supervisor to act on.
    for number in {signal.SIGINT, *ENDING} - {signal.SIGTERM}:
        signal.signal(number, signal.SIG_IGN)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT, signal.SIGHUP})
        os.register_at_fork(after_in_child=reset_in_fork)
    if sys.platform == "linux":
        # An env that hangs while it holds the GIL would stop `_end_with_parent`. So the kernel sends SIGQUIT
        # (3) at the parent's death, whose handler is C's alarm(3): that kills us three seconds later.
        with contextlib.suppress(AttributeError):
            libc = ctypes.CDLL(None)
            libc.signal(int(signal.SIGQUIT), libc.alarm)
            libc.prctl(1, int(signal.SIGQUIT))  # PR_SET_PDEATHSIG


def keep_freed_memory() -> None:
    """glibc would hand large tensors back to the kernel after each update, and fault them in again."""
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):
            libc = ctypes.CDLL(None)
            libc.mallopt(-1, 256 << 20)  # M_TRIM_THRESHOLD
            libc.mallopt(-3, 32 << 20)  # M_MMAP_THRESHOLD, at its greatest


def _end_when_asked(connection: Connection) -> None:
    """After the job, any message stands for SIGTERM."""
    with contextlib.suppress(EOFError, OSError):
        connection.recv()
        _thread.interrupt_main(signal.SIGTERM)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    descendants = psutil.Process().children(recursive=True)
    if sys.platform != "win32":
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)  # it closes the envs
    else:
        _thread.interrupt_main(signal.SIGTERM)
    time.sleep(_ORPHAN_SECONDS)
    for process in descendants:
        with contextlib.suppress(psutil.Error):
            process.kill()
    os._exit(1)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """A large import makes no garbage, yet sets off many full collections."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            if not gc.get_freeze_count():  # what the program has frozen must stay so
                gc.freeze()
                gc.unfreeze()  # into the oldest generation, without the two walks that would take them there
            gc.enable()


def import_the_engine() -> None:
    with collector_paused():
        importlib.import_module("a3c.runtime.worker")
