import pytest
import torch
from fakes import Clock
from support import all_finite, checkpoint, column, simplest_env, tensors_in, train_inline, train_spawned
from torch import nn

import a3c
from a3c.config.algorithms import ALGORITHMS
from envs.masked_choice import MaskedChoice

pytestmark = [pytest.mark.spawned, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]


@pytest.fixture(autouse=True)
def caller_has_used_cuda():
    assert torch.ones(8, device="cuda").sum() == 8


class Witness(nn.Sequential):
    """Leaves a file for each kind of device that it has computed on."""

    def __init__(self):
        super().__init__(nn.Linear(2, 16), nn.BatchNorm1d(16), nn.Tanh())

    def forward(self, observation):
        open(observation.device.type, "w").close()
        return super().forward(observation)


@pytest.mark.parametrize("where", ["device", "eval_device"])
def test_workers_or_the_evaluator_compute_on_the_gpu(where, tmp_path):
    settings = {where: "cuda", "network": a3c.Network(encoder=Witness), "eval_every": "auto", "max_restarts": 0}
    result = train_spawned(Clock, workers=2, steps=12_000, **settings)
    assert (tmp_path / "cuda").exists()
    assert column(result.run_dir, "mean_return", "evaluations")[-1] == 10
    for which in ("best", "latest"):
        assert all(tensor.device.type == "cpu" for tensor in tensors_in(checkpoint(result.run_dir, which)))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_learns_on_the_gpu(algorithm):
    result = train_inline(
        simplest_env(algorithm),
        algorithm,
        device="cuda",
        steps=3000 if algorithm in ("sac", "td3", "dqn") else 20_000,
        max_restarts=0,
    )
    assert a3c.evaluate(result.policy).mean > 5


@pytest.mark.parametrize("env", ["PongNoFrameskip-v4", MaskedChoice])
def test_images_and_masks_on_the_gpu(env):
    result = train_inline(env, device="cuda", envs_per_worker=2, steps=200, max_restarts=0)
    assert result.updates and all_finite(checkpoint(result.run_dir))


def test_shared_adam_with_a_local_model_on_the_gpu():
    model, local = nn.Linear(3, 2), nn.Linear(3, 2).cuda()
    optimizer = a3c.SharedAdam(model.parameters(), lr=0.1)
    optimizer.pull(local)
    before = model.bias.clone()
    local(torch.ones(3, device="cuda")).sum().backward()
    assert optimizer.push(local) and local.bias.is_cuda and not local.bias.grad.any()
    torch.testing.assert_close(model.bias, before - 0.1)
