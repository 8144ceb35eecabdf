"""PPO's last few rollouts, side by side."""

from typing import NamedTuple

import torch
from torch import Tensor

from a3c.model.inputs import Inputs


class Lessons(NamedTuple):
    """All that PPO's loss takes, each [T, B, ...]."""

    inputs: Inputs
    states: Tensor  # [1, B, state_size], before the first step
    first: Tensor
    masks: Tensor | None
    actions: Tensor
    behaviour: Tensor  # the actions' log-probabilities when they were taken
    advantages: Tensor
    targets: Tensor


class Memory:
    """A ring of `size` rollouts along the env axis, so that together they are one wide rollout."""

    def __init__(self, size: int) -> None:
        self._size, self._added = size, 0
        self._rings: dict[object, Tensor] = {}

    def add(self, new: Lessons) -> tuple[Lessons, int]:
        """The rollouts that are now remembered, and the column at which `new` begins."""
        if self._size == 1:
            return new, 0
        envs = new.first.shape[1]
        start, self._added = self._added % self._size * envs, self._added + 1

        def keep(key: object, tensor: Tensor) -> Tensor:
            if key not in self._rings:  # ones, since an env's first mask may come late, and all was legal before it
                shape = (len(tensor), self._size * envs, *tensor.shape[2:])
                self._rings[key] = torch.ones(shape, dtype=tensor.dtype, device=tensor.device)
            self._rings[key][:, start : start + envs] = tensor
            return self._rings[key][:, : self._added * envs]

        images = tuple(keep(index, image) for index, image in enumerate(new.inputs.images))
        rest = {name: keep(name, value) for name, value in new._asdict().items() if isinstance(value, Tensor)}
        return new._replace(inputs=Inputs(keep("vector", new.inputs.vector), images), **rest), start  # type: ignore[arg-type]
