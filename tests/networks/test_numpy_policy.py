import copy
import dataclasses
import pickle

import numpy as np
import pytest
import torch
from fakes import Clock
from gymnasium.spaces import Box, Discrete, Tuple
from hypothesis import given
from hypothesis import strategies as st
from support import train_inline

import a3c
from a3c.agents.base import agent_of
from a3c.envs.spaces import EnvInterface, describe
from a3c.networks.numpy_policy import NumpyPolicy, TorchPolicy
from a3c.networks.spec import ModelSpec

pictures = st.builds(
    lambda *shape: Box(0, 255, shape, np.uint8), st.integers(3, 70), st.integers(3, 70), st.integers(1, 3)
)
observations = st.lists(pictures | st.sampled_from([Box(-1, 1, (3,)), Discrete(4)]), min_size=1, max_size=3).map(Tuple)
actions = st.sampled_from([Discrete(3), Box(-1, 1, (2,)), Tuple([Discrete(2), Box(-1, 1, (1,))])])
networks = st.builds(
    a3c.Network,
    core=st.sampled_from([None, "traces", "lstm", "gru"]),
    previous_action=st.booleans(),
    previous_observation=st.booleans(),
    hidden_size=st.just(8),
    layers=st.integers(1, 2),
    activation=st.sampled_from(["tanh", "relu"]),
    separate_critic=st.booleans(),
    image_layout=st.just("channels_last"),
)


@pytest.mark.slow
@given(observations, actions, networks, st.integers(1, 4), st.booleans())
def test_the_numpy_step_equals_the_modules(observation, action, network, count, turns):
    interface = EnvInterface(describe(observation, "observation"), describe(action, "action"), False, None)
    if network.core == "traces":
        vectors = Tuple([part for part in observation if len(part.shape) < 3] + [Discrete(7)])
        interface = dataclasses.replace(interface, observation=describe(vectors, "observation"))
    spec = ModelSpec.of(interface, a3c.A3C(), network, turns)
    model = agent_of(spec).model()
    ways = NumpyPolicy(model), TorchPolicy(model)
    blank = [*spec.preprocessor().zeros(count), np.zeros((count, model.state_size))]
    *inputs, state = [torch.randn(each.shape).numpy() for each in blank]
    state[0] = 0
    for moved in (False, True, False):
        for name, parameter in model.named_parameters():
            if moved:
                parameter.data = parameter.data.clone()
            if name not in ("traces.keep", "traces.write"):  # the constants of which the twin keeps a copy
                parameter.data += torch.randn_like(parameter) * (5 if "log_std" in name else 0.1)
        found, expected = [(*way.act(inputs, state), way.value(inputs, state)) for way in ways]
        torch.testing.assert_close(found, expected, atol=2e-4, rtol=1e-3)


def test_a_policy_that_has_acted_can_be_copied():
    policy = train_inline(Clock, steps=200).policy
    expected = policy.probabilities([0, 1])
    for twin in (copy.deepcopy(policy), pickle.loads(pickle.dumps(policy))):
        assert twin.probabilities([0, 1]).tolist() == expected.tolist()
