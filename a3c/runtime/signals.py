"""Signals that end a run: it saves first."""

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from a3c.runtime.supervisor import Supervisor

# Besides Ctrl-C: `kill`, a terminal that is closed, and Windows' Ctrl-Break.
ENDING = tuple(getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name))
_STUCK_SECONDS, _STUCK_IN_CHILD_SECONDS = 10.0, 1.0


@contextlib.contextmanager
def handled(numbers: tuple[int, ...], handler: object) -> Iterator[None]:
    """Not those that are ignored, as under `nohup`, or whose handler is outside Python and could not be put back."""
    with contextlib.ExitStack() as undo:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            before = signal.getsignal(number)
            if before is not None and (before != signal.SIG_IGN or number == signal.SIGINT):
                undo.callback(signal.signal, number, signal.signal(number, handler))  # type: ignore[arg-type]
        yield


@contextlib.contextmanager
def stopping_on_signals(supervisor: Supervisor) -> Iterator[None]:
    """The first ends the run, and the second hurries it. Only if it seems stuck does another break off its saving.

    Afterwards, Ctrl-C raises KeyboardInterrupt. Any other does what it would have done without the run, which usually
    ends the process.
    """
    received: dict[int, float] = {}

    def handle(number: int, _: object) -> None:
        supervisor.request_stop("interrupted")
        supervisor.hurried = bool(received)
        waited = time.monotonic() - min(received.values(), default=time.monotonic())
        received.setdefault(number, time.monotonic())
        if waited > (_STUCK_IN_CHILD_SECONDS if supervisor.in_child else _STUCK_SECONDS):
            raise KeyboardInterrupt

    try:
        with handled((signal.SIGINT, *ENDING), handle):
            yield
    finally:
        for number in received.keys() - {signal.SIGINT}:
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(OSError, ValueError, AttributeError):
                    stream.flush()
            signal.raise_signal(number)
    if signal.SIGINT in received or (supervisor.met_keyboard_interrupt and not received):
        supervisor.met_keyboard_interrupt = False
        told = f"The run is saved in {supervisor.checkpoint}." if supervisor.checkpoint else "Nothing could be saved."
        raise KeyboardInterrupt(told) from supervisor.error
