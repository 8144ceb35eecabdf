import copy
import dataclasses
import pickle

import numpy as np
import pytest
import torch
from fakes import Clock, Spaces
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from hypothesis import given
from hypothesis import strategies as st
from support import bare_worker, collect, learn, spy_on_gradients, train_inline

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
@given(observations, actions, networks, st.integers(1, 4))
def test_the_numpy_step_equals_the_modules(observation, action, network, count):
    interface = EnvInterface(describe(observation, "observation"), describe(action, "action"), False, None)
    if network.core == "traces":
        vectors = Tuple([part for part in observation if len(part.shape) < 3] + [Discrete(7)])
        interface = dataclasses.replace(interface, observation=describe(vectors, "observation"))
    spec = ModelSpec.of(interface, a3c.A3C(), network)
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


@pytest.mark.parametrize(("core", "shape"), [("lstm", (40, 40, 1)), ("gru", (40, 40, 1)), (None, (27, 34, 3))])
def test_the_maps_that_acting_left_give_the_gradient_of_a_whole_forward_pass(core, shape):
    seen = Dict(image=Box(0, 255, shape, np.uint8), level=Discrete(3))
    network = a3c.Network(core=core, hidden_size=16)
    config = a3c.A3C(rollout_length=6, learning_rate=0.01, plain=True)
    with bare_worker(lambda: Spaces(seen, pay=float), config, network=network, envs_per_worker=3) as worker:
        loop, gradients = worker.loop, spy_on_gradients(worker)
        worker.turn()
        loop.store.pull(loop.model)
        rollout = collect(loop)
        assert len(rollout._features.maps) == 3
        learn(loop, rollout)
        learn(loop, dataclasses.replace(rollout, _features=rollout._features._replace(maps=())))
    assert all(gradient.any() for name, gradient in gradients[1].items() if "convolutions" in name)
    torch.testing.assert_close(gradients[1], gradients[2], atol=1e-5, rtol=1e-3)


def test_ppo_keeps_no_maps_since_its_weights_move():
    with bare_worker(lambda: Spaces(Box(0, 255, (24, 24, 1), np.uint8)), a3c.PPO(rollout_length=2)) as worker:
        assert not collect(worker.loop)._features.maps


def test_a_policy_that_has_acted_can_be_copied():
    policy = train_inline(Clock, steps=200).policy
    expected = policy.probabilities([0, 1])
    for twin in (copy.deepcopy(policy), pickle.loads(pickle.dumps(policy))):
        assert twin.probabilities([0, 1]).tolist() == expected.tolist()
