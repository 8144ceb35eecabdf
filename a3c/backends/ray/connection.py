"""Joining a Ray cluster, or starting one that keeps to this machine."""

import contextlib
import importlib
import logging
import os
import secrets
import signal
import site
import socket
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from a3c.config.machine import usable_cores
from a3c.errors import ConfigError
from a3c.files import writing

_HOME = "USERPROFILE" if sys.platform == "win32" else "HOME"
_REAL_HOME = "A3C_REAL_HOME"
_OBJECT_STORE_BYTES = 512 << 20  # it holds only weights and gradients on their way

_lock = threading.Lock()
_users: list[str | None] = []  # the address that each run of this process asked for
_open = contextlib.ExitStack()


@contextlib.contextmanager
def connected(address: str | None, quiet: bool) -> Iterator[dict[str, float]]:
    """Yields the cluster's resources. A connection that the caller's own code has made is used, and left open."""
    import ray

    with _lock:
        if _users and address != _users[0]:
            raise ConfigError("another run of this process is on another Ray cluster. Give both one ray_address.")
        if not ray.is_initialized():
            with contextlib.ExitStack() as stack:
                _connect(address, quiet, stack)
                _open.push(stack.pop_all())
        _users.append(address)
    try:
        yield ray.cluster_resources()
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _open.close()


def _connect(address: str | None, quiet: bool, stack: contextlib.ExitStack) -> None:
    import ray

    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": not quiet}
    with contextlib.ExitStack() as undo, warnings.catch_warnings(action="ignore"):
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is not None:
            undo.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))  # Ray replaces it
        if address is None:
            home = stack.enter_context(kept_to_this_machine())
            stack.callback(ray.shutdown)
            _reread_settings()
            with borrowed(home):
                ray.init(
                    "local",
                    num_cpus=usable_cores(),
                    object_store_memory=_OBJECT_STORE_BYTES,
                    include_dashboard=False,
                    **options,
                )
            return
        stack.callback(ray.shutdown)
        _reread_settings()
        try:
            host, _, port = address.rpartition("://")[2].rpartition(":")
            if port.isdigit():  # Ray itself would try for minutes
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            ray.init(address, **options)
        except (OSError, OverflowError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise ConfigError(
                f"the Ray cluster at {address!r} cannot be joined: {error}\nRun this on one of its nodes, with its "
                "HOST:PORT, and with RAY_AUTH_MODE=token and its token if it has one."
            ) from None


@contextlib.contextmanager
def kept_to_this_machine() -> Iterator[Path]:
    """Within this, Ray listens on loopback, demands a token and sends no usage report.

    It still asks three clouds' metadata addresses where it is, whatever it is told, unless its home folder holds a
    cluster launcher's file. So its processes must be started with the yielded folder `borrowed` as their home.
    """
    settings = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "none:",  # a last report, that reports are off, can then go nowhere
        "RAY_AUTH_MODE": "token",
        "RAY_worker_niceness": "0",  # as local workers have; at Ray's 15, any other busy program starves them
    }
    if not os.environ.get("RAY_AUTH_TOKEN") and not os.environ.get("RAY_AUTH_TOKEN_PATH"):
        settings["RAY_AUTH_TOKEN_PATH"] = str(_token_file())
    from ray._private import ray_constants

    with environment(settings), tempfile.TemporaryDirectory(prefix="a3c-ray-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        # This process read the first variable when it imported Ray.
        before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
        try:
            yield Path(home)
        finally:
            ray_constants.ENABLE_RAY_CLUSTER = before


def borrowed(home: Path) -> contextlib.AbstractContextManager[None]:
    return environment({_REAL_HOME: str(Path.home()), "PYTHONUSERBASE": site.getuserbase(), _HOME: str(home)})


def return_home() -> None:
    """In one of Ray's workers, before the user's code runs."""
    if _REAL_HOME in os.environ:
        os.environ[_HOME] = os.environ[_REAL_HOME]


@contextlib.contextmanager
def environment(settings: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _reread_settings() -> None:
    """Ray's native side read RAY_AUTH_MODE when it was imported, and its token when it first connected."""
    native = importlib.import_module("ray._raylet")
    native.Config.initialize("")
    native.AuthenticationTokenLoader.instance().reset_cache()


def _token_file() -> Path:
    """Where Ray itself keeps it, and makes it if there is none."""
    path = Path.home() / ".ray" / "auth_token"
    with writing(path):
        path.parent.mkdir(exist_ok=True)
        with contextlib.suppress(FileExistsError):
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            with open(descriptor, "w") as file:
                file.write(secrets.token_hex(32))
    return path
