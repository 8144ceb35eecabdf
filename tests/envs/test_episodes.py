import numpy as np
import pytest
from fakes import Clock
from gymnasium.spaces import Box, Discrete, Tuple
from hypothesis import strategies as st
from support import checkpoint, train_inline

import a3c
from a3c.envs.episodes import Observer, play
from a3c.envs.handle import EnvHandle
from a3c.envs.source import EnvSource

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


class Impatient(Observer):
    def __init__(self, least=-np.inf, interrupting=False):
        self.least, self.interrupting = least, interrupting

    def interrupts(self):
        return self.interrupting

    def goes_on(self, so_far):
        return so_far.mean >= self.least


def test_episodes_played_together_equal_those_played_in_turn():
    network = a3c.Network(core="lstm", previous_action=True, previous_reward=True, previous_observation=True)
    policy = train_inline("CartPole-v1", network=network, steps=3000).policy
    handles = [EnvHandle(EnvSource.of("CartPole-v1"), 0, None) for _ in range(6)]
    lengths = play(policy, handles[:1], 6, 7).lengths
    assert len(set(lengths)) > 2
    for max_steps, envs in ((500, 6), (500, 4), (max(lengths) - 1, 6)):
        found = play(policy, handles[:envs], 6, 7, max_steps=max_steps)
        assert found == play(policy, handles[:1], 6, 7, max_steps=max_steps)
    assert found.capped
    assert play(policy, handles, 6, 7, observer=Impatient(interrupting=True)).capped == 6
    assert set(play(policy, handles, 6, 7, observer=Impatient(501)).lengths) == {min(lengths)}


def test_play_ends_when_its_observer_has_seen_enough():
    class Fading(Clock):
        def reward(self, action):
            return float(self.total <= 20)

    policy, handle = train_inline(Clock, steps=1).policy, EnvHandle(EnvSource.of(Fading), 0, 0)
    assert play(policy, [handle], 9, 0, observer=Impatient(6)).returns == [10, 10, 0, 0]


@pytest.mark.slow
def test_the_last_evaluation_of_an_atari_run_can_be_repeated():
    settings = {"envs_per_worker": 1, "workers": 1, "eval_every": 10**9, "eval_episodes": 3}
    result = train_inline("ALE/SpaceInvaders-v5", steps=16, **settings)
    score = checkpoint(result.run_dir, "best")["evaluation"]
    assert len(set(score["returns"])) > 1
    assert a3c.evaluate(result.policy, episodes=3, seed=score["seed"]).returns == score["returns"]
