from pathlib import Path

import numpy as np
import pytest
from fakes import Clock, Dial, Script
from support import train_inline

import a3c


def test_acting_leaves_its_state_as_it_was():
    policy = train_inline(Clock, steps=200, network=a3c.Network(previous_observation=True, previous_action=True)).policy
    state = policy.act([1, 0])[1]
    value = policy.value([0, 1], state)
    policy.act([5, 5], state)
    assert policy.value([0, 1], state) == value != policy.value([0, 1])
    with pytest.raises(a3c.Error, match="shape"):
        policy.act([[0, 1]])


def test_a_function_is_scored_on_the_same_seeds_as_a_policy():
    policy = train_inline("CartPole-v1", steps=1000, network=a3c.Network(core=None)).policy
    report = a3c.evaluate(lambda observation: policy.act(observation)[0], "CartPole-v1", 5, seed=3)
    assert report == a3c.evaluate(policy, episodes=5, seed=3) != a3c.evaluate(policy, episodes=5)
    with pytest.raises(a3c.ConfigError, match="no env of its own"):
        a3c.evaluate(lambda observation: 0)


def test_an_evaluation_reports_each_episodes_last_info():
    report = a3c.evaluate(lambda observation: [0], Script, 3, info_keys=["began", "time", "absent"])
    assert report.info == {"began": [1, 2, 3], "time": report.lengths, "absent": [None] * 3}


@pytest.mark.parametrize("core", ["traces", "lstm"])
def test_a_batch_acts_as_its_rows_would_alone(core):
    network = a3c.Network(core=core, previous_action=True, previous_observation=True, previous_reward=True)
    policy, random = train_inline(Dial, steps=1000, network=network).policy, np.random.default_rng(0)
    state, states = None, [None] * 3
    for _ in range(12):
        observations, rewards, first = random.normal(size=(3, 2)), random.normal(size=3), random.random(3) < 0.3
        actions, state = policy.act_batch(observations, state, first=first, reward=rewards)
        for row in range(3):
            own = None if first[row] else states[row]
            action, states[row] = policy.act(observations[row], own, reward=rewards[row])
            assert action == pytest.approx(actions[row], abs=1e-5)
    with pytest.raises(a3c.ConfigError, match="state is for 3 envs, not 2"):
        policy.act_batch(observations[:2], state)
    with pytest.raises(a3c.Error, match="a batch of 2 has"):
        policy.act_batch(observations[0])


def test_a_saved_policy_is_loaded_and_played():
    policy = train_inline("CartPole-v1", steps=600).policy
    policy.save("out/agent.pt")
    assert a3c.evaluate("out/agent.pt") == a3c.evaluate(policy)
    assert a3c.play(a3c.load("out/agent.pt"), video="agent.gif") == a3c.evaluate(policy, episodes=1)
    assert Path("agent.gif").read_bytes().startswith(b"GIF")
    with pytest.raises(a3c.ConfigError, match=r"End it in \.pt"):
        policy.save("agent.onnx")


def test_a_batch_follows_its_masks_and_refuses_ones_that_do_not_fit():
    policy, observations = train_inline(Clock, steps=1).policy, np.zeros((3, 2))
    assert policy.act_batch(observations, mask=np.array([[1, 0], [0, 1], [0, 0]]))[0][:2].tolist() == [0, 1]
    with pytest.raises(a3c.Error, match="does not fit action_space"):
        policy.act_batch(observations, mask=np.ones((3, 5)))
