"""Adam whose weights and state are flat tensors in shared memory."""

import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from a3c.errors import ConfigError

# A parameter's shape, strides and offset in the flat tensor. Strides keep channels-last weights so.
_Place = tuple[tuple[int, ...], tuple[int, ...], int]


class SharedAdam:
    """Moves `parameters` into shared memory, beside Adam's state, for lock-free updates by many processes.

    Pass it to spawned processes as an argument. Each keeps a model of its own, and repeats:

        optimizer.pull(local)
        loss(local).backward()
        optimizer.push(local, max_grad_norm=40)

    Frozen parameters and buffers are neither shared nor copied. `lr` belongs to each process, which may
    change it between pushes.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        given = list(parameters)
        if not all(isinstance(parameter, Tensor) for parameter in given):
            raise ConfigError("SharedAdam takes tensors, not groups of them: pass model.parameters().")
        trainable = [parameter for parameter in given if parameter.requires_grad]
        if not trainable:
            raise ConfigError("SharedAdam got no trainable parameter: pass model.parameters().")
        if any(p.device.type != "cpu" or p.dtype != torch.float32 for p in trainable):
            raise ConfigError("shared weights are float32 and on the CPU: call model.float().cpu() first.")
        if not (lr >= 0 and eps > 0 and weight_decay >= 0 and all(0 <= beta < 1 for beta in betas)):
            raise ConfigError("SharedAdam needs lr >= 0, eps > 0, weight_decay >= 0 and betas in [0, 1).")
        self.lr, self.betas, self.eps, self.weight_decay = lr, betas, eps, weight_decay

        self._places: list[_Place] = []
        size = 0
        for parameter in trainable:
            self._places.append((tuple(parameter.shape), torch.empty_like(parameter).stride(), size))
            size += parameter.numel()
        self._weights, self._mean, self._square = torch.zeros(3, size).share_memory_().unbind()
        self._step = torch.zeros((), dtype=torch.float64).share_memory_()  # float32 sticks at 2**24
        for parameter, view in zip(trainable, _views(self._weights, self._places), strict=True):
            parameter.data = view.copy_(parameter.data)
        self._owner: weakref.ref[Tensor] | None = weakref.ref(trainable[0])
        self._locals: weakref.WeakKeyDictionary[nn.Module, _Local] = weakref.WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_owner": None, "_locals": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _locals=weakref.WeakKeyDictionary())

    @property
    def step_count(self) -> int:
        """Pushes applied so far, by all processes."""
        return int(self._step)

    def pull(self, local: nn.Module) -> None:
        """Copy the shared weights into `local`, which stays private and may be on a GPU."""
        self._bound(local).weights.copy_(self._weights)

    def push(self, local: nn.Module, max_grad_norm: float | None = None) -> bool:
        """Apply `local`'s gradients to the shared weights and clear them. False, and no update, if they are
        not finite. A missing gradient counts as zero."""
        return math.isfinite(self._hand_over(local, max_grad_norm, lambda gradient: self._apply(gradient, self.lr)))

    def _hand_over(self, local: nn.Module, max_grad_norm: float | None, apply: Callable[[Tensor], None]) -> float:
        """Gives `apply` the flat, clipped gradient if it is finite, and clears it. Returns its norm before clipping."""
        private = self._bound(local).gradients()
        gradient = private.cpu()
        norm = math.sqrt(gradient.dot(gradient))
        if math.isfinite(norm):
            if max_grad_norm is not None and norm > max_grad_norm:
                gradient.mul_(max_grad_norm / norm)
            apply(gradient)
        private.zero_()
        return norm

    def _apply(self, gradient: Tensor, lr: float) -> None:
        # Two pushes at once may count as one. That only delays the bias correction by a step.
        step = self._step.add_(1).float()
        # The kernel itself: torch.optim's wrapper costs more than a small network's whole update.
        torch._fused_adam_(
            [self._weights],
            [gradient],
            [self._mean],
            [self._square],
            [],
            [step],
            lr=lr,
            beta1=self.betas[0],
            beta2=self.betas[1],
            weight_decay=self.weight_decay,
            eps=self.eps,
            amsgrad=False,
            maximize=False,
        )

    def state_dict(self) -> dict[str, Any]:
        """A copy of Adam's state, a tensor a parameter. The weights are in the model's own `state_dict`."""
        state: dict[str, Any] = {
            key: [view.clone() for view in _views(flat, self._places)] for key, flat in self._moments()
        }
        settings = {"lr": self.lr, "betas": self.betas, "eps": self.eps, "weight_decay": self.weight_decay}
        return {**state, **settings, "step": self.step_count}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state in place, so that it stays shared."""
        for key, _ in self._moments():
            _check_shapes(state.get(key, []), self._places, "the saved state")
        for key, flat in self._moments():
            for view, saved in zip(_views(flat, self._places), state[key], strict=True):
                view.copy_(saved)
        self._step.fill_(state["step"])
        self.lr, self.betas = state["lr"], state["betas"]
        self.eps, self.weight_decay = state["eps"], state["weight_decay"]

    def _moments(self) -> list[tuple[str, Tensor]]:
        return [("exp_avg", self._mean), ("exp_avg_sq", self._square)]

    def _bound(self, local: nn.Module) -> _Local:
        bound = self._locals.get(local)
        if bound is None or not bound.intact():
            if self._owner is not None and any(p is self._owner() for p in local.parameters()):
                raise ConfigError(
                    "this is the shared model itself. Pull into, and push from, a copy of it: "
                    "local = copy.deepcopy(model)."
                )
            bound = self._locals[local] = _Local(local, self._places)
        return bound


