"""NumPy arrays in shared memory, and rings of rows that several processes write and read at once."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray


def fence() -> None:
    """Other processors see all that was read or written before this, before anything after it.

    x86 keeps that order by itself, but ARM does not. Releasing a lock and then taking it is a full barrier on both. The
    lock is private, so nobody waits for it.
    """
    lock = threading.Lock()
    lock.acquire()
    lock.release()
    lock.acquire()


class SharedArray:
    """Zeros that stay shared when passed to a spawned process, where a bare array would be copied."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        storage = torch.UntypedStorage._new_shared(max(size, 1))  # never a private copy first
        self.__setstate__((torch.empty(0, dtype=torch.uint8).set_(storage)[:size], shape, np.dtype(dtype)))

    def __getstate__(self) -> tuple[Any, ...]:
        return self._bytes, self.array.shape, self.array.dtype

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._bytes, shape, dtype = state
        self.array: NDArray[Any] = self._bytes.numpy().view(dtype).reshape(shape)


class SharedRings:
    """A ring for each writer, so that no two write the same row.

    Each row has a version: 0 while it is being written, then its serial number in its ring. A reader compares
    the version before and after its copy. A writer that is killed leaves its rows at 0, and so unread.
    """

    def __init__(self, writers: int, capacity: int, row: np.dtype[Any]) -> None:
        self.row, self._length = row, -(-capacity // writers)
        self._rows = SharedArray((writers * self._length,), np.dtype((np.void, row.itemsize)))
        self._versions = SharedArray((writers * self._length,), np.int64)
        self._written = SharedArray((writers,), np.int64)

    def __len__(self) -> int:
        return int(self._filled().sum())

    def append(self, writer: int, rows: NDArray[Any]) -> None:
        rows = rows[-self._length :]
        serials = self._written.array[writer] + np.arange(len(rows))
        places = writer * self._length + serials % self._length
        self._versions.array[places] = 0
        fence()
        self._rows.array[places] = rows.view(self._rows.array.dtype)
        fence()
        self._versions.array[places] = serials + 1
        self._written.array[writer] += len(rows)

    def sample(self, count: int, random: np.random.Generator, recency: float = 0) -> NDArray[Any]:
        """Whole rows from all rings, with replacement. There must be some.

        A row's age is a share `u ** (1 + recency)` of its ring's, where `u` is uniform.
        """
        written = self._written.array.copy()
        filled = np.minimum(written, self._length)
        ends = filled.cumsum()
        pieces, missing = [], count
        while missing:
            writers = ends.searchsorted(random.integers(ends[-1], size=missing), "right")
            ages = (filled[writers] * random.random(missing) ** (1 + recency)).astype(np.int64)
            pieces.append(self._whole(writers * self._length + (written[writers] - 1 - ages) % self._length))
            missing -= len(pieces[-1])
        return (pieces[0] if len(pieces) == 1 else np.concatenate(pieces)).view(self.row)

    def chunks(self, size: int) -> Iterator[NDArray[Any]]:
        """Copies of all whole rows, roughly the oldest first. Writers may go on meanwhile."""
        written, filled = self._written.array.copy(), self._filled()
        for age in range(int(filled.max()), 0, -size):
            for writer, count in enumerate(written):
                serials = count - np.arange(min(age, filled[writer]), max(age - size, 0), -1)
                yield self._whole(writer * self._length + serials % self._length).view(self.row)

    def fill(self, rows: NDArray[Any]) -> None:
        """Deals `rows` out evenly among the rings. Only before the writers start."""
        for row_set in range(len(self._written.array)):
            self.append(
                int(self._written.array.argmin()), np.ascontiguousarray(rows[row_set :: len(self._written.array)])
            )

    def _filled(self) -> NDArray[np.int64]:
        return np.minimum(self._written.array, self._length)

    def _whole(self, places: NDArray[Any]) -> NDArray[Any]:
        before = self._versions.array[places]
        fence()
        rows = self._rows.array[places]
        fence()
        whole = (before > 0) & (before == self._versions.array[places])
        return rows if whole.all() else rows[whole]


class Mailbox:
    """One numbered message, which its writer replaces only when every reader has answered it."""

    SIZE = 2**15

    def __init__(self) -> None:
        self._shared = SharedArray((2 + self.SIZE // 8,), np.int64)  # the number, the length, and the bytes

    @property
    def number(self) -> int:
        return self._shared.array.item(0)

    def post(self, number: int, content: bytes) -> None:
        array = self._shared.array
        array[1], array[2:].view(np.uint8)[: len(content)] = len(content), np.frombuffer(content, np.uint8)
        fence()
        array[0] = number

    def read(self) -> tuple[int, bytes]:
        array, number = self._shared.array, self.number
        fence()
        return number, array[2:].view(np.uint8)[: array[1]].tobytes()
