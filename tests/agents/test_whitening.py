"""Gradient whitening against a slow transcription of its formula."""

import numpy as np
import pytest
import torch
from torch import nn

from a3c.agents.recipe.whitening import Whitener


def inverse_root(products, damping):
    """Of the decayed sum, relative to its mean eigenvalue and damped."""
    total = sum(0.98**age * product for age, product in enumerate(reversed(products)))
    values, vectors = np.linalg.eigh(total * len(total) / np.trace(total))
    return vectors @ np.diag((values + damping) ** -0.5) @ vectors.T


def as_matrix(gradient):
    return gradient.double().flatten(1).numpy().copy()


@pytest.mark.parametrize(
    ("workers", "sampled", "inverted_at"),
    [(2, [*range(1, 41), *range(42, 101, 3)], 100), (16, range(1, 121), 120)],
)
@pytest.mark.parametrize("layer", [lambda: nn.Linear(5, 12), lambda: nn.Conv2d(2, 12, 3)], ids=["linear", "conv"])
def test_the_gradient_is_divided_by_both_covariances(layer, workers, sampled, inverted_at):
    layer, seen = layer(), {}
    whitener, scales = Whitener(layer, workers), torch.rand_like(layer.weight)
    for update in range(1, 126):
        layer.weight.grad, layer.bias.grad = scales * torch.randn_like(scales), torch.ones(12)
        seen[update] = as_matrix(layer.weight.grad)
        whitener.apply()
    damping = 0.003 + 0.3 / inverted_at
    left = inverse_root([seen[update] @ seen[update].T for update in sampled], damping)
    right = inverse_root([seen[update].T @ seen[update] for update in sampled], damping)
    expected = left @ seen[125] @ right
    if isinstance(layer, nn.Linear):
        expected += 0.3 * seen[125] * np.linalg.norm(expected) / np.linalg.norm(seen[125])
    np.testing.assert_allclose(as_matrix(layer.weight.grad), expected, atol=1e-4)
    assert layer.bias.grad.eq(1).all()


def test_a_gradient_that_is_not_finite_spoils_no_later_one():
    layer = nn.Linear(5, 12)
    whitener = Whitener(layer, 2)
    for update in range(40):
        layer.weight.grad = torch.randn(12, 5) * (torch.nan if update == 13 else 1)
        whitener.apply()
        assert layer.weight.grad.isfinite().all() == (update != 13)


def test_a_separate_critic_is_not_whitened_from_the_first_update():
    model = nn.ModuleDict({"actor": nn.Linear(5, 12), "critic": nn.Linear(5, 12)})
    gradient = torch.randn(12, 5)
    for layer in model.values():
        layer.weight.grad = gradient.clone()
    Whitener(model, 2).apply()
    assert model["critic"].weight.grad.equal(gradient) and not model["actor"].weight.grad.allclose(gradient)