class _Local:
    """A model whose parameters and gradients are views of two private flat tensors."""

    def __init__(self, model: nn.Module, places: list[_Place]) -> None:
        self._parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        _check_shapes(self._parameters, places, "the local model")
        size = sum(parameter.numel() for parameter in self._parameters)
        self.weights = torch.zeros(size, device=self._parameters[0].device)
        self._flat_gradients = torch.zeros_like(self.weights)
        self._gradients = _views(self._flat_gradients, places)
        for parameter, view in zip(self._parameters, _views(self.weights, places), strict=True):
            parameter.data = view.copy_(parameter.data)
            if parameter.grad is not None and not parameter.is_cuda and parameter.grad.is_shared():
                parameter.grad = None  # another process's, which came through Process arguments
        for tensor in (*model.parameters(), *model.buffers()):
            if not tensor.is_cuda and tensor.is_shared():
                tensor.data = tensor.data.clone()
        self._addresses = [parameter.data_ptr() for parameter in self._parameters]
        self.gradients()

    def intact(self) -> bool:
        """False once something, such as `model.to(...)`, has moved the parameters."""
        return [parameter.data_ptr() for parameter in self._parameters] == self._addresses

    def gradients(self) -> Tensor:
        """The flat gradient, after taking in any that `zero_grad` or an assignment put elsewhere."""
        for parameter, view in zip(self._parameters, self._gradients, strict=True):
            if (gradient := parameter.grad) is not view:
                parameter.grad = view.zero_() if gradient is None else view.copy_(gradient.to_dense())
        return self._flat_gradients


def _views(flat: Tensor, places: list[_Place]) -> list[Tensor]:
    start = int(flat.storage_offset())
    return [flat.as_strided(shape, strides, start + offset) for shape, strides, offset in places]


def _check_shapes(tensors: Sequence[Tensor], places: list[_Place], what: str) -> None:
    found, expected = [tuple(tensor.shape) for tensor in tensors], [place[0] for place in places]
    if found != expected:
        raise ConfigError(
            f"{what} has trainable parameters of shapes {found}, but the shared ones are {expected}. "
            "Build both from the same architecture, with the same parameters frozen."
        )
