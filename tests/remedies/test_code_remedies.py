"""What an error says about the user's worker, network or config works when it is followed."""

import copy
from dataclasses import replace

import pytest
import torch
from fakes import Clock, Spaces
from gymnasium.spaces import Box
from own_code import Net
from support import follow, train_inline, trains
from torch import nn

import a3c
from envs.masked_choice import MaskedChoice


def worker(env=Clock, **methods):
    return {"env": env, "worker": type("Mine", (a3c.A3CWorker,), methods), "rollout_length": 4}


def choosing(choose, env=Clock):
    return worker(env, choose=lambda self, outputs: choose(outputs))


def preparing(prepare):
    return worker(prepare=lambda self, rollout: prepare(rollout))


def losing(change):
    """`change` gets the values, which have a gradient."""
    return worker(loss=lambda self, rollout: change(self.unroll(rollout)[1]))


def advantages_in_loss(self, rollout):
    return a3c.A3CWorker.loss(self, replace(rollout, advantages=rollout.rewards))


class Encoder(nn.Module):
    """`build` adds to it, and `change` is applied to its result."""

    def __init__(self, build=id, change=lambda self, features: features):
        super().__init__()
        self.linear, self.change = nn.Linear(2, 4), change
        build(self)

    def forward(self, observation):
        return self.change(self, self.linear(observation))


def encoder(*parts, kind=Encoder):
    return {"encoder": lambda: kind(*parts)}


class Stateful(Encoder):
    def get_extra_state(self):
        return {"calls": 0}


def with_buffer(self):
    self.register_buffer("extra", torch.randn(4))


def growing(self, features):
    self.extra = torch.cat([self.extra, torch.zeros(1)])
    return features


def shifted(self, features):
    return features + self.extra


class Embedded(nn.Embedding):
    def __init__(self, convert):
        super().__init__(5, 4)
        self.convert = convert

    def forward(self, observation):
        return super().forward(self.convert(observation))


def module(change):
    return {"module": type("Mine", (Net,), {"forward": lambda *given: change(*Net.forward(*given))})}


def unrolling(zeroes):
    def unroll(self, inputs, state, first):
        steps = []
        for observation, starts in zip(inputs.observation, first, strict=True):
            *outputs, state = self(replace(inputs, observation=observation), state * ~(starts[:, None] & zeroes))
            steps.append(outputs)
        return [torch.stack(each) for each in zip(*steps, strict=True)]

    return {"module": type("Mine", (Net,), {"unroll": unroll})}


