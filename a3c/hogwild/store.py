"""The shared model, as algorithms reach it: pull and push."""

import functools
import math
import weakref
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from a3c.hogwild.adam import SharedAdam
from a3c.hogwild.adaptive import Adaptive
from a3c.hogwild.arrays import SharedArray

BUFFERS, FROZEN = "(buffers)", "(frozen)"


class ParameterStore:
    """The whole state of a model, in shared memory.

    Each of the model's `parts` (the names of submodules; "" is the model itself) has an Adam of its own.
    Frozen parameters are copied by a local model's first pull. Buffers, such as batch-norm statistics,
    travel with every pull and push: the last writer wins.
    """

    def __init__(self, model: nn.Module, parts: list[str], betas: tuple[float, float], eps: float) -> None:
        self.adaptive = Adaptive()
        self._optimizers = {
            part: SharedAdam(model.get_submodule(part).parameters(), betas=betas, eps=eps) for part in parts
        }
        self._names = {
            part: [name for name, p in model.get_submodule(part).named_parameters(part) if p.requires_grad]
            for part in parts
        }
        self._buffers = [name for name, _ in model.named_buffers()]
        untrained = dict(model.named_buffers())
        untrained.update((name, p) for name, p in model.named_parameters() if not p.requires_grad)
        self._spans: dict[str, slice] = {}
        size = 0
        for name, tensor in untrained.items():
            self._spans[name] = slice(size, size + tensor.nbytes)
            size += _aligned(tensor.nbytes)
        self._untrained = SharedArray((size,), np.uint8)
        for name, tensor in untrained.items():
            self._view(name, tensor).copy_(tensor)
        self._known: weakref.WeakSet[nn.Module] = weakref.WeakSet()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_known": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _known=weakref.WeakSet())

    @property
    def version(self) -> int:
        """Rises by one with each update."""
        return next(iter(self._optimizers.values())).step_count

    def pull(self, local: nn.Module, part: str | None = None) -> None:
        """Copy one part, or all, into `local`."""
        for name in self._optimizers if part is None else (part,):
            self._optimizers[name].pull(_part(local, name))
        for name in self._buffers if local in self._known else self._spans:
            tensor = local.get_buffer(name) if name in self._buffers else local.get_parameter(name)
            tensor.data.copy_(self._view(name, tensor))
        self._known.add(local)

    def push(self, local: nn.Module, part: str, learning_rate: float, max_grad_norm: float | None) -> float:
        """Apply and clear the gradients of one part. Returns their norm; if that is not finite, none was applied."""
        apply = functools.partial(self.apply, part, learning_rate)
        norm = self._optimizers[part]._hand_over(_part(local, part), max_grad_norm, apply)
        for name in self._buffers if math.isfinite(norm) else ():
            if name.startswith(part) and self._harmless(name, buffer := local.get_buffer(name)):
                self._view(name, buffer).copy_(buffer)
        return norm

    def apply(self, part: str, learning_rate: float, gradient: Tensor) -> None:
        """One step of Adam, with a part's flat gradient."""
        self._optimizers[part]._apply(gradient, learning_rate)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The shared memory itself, flat: each part's weights, the buffers, and the frozen parameters."""
        untrained = self._untrained.array
        end = max((self._spans[name].stop for name in self._buffers), default=0)
        weights = {part: optimizer._weights.numpy() for part, optimizer in self._optimizers.items()}
        return {**weights, BUFFERS: untrained[:end], FROZEN: untrained[end:]}

    def blend(self, target: str, source: str, share: float) -> None:
        """Moves one part's weights by `share` towards those of another of its shape, and copies the buffers."""
        self._optimizers[target]._weights.lerp_(self._optimizers[source]._weights, share)
        for name in self._buffers:
            if name.startswith(source):
                untrained = self._untrained.array
                untrained[self._spans[target + name.removeprefix(source)]] = untrained[self._spans[name]]

    def optimizer_state(self) -> dict[str, Any]:
        """Adam's state under the name of each parameter."""
        named = {}
        for part, optimizer in self._optimizers.items():
            state = optimizer.state_dict()
            for name, mean, square in zip(self._names[part], state["exp_avg"], state["exp_avg_sq"], strict=True):
                named[name] = {"step": state["step"], "exp_avg": mean, "exp_avg_sq": square}
        return named

    def load_optimizer_state(self, named: dict[str, Any]) -> None:
        named = {uncompiled(name): state for name, state in named.items()}
        for part, optimizer in self._optimizers.items():
            saved = [named[uncompiled(name)] for name in self._names[part]]
            moments = {key: [entry[key] for entry in saved] for key in ("exp_avg", "exp_avg_sq")}
            optimizer.load_state_dict({**optimizer.state_dict(), **moments, "step": saved[0]["step"]})

    def _harmless(self, name: str, buffer: Tensor) -> bool:
        """Whether it is finite, but for infinities that it was made with, as an attention mask is."""
        return bool((buffer.isfinite() | (buffer.cpu() == self._view(name, buffer)).to(buffer.device)).all())

    def _view(self, name: str, like: Tensor) -> Tensor:
        if like.numel() == 0:
            return torch.empty_like(like, device="cpu")
        return torch.from_numpy(self._untrained.array[self._spans[name]]).view(like.dtype).view(like.shape)


def uncompiled(name: str) -> str:
    """A tensor's name as it is without `torch.compile`, which wraps a module in another."""
    return name.replace("_orig_mod.", "")


def _part(model: nn.Module, name: str) -> Any:
    return model._modules[name] if name else model  # `get_submodule` costs as much as a small part's copy


def _aligned(size: int) -> int:
    """For any dtype."""
    return -(-size // 16) * 16
