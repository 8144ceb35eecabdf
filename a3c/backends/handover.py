"""Sending shared memory down a pipe, to a process that is already running.

On Linux a shared tensor is a file descriptor. Left to itself, multiprocessing would serve those from a thread and a
socket file that outlive the run, and leak any that a dead child never fetched.
"""

import io
import os
import pickle
from multiprocessing import context, reduction
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any


class _Descriptor(int):
    pass


class _Packer(reduction.ForkingPickler):
    """It stands in for a process that is being spawned, which is whom torch asks to take a descriptor."""

    DupFd = _Descriptor

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.descriptors: list[int] = []

    def duplicate_for_child(self, descriptor: int) -> int:
        self.descriptors.append(descriptor)
        return len(self.descriptors) - 1

    def persistent_id(self, value: Any) -> int | None:
        return int(value) if isinstance(value, _Descriptor) else None


class _Unpacker(pickle.Unpickler):
    descriptors: list[int]

    def persistent_load(self, index: int) -> Any:
        return SimpleNamespace(detach=lambda: self.descriptors[index])


class Job:
    def __init__(self, value: object) -> None:
        packer = _Packer(file := io.BytesIO())
        context.set_spawning_popen(packer)  # type: ignore[arg-type]
        try:
            packer.dump(value)
        finally:
            context.set_spawning_popen(None)
        self._content, self._descriptors = file.getvalue(), packer.descriptors
        self._value = value  # which keeps the descriptors open

    def send(self, connection: Connection, pid: int) -> None:
        connection.send((self._content, len(self._descriptors)))
        for descriptor in self._descriptors:
            reduction.send_handle(connection, descriptor, pid)
            os.set_blocking(connection.fileno(), True)  # the caller's socket.setdefaulttimeout would undo that


def receive(connection: Connection) -> Any:
    content, count = connection.recv()
    unpacker = _Unpacker(io.BytesIO(content))
    unpacker.descriptors = [reduction.recv_handle(connection) for _ in range(count)]
    return unpacker.load()
