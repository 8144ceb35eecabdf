import os

import numpy as np
import pytest
import torch
from fakes import Clock, Spaces
from gymnasium.spaces import Box, Dict, Discrete
from support import checkpoint, light, simplest_env, train_inline, train_spawned
from torch import nn

import a3c
from a3c.config.algorithms import ALGORITHMS


class Elaborate(nn.Module):
    """A frozen layer that each process would initialise differently, batch norm, dropout and a buffer."""

    def __init__(self, space):
        super().__init__()
        self.frozen = nn.Linear(space.shape[0], 12).requires_grad_(False)
        self.rest = nn.Sequential(nn.BatchNorm1d(12), nn.Dropout(0.2), nn.Linear(12, 20), nn.Tanh())
        self.register_buffer("copy_of_frozen", self.frozen.weight.clone())

    def forward(self, observation):
        assert torch.equal(self.frozen.weight, self.copy_of_frozen)
        return self.rest(self.frozen(observation))


def own_weights(run_dir):
    prefix = "actor.encoder.module."
    return {name.removeprefix(prefix): value for name, value in checkpoint(run_dir)["weights"].items()}


@pytest.mark.slow
def test_buffers_dropout_and_frozen_parameters_survive_workers_and_loading():
    network = a3c.Network(encoder=Elaborate, previous_action=True)
    start = own_weights(train_inline(Clock, network=network, steps=1).run_dir)
    result = train_spawned(Clock, network=network, workers=2, steps=10_000, max_restarts=0)
    end = own_weights(result.run_dir)
    assert torch.equal(start["frozen.weight"], end["frozen.weight"])
    assert not torch.equal(start["rest.2.weight"], end["rest.2.weight"])
    assert end["rest.0.num_batches_tracked"] > 10 and end["rest.0.running_mean"].any()

    with pytest.raises(a3c.ConfigError, match=r"Elaborate.*encoder="):
        a3c.load(result.run_dir)
    with pytest.raises(a3c.ConfigError, match="does not fit"):
        a3c.load(result.run_dir, encoder=nn.Identity)
    policy = a3c.load(result.run_dir, encoder=Elaborate)
    assert policy.value([0.5, 1]) == policy.value([0.5, 1]) == result.policy.value([0.5, 1])  # no dropout
    assert a3c.evaluate(policy, Clock).mean == 10


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_trains_and_resumes_a_users_encoder(algorithm):
    result = train_inline(
        simplest_env(algorithm), light(algorithm), network=a3c.Network(encoder=Elaborate), steps=1100, max_restarts=0
    )
    resumed = a3c.resume(result.run_dir, env=simplest_env(algorithm), encoder=Elaborate, steps=2200, quiet=True)
    assert resumed.updates > result.updates > 0 and not resumed.restarts


def test_the_encoder_gets_the_observation_in_its_nesting():
    space = Dict(eye=Box(0, 255, (20, 30, 3), np.uint8), grid=Box(0, 1, (2, 4)), mode=Discrete(5))
    shapes = {"eye": (3, 20, 30), "grid": (2, 4), "mode": (5,)}

    class Looker(nn.Module):
        def __init__(self, given):
            super().__init__()
            assert {key: part.shape for key, part in given.items()} == shapes

        def forward(self, observation):
            assert {key: part.shape[1:] for key, part in observation.items()} == shapes
            assert 0 <= observation["eye"].min() <= observation["eye"].max() <= 1
            return observation["mode"]

    network = a3c.Network(encoder=Looker, normalize_observations=False)
    assert train_inline(lambda: Spaces(space), network=network, steps=260, max_restarts=0).updates


def test_a_wrong_encoder_is_refused_before_the_run_starts(tmp_path):
    with pytest.raises(a3c.ConfigError, match="already built"):
        a3c.Network(encoder=nn.Linear(2, 2))
    with pytest.raises(a3c.ConfigError, match=r"(?s)cannot be multiplied.*Box\(-inf, inf, \(2,\)"):
        train_inline(Clock, network=a3c.Network(encoder=lambda: nn.Linear(3, 2)))
    assert not list(tmp_path.iterdir())


def test_load_runs_no_code_from_a_checkpoint():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    torch.save({"a3c_checkpoint_format": 1, "weights": Trap()}, "trap.pt")
    with pytest.raises(a3c.ConfigError, match="no a3c checkpoint"):
        a3c.load("trap.pt")
    assert not os.path.exists("sprung")
