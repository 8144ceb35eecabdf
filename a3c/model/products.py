"""Large matrix products on the CPU, through NumPy.

torch's x86 builds use Intel's MKL, which leaves part of an AMD processor idle. NumPy's OpenBLAS does not.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

_LEAST_WORK = 2**22  # multiplications; below it, a Python autograd function costs more than it saves


def affine(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """[K, N, inputs] @ [K, inputs, outputs] + [K, 1, outputs]."""
    if inputs.is_cpu and inputs.shape[1] * weight.numel() >= _LEAST_WORK:
        return _Affine.apply(inputs, weight, bias)
    return torch.baddbmm(bias, inputs, weight)


def _product(left: Tensor, right: Tensor) -> Tensor:
    with np.errstate(all="ignore"):  # what is not finite is dropped at the push
        return torch.from_numpy(np.matmul(left.detach().numpy(), right.detach().numpy()))


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _product(inputs, weight).add_(bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _product(gradient, weight.mT) if wanted[0] else None,
            _product(inputs.mT, gradient) if wanted[1] else None,
            gradient.sum(1, keepdim=True) if wanted[2] else None,
        )
