"""NumPy arrays in shared memory."""

from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray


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
