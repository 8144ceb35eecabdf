import copy
import multiprocessing
import time

import pytest
import torch
from torch import nn

import a3c


def network():
    convolution = nn.Conv2d(2, 3, 2).to(memory_format=torch.channels_last)
    return nn.Sequential(convolution, nn.Flatten(), nn.Linear(3, 2))


def set_gradient(model, number):
    generator = torch.Generator().manual_seed(number)
    for parameter in model.parameters():
        parameter.grad = torch.randn(parameter.shape, generator=generator)


def take_turns(optimizer, local, turn, mine, first):
    for number in range(first + mine, first + 10, 2):
        while turn.value != number:
            time.sleep(0.001)
        optimizer.pull(local)
        set_gradient(local, number)
        assert optimizer.push(local)
        turn.value += 1


def push_from_two_processes(optimizer, first):
    context = multiprocessing.get_context("spawn")
    turn, local = context.Value("i", first), network()  # one `local` for both: pull must make it private
    processes = [context.Process(target=take_turns, args=(optimizer, local, turn, mine, first)) for mine in (0, 1)]
    before = copy.deepcopy(local)
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0]
    assert_same(local, before)


def assert_same(model, reference):
    torch.testing.assert_close(model.state_dict(), reference.state_dict(), atol=1e-6, rtol=0, check_stride=False)


@pytest.mark.slow
def test_two_processes_match_torch_adam_also_after_a_checkpoint():
    model = network()
    reference = copy.deepcopy(model)
    adam = torch.optim.Adam(reference.parameters(), lr=0.01, weight_decay=0.1)
    optimizer = a3c.SharedAdam(model.parameters(), lr=0.01, weight_decay=0.1)
    for first in (0, 10):
        push_from_two_processes(optimizer, first)
        for number in range(first, first + 10):
            set_gradient(reference, number)
            adam.step()
        assert optimizer.step_count == first + 10
        assert_same(model, reference)

        torch.save([model.state_dict(), optimizer.state_dict()], "saved.pt")
        model = network()
        optimizer = a3c.SharedAdam(model.parameters())
        weights, state = torch.load("saved.pt", weights_only=True)
        model.load_state_dict(weights)
        optimizer.load_state_dict(state)


@pytest.mark.parametrize("bad", [float("nan"), float("inf")])
def test_a_gradient_that_is_not_finite_is_dropped_and_cleared(bad):
    model, local = network(), network()
    optimizer = a3c.SharedAdam(model.parameters())
    optimizer.pull(local)
    set_gradient(local, 0)
    local[2].bias.grad[0] = bad
    assert optimizer.push(local, max_grad_norm=1) is False
    assert_same(model, local)
    assert optimizer.step_count == 0
    assert not any(parameter.grad.any() for parameter in local.parameters())


def test_clipping_frozen_parameters_and_missing_gradients():
    model = network()
    model[0].bias.requires_grad_(False)
    local, frozen = copy.deepcopy(model), model[0].bias.clone()
    optimizer = a3c.SharedAdam(model.parameters())
    optimizer.pull(local)
    set_gradient(local, 0)
    local.zero_grad()
    local[2].bias.grad = torch.tensor([30.0, 40.0])
    assert optimizer.push(local, max_grad_norm=5)
    *others, bias = optimizer.state_dict()["exp_avg"]
    torch.testing.assert_close(bias, torch.tensor([0.3, 0.4]))
    assert len(others) == 2 and not any(mean.any() for mean in others)
    assert torch.equal(model[0].bias, frozen)


def test_mistakes_are_named():
    model = network()
    optimizer = a3c.SharedAdam(model.parameters())
    with pytest.raises(a3c.ConfigError, match="shapes"):
        optimizer.pull(nn.Linear(1, 1))
    with pytest.raises(a3c.ConfigError, match="deepcopy"):
        optimizer.pull(model)
    with pytest.raises(a3c.ConfigError, match="float32"):
        a3c.SharedAdam(network().double().parameters())