BLOCK, INDICES = nn.Linear(2, 4), {"env": lambda: Spaces(Box(0, 4, (2,), int))}
CODE = {
    r"Return a tensor of shape \[2, 1\]": (choosing(lambda x: x), choosing(lambda x: x.argmax(1, True))),
    "indices from 0 to below": (choosing(lambda x: x[:, :1] * 0 + 2), choosing(lambda x: x[:, :1] * 0 + 1)),
    "Leave out those whose logit is -inf": (
        choosing(lambda x: x.argmin(1), MaskedChoice),
        choosing(lambda x: x.argmax(1), MaskedChoice),
    ),
    "Return the rollout": (preparing(lambda rollout: None), preparing(lambda rollout: rollout)),
    "Set them in loss": (preparing(lambda r: replace(r, advantages=r.rewards)), worker(loss=advantages_in_loss)),
    "Change them in your module": (preparing(lambda r: replace(r, observations=None)), worker() | {"module": Net}),
    r"Keep the shape \[4, 2\]": (
        preparing(lambda r: replace(r, rewards=r.rewards[..., None])),
        preparing(lambda r: replace(r, rewards=-r.rewards)),
    ),
    "Return a scalar tensor and a dict": (losing(lambda v: v.mean()), losing(lambda v: (v.mean(), {}))),
    r"such as its mean\(\)": (losing(lambda v: (v, {})), losing(lambda v: (v.mean(), {}))),
    "Compute it with self.module or self.unroll": (
        losing(lambda v: (torch.ones(()), {})),
        losing(lambda v: (v.sum(), {})),
    ),
    "that no column has yet": (losing(lambda v: (v.sum(), {"lag": 1})), losing(lambda v: (v.sum(), {"own_lag": 1}))),
    "Give a scalar": (losing(lambda v: (v.sum(), {"v": v})), losing(lambda v: (v.sum(), {"v": v.mean()}))),
    "Look for a division, logarithm": (losing(lambda v: (v.sum() / 0, {})), losing(lambda v: (v.sum() / 2, {}))),
    "Derive it from that": ({"worker": type("Mine", (), {})}, worker()),
    "Keep that in a tensor, with register_buffer": (encoder(kind=Stateful), encoder(with_buffer)),
    "Give that layer its sizes": (
        encoder(lambda self: self.add_module("spare", nn.LazyLinear(2))),
        encoder(lambda self: self.add_module("spare", nn.Linear(2, 2))),
    ),
    "Build the block inside the factory, or use copy.deepcopy": (
        {"encoder": lambda: BLOCK, "separate_critic": True},
        {"encoder": lambda: nn.Linear(2, 4), "separate_critic": True},
        {"encoder": lambda: copy.deepcopy(BLOCK), "separate_critic": True},
    ),
    "Give it a fixed one in __init__": (encoder(with_buffer, growing), encoder(with_buffer)),
    "Register its random tensors with register_buffer": (
        encoder(lambda self: setattr(self, "extra", torch.randn(4)), shifted),
        encoder(with_buffer, shifted),
    ),
    r"set normalize_observations=False and call .long\(\)": (
        INDICES | {"encoder": lambda: Embedded(lambda x: x)},
        INDICES | {"encoder": lambda: Embedded(lambda x: x.long()), "normalize_observations": False},
    ),
    "Return 3: policy": (module(lambda *results: results[:2]), module(lambda *results: results)),
    r"Return one float32 tensor of shape \[B\]": (
        module(lambda policy, value, state: (policy, value[:, None], state)),
        module(lambda *results: results),
    ),
    "It must zero an env's state": (unrolling(False), unrolling(True)),
    "drop critic_learning_rate": ({"module": Net, "critic_learning_rate": 0.1}, {"module": Net}),
    "drop separate_critic=False": (
        {"separate_critic": False, "critic_learning_rate": 0.1},
        {"critic_learning_rate": 0.1},
    ),
}


@pytest.mark.parametrize("remedy", CODE)
def test_the_mended_code_trains(remedy):
    follow(remedy, trains, *CODE[remedy])


@pytest.mark.parametrize(
    ("remedy", "wrong", "mended"),
    [("Rename the field", ("name", 1), ("title", 1)), ("Use Python's own numbers", ("size", {1}), ("size", [1]))],
)
def test_a_mended_config_trains(remedy, wrong, mended):
    def with_field(field):
        trains(
            {
                "algorithm": type("Mine", (a3c.A3C,), {"__annotations__": {field[0]: object}, field[0]: None})(
                    **dict([field])
                )
            }
        )

    follow(remedy, with_field, wrong, mended)


@pytest.mark.slow
def test_an_encoder_without_numpy_is_exported():
    def exported(change):
        a3c.export(train_inline(Clock, steps=8, **encoder(id, change)).policy, "policy.onnx")

    follow(
        "no branch on a tensor's values", exported, lambda self, x: x if x.sum() > 0 else -x, lambda self, x: x.abs()
    )


def test_the_shared_adam_takes_what_it_asks_for():
    def optimizer(model=None, **settings):
        return a3c.SharedAdam((model or nn.Linear(2, 2)).parameters(), **settings)

    model = nn.Linear(2, 2)
    follow(r"not groups of them: pass model.parameters\(\)", a3c.SharedAdam, [{"params": []}], model.parameters())
    follow(r"no trainable parameter: pass model.parameters\(\)", a3c.SharedAdam, [], model.parameters())
    follow(r"call model.float\(\).cpu\(\)", optimizer, nn.Linear(2, 2).double(), nn.Linear(2, 2).double().float().cpu())
    follow("lr >= 0", lambda rate: optimizer(lr=rate), -1, 0)
    follow(r"copy.deepcopy\(model\)", optimizer(model).pull, model, copy.deepcopy(model))
    follow("the same architecture", optimizer(model).pull, nn.Linear(3, 2), nn.Linear(2, 2))
