"""A user's network is the same in every process and after every load, or is refused by name."""

import copy

import numpy as np
import pytest
import torch
from fakes import Clock, Dial, Spaces
from gymnasium.spaces import Box
from support import checkpoint, light, train_inline
from torch import nn

import a3c


class Odd(nn.Module):
    def __init__(self, oddity=None):
        super().__init__()
        self.oddity, self.layer, self.mixing = oddity, nn.Linear(2, 4), torch.eye(2)
        nn.init.zeros_(self.layer.weight)
        if oddity in ("random", "not persistent", "buffer"):
            del self.mixing
            mixing = torch.from_numpy(np.random.rand(2, 2)).float() if oddity == "buffer" else torch.rand(2, 2)
            if oddity == "random":
                self.mixing = mixing
            else:
                self.register_buffer("mixing", mixing, persistent=oddity == "buffer")
        if oddity == "lazy":
            self.head = nn.LazyLinear(3)
        self.register_buffer("seen", torch.zeros(0))

    def forward(self, inputs):
        if self.oddity == "growing" and self.training:
            self.seen = torch.cat([self.seen, inputs[:, 0]])
        return self.layer(inputs @ self.mixing)


class Extra(Odd):
    def get_extra_state(self):
        return {"version": 1}

    def set_extra_state(self, state):
        pass


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (lambda: Odd("random"), "register_buffer"),
        (lambda: Odd("not persistent"), "register_buffer"),
        (lambda: Odd("lazy"), "head.weight is lazy"),
        (lambda: Odd("growing"), "seen changes its size"),
        (Extra, "get_extra_state"),
    ],
)
def test_what_cannot_be_shared_or_saved_is_refused(encoder, message, tmp_path):
    with pytest.raises(a3c.ConfigError, match=message):
        train_inline(Clock, encoder=encoder)
    assert not list(tmp_path.iterdir())


def test_a_random_buffer_and_an_empty_one_train():
    assert train_inline(Clock, encoder=lambda: Odd("buffer"), steps=300).updates


def test_one_trainable_block_cannot_serve_actor_and_critic():
    block = nn.Linear(2, 4)
    with pytest.raises(a3c.ConfigError, match=r"reuses one trainable block.*copy\.deepcopy"):
        train_inline(Dial, "sac", encoder=lambda: nn.Sequential(block, nn.ReLU()))
    run_dir = train_inline(Dial, light("sac"), encoder=lambda: copy.deepcopy(block), steps=1200).run_dir
    assert not checkpoint(run_dir)["weights"]["actor.encoder.module.weight"].equal(block.weight)


@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
def test_a_part_in_evaluation_mode_keeps_its_statistics(algorithm):
    def encoder():
        return nn.Sequential(nn.BatchNorm1d(2).requires_grad_(False).eval(), nn.Linear(2, 4), nn.BatchNorm1d(4))

    weights = checkpoint(train_inline(Dial, light(algorithm), encoder=encoder, steps=1200).run_dir)["weights"]
    assert [weights[f"actor.encoder.module.{part}.running_mean"].any() for part in (0, 2)] == [False, True]


def test_an_embedding_needs_raw_observations_and_is_told_so():
    class Words(nn.Embedding):
        def forward(self, inputs):
            return super().forward(inputs.long())

    settings = {"env": lambda: Spaces(Box(0, 9, (3,), np.int64)), "encoder": lambda: Words(10, 4), "steps": 300}
    with pytest.raises(a3c.ConfigError, match="normalize_observations=False"):
        train_inline(**settings)
    assert train_inline(**settings, normalize_observations=False, max_restarts=0).updates


@pytest.mark.slow
def test_an_encoder_that_was_compiled_loads_and_resumes_without_that():
    result = train_inline(Clock, encoder=lambda: torch.compile(Odd(), backend="eager"), steps=300)
    assert a3c.load(result.run_dir, encoder=Odd).value([1, 2]) == pytest.approx(result.policy.value([1, 2]))
    assert a3c.resume(result.run_dir, env=Clock, encoder=Odd, steps=600, quiet=True).updates > result.updates


def test_a_state_size_may_be_numpys():
    class Sized(nn.GRUCell):
        state_size = np.int64(3)

        def forward(self, inputs, state):
            state = super().forward(inputs.observation, state)
            return state[:, :2], state[:, 2], state

    assert train_inline(Clock, module=lambda space, size: Sized(2, 3), steps=300).updates
