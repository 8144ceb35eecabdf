"""Each shortcut against the long way round."""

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
from support import bare_worker, checkpoint, train_inline
from test_gradients import spy_on_gradients

import a3c
from a3c.envs.batch import AtariBatch
from a3c.envs.episodes import play, play_together
from a3c.envs.handle import EnvHandle
from a3c.envs.source import EnvSource
from a3c.envs.spaces import EnvInterface, describe
from a3c.networks.numpy_policy import NumpyPolicy
from a3c.networks.spec import ModelSpec
from a3c.runtime.launcher import Episode

pictures = st.builds(
    lambda *shape: Box(0, 255, shape, np.uint8), st.integers(3, 70), st.integers(3, 70), st.integers(1, 3)
)
observations = st.lists(pictures | st.sampled_from([Box(-1, 1, (3,)), Discrete(4)]), min_size=1, max_size=3).map(Tuple)
actions = st.sampled_from([Discrete(3), Box(-1, 1, (2,)), Tuple([Discrete(2), Box(-1, 1, (1,))])])
networks = st.builds(
    a3c.Network,
    core=st.sampled_from([None, "lstm", "gru"]),
    previous_action=st.booleans(),
    previous_observation=st.booleans(),
    hidden_size=st.just(8),
    layers=st.integers(1, 2),
    activation=st.sampled_from(["tanh", "relu"]),
    separate_critic=st.booleans(),
    image_layout=st.just("channels_last"),
)


@given(observations, actions, networks, st.integers(1, 4))
def test_the_numpy_step_equals_the_modules(observation, action, network, count):
    interface = EnvInterface(describe(observation, "observation"), describe(action, "action"), False, None)
    spec = ModelSpec.draw(interface, a3c.A3C(), network)
    model = spec.model()
    numpy_policy = NumpyPolicy(model)
    inputs, state = spec.preprocessor().empty(count).map(torch.randn_like), torch.randn(count, model.state_size)
    for moved in (False, True, False):
        for name, parameter in model.named_parameters():
            if moved:
                parameter.data = parameter.data.clone()
            parameter.data += torch.randn_like(parameter) * (5 if "log_std" in name else 0.1)
        with torch.no_grad():
            expected = *model.act(inputs, state), model.value(inputs, state)
        found = *numpy_policy.act(inputs, state), numpy_policy.value(inputs, state)
        torch.testing.assert_close(found, expected, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize(("core", "separate_critic"), [("lstm", False), ("gru", True), (None, True)])
def test_the_maps_that_acting_left_give_the_gradient_of_a_whole_forward_pass(core, separate_critic):
    seen = Dict(even=Box(0, 255, (40, 40, 1), np.uint8), padded=Box(0, 255, (27, 34, 3), np.uint8))
    network = a3c.Network(core=core, separate_critic=separate_critic, hidden_size=16)
    config = a3c.A3C(rollout_length=6, normalize_advantages=False, learning_rate=0.01)
    with bare_worker(lambda: Spaces(seen, pay=float), config, network=network, envs_per_worker=3) as worker:
        algorithm, gradients = worker.algorithm, spy_on_gradients(worker)
        worker.turn()
        algorithm.store.pull(algorithm.model)
        rollout = algorithm.collector.collect()
        assert len(rollout.inputs.maps) == 2
        algorithm.learn(rollout)
        algorithm.learn(dataclasses.replace(rollout, inputs=rollout.inputs._replace(maps={})))
    assert all(gradient.any() for name, gradient in gradients[1].items() if "convolutions" in name)
    torch.testing.assert_close(gradients[1], gradients[2], atol=1e-5, rtol=1e-3)


def test_ppo_keeps_no_maps_since_its_weights_move():
    with bare_worker(lambda: Spaces(Box(0, 255, (24, 24, 1), np.uint8)), a3c.PPO(rollout_length=2)) as worker:
        assert not worker.algorithm.collector.collect().inputs.maps


def test_a_batch_of_atari_games_equals_the_same_games_one_by_one(monkeypatch):
    monkeypatch.setattr("a3c.envs.batch._GROUP", 2)

    def play(threads):
        settings = {"envs_per_worker": 3, "info_keys": ["lives"], "env_kwargs": {"max_num_frames_per_episode": 400}}
        with bare_worker("ALE/Breakout-v5", a3c.A3C(rollout_length=120), env_threads=threads, **settings) as worker:
            worker.algorithm.store.pull(worker.algorithm.model)
            rollout = worker.algorithm.collector.collect()
            assert isinstance(worker.algorithm.collector._actor.envs, AtariBatch) != threads
        games = [(each.total_reward, each.length, each.info) for each in worker.messages if isinstance(each, Episode)]
        return games, (rollout.inputs.images, rollout.first, rollout.rewards, rollout.discounts)

    (games, together), (same_games, apart) = play(False), play(True)
    assert games == same_games and len(games) == 3
    torch.testing.assert_close(together, apart, rtol=0, atol=0)


def test_episodes_played_together_equal_those_played_in_turn():
    network = a3c.Network(core="lstm", previous_action=True, previous_reward=True, previous_observation=True)
    policy = train_inline("CartPole-v1", network=network, steps=3000).policy
    handles = [EnvHandle(EnvSource.of("CartPole-v1"), 0, None) for _ in range(6)]
    expected = play(policy, handles[0], 6, 7, True, 500)
    shortest, longest = min(expected.lengths), max(expected.lengths)
    assert len(set(expected.lengths)) > 2
    for max_steps in (500, longest - 1):
        found = play_together(policy, handles, 7, max_steps, lambda capped: False)
        assert found == play(policy, handles[0], 6, 7, True, max_steps)
    assert found.capped
    assert play_together(policy, handles, 7, 500, lambda capped: True).capped == 6
    assert set(play_together(policy, handles, 7, 500, lambda capped: False, least_mean=501).lengths) == {shortest}


def test_the_last_evaluation_of_an_atari_run_can_be_repeated():
    settings = {"envs_per_worker": 1, "workers": 1, "eval_every": 10**9, "eval_episodes": 3}
    result = train_inline("ALE/SpaceInvaders-v5", steps=16, **settings)
    score = checkpoint(result.run_dir, "best")["evaluation"]
    assert len(set(score["returns"])) > 1
    assert a3c.evaluate(result.policy, episodes=3, seed=score["seed"]).returns == score["returns"]


def test_a_policy_that_has_acted_can_be_copied():
    policy = train_inline(Clock, steps=200).policy
    expected = policy.probabilities([0, 1])
    for twin in (copy.deepcopy(policy), pickle.loads(pickle.dumps(policy))):
        assert twin.probabilities([0, 1]).tolist() == expected.tolist()
