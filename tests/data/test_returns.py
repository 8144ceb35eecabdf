import numpy as np
import pytest
import torch
from fakes import Clock
from hypothesis import given
from hypothesis import strategies as st
from support import advantaged, bare_worker, collect
from torch import nn

import a3c


@given(st.integers(1, 12), st.integers(1, 4), st.floats(0, 1), st.floats(0, 1), st.integers(0, 1000))
def test_advantages_equal_the_papers_sum(length, envs, gamma, gae_lambda, seed):
    generator = torch.Generator().manual_seed(seed)
    rewards, values = torch.randn(2, length + 1, envs, generator=generator, dtype=torch.float64)
    discounts = gamma * (torch.rand(length, envs, generator=generator) > 0.2).double()
    expected = torch.zeros(length, envs, dtype=torch.float64)
    for start in range(length):
        weight = torch.ones(envs, dtype=torch.float64)
        for time in range(start, length):
            expected[start] += weight * (rewards[time] + discounts[time] * values[time + 1] - values[time])
            weight = weight * gae_lambda * discounts[time]
    found = a3c.generalized_advantages(rewards[:-1], discounts, values[:-1], values[-1], gae_lambda)
    torch.testing.assert_close(found, expected)


def test_shapes_that_would_broadcast_are_refused():
    with pytest.raises(a3c.ConfigError, match=r"values \[3, 1\]"):
        a3c.generalized_advantages(torch.ones(3), torch.ones(3), torch.ones(3, 1), torch.ones(1), 1)


class ThreeRewards(Clock):
    """Its first observation is worth 100 and its last 5, to a critic that reads the value off it."""

    def __init__(self, terminated, truncated):
        super().__init__()
        self.flags = terminated, truncated

    def observe(self):
        return np.array([{0: 100, 3: 5}.get(self.time, 0), 0], np.float32)

    def step(self, action):
        observation = super().step(action)[0]
        return observation, 1, *(flag and self.time == 3 for flag in self.flags), {}


@pytest.mark.parametrize("rollout_length", [3, 5])
@pytest.mark.parametrize(
    ("terminated", "truncated", "returns"),
    [(False, True, [6.355, 5.95, 5.5]), (True, False, [2.71, 1.9, 1]), (True, True, [2.71, 1.9, 1])],
)
def test_a_time_limit_bootstraps_from_the_final_observation(terminated, truncated, returns, rollout_length):
    config = a3c.A3C(gamma=0.9, gae_lambda=1, rewards="raw", rollout_length=rollout_length, novelty_coefficient=0)
    network = a3c.Network(core=None, encoder=nn.Identity, normalize_observations=False, separate_critic=False)
    with bare_worker(lambda: ThreeRewards(terminated, truncated), config, network=network) as worker:
        worker.loop.model.actor.heads["value"].weight.data = torch.tensor([[1.0, 0]])
        targets = advantaged(worker.loop, collect(worker.loop)).returns
    assert targets[:3, 0].tolist() == pytest.approx(returns)
