"""Reading an env's spaces in a child, so that an env that crashes or opens a window does so elsewhere."""

import contextlib
import functools
import time
from collections.abc import Callable

from a3c.envs.handle import probe
from a3c.envs.source import EnvSource
from a3c.errors import ConfigError, WorkerError
from a3c.runtime.launcher import Failed, Finished, Launcher, Outbox, Probed


class _Probe:
    def __init__(self, source: EnvSource, index: int, shared: None, outbox: Outbox) -> None:
        outbox.send(Probed(*probe(source, index)))

    def turn(self) -> bool:
        return False

    def close(self) -> None:
        pass


def run_probe(
    launcher: Launcher, source: EnvSource, index: int, timeout: float, meanwhile: Callable[[], object] = lambda: None
) -> Probed:
    """The env is closed, and its process gone, on return: a worker can take the same index."""
    with contextlib.closing(launcher):
        launcher.launch(0, functools.partial(_Probe, source, index), None)
        meanwhile()
        deadline, found = time.monotonic() + timeout, None
        while time.monotonic() < deadline:
            for _, message in launcher.poll(accept=True):
                if isinstance(message, Probed):
                    found = message
                elif isinstance(message, Finished) and found:
                    return found
                elif isinstance(message, Failed):
                    if message.misconfigured:
                        raise ConfigError(message.cause)
                    raise WorkerError(f"the env's first trial {message.cause}\n\n{message.traceback}".strip())
    raise WorkerError(f"the env was not built and reset within {timeout:g} s. If it needs longer, raise env_timeout.")
