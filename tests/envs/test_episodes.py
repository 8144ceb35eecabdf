import numpy as np
import pytest
from fakes import Clock
from support import checkpoint, train_inline

import a3c
from a3c.envs.episodes import Observer, play
from a3c.envs.handle import EnvHandle
from a3c.envs.source import EnvSource


class Impatient(Observer):
    def __init__(self, ends=np.inf, interrupting=False):
        self.ends, self.interrupting = ends, interrupting

    def interrupts(self):
        return self.interrupting

    def goes_on(self, capped):
        self.ends -= 1
        return self.ends > 0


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
    assert set(play(policy, handles, 6, 7, observer=Impatient(1)).lengths) == {min(lengths)}


def test_play_ends_when_its_observer_has_seen_enough():
    class Fading(Clock):
        def reward(self, action):
            return float(self.total <= 20)

    policy, handle = train_inline(Clock, steps=1).policy, EnvHandle(EnvSource.of(Fading), 0, 0)
    assert play(policy, [handle], 9, 0, observer=Impatient(4)).returns == [10, 10, 0, 0]


@pytest.mark.slow
def test_the_last_evaluation_of_an_atari_run_can_be_repeated():
    settings = {"envs_per_worker": 1, "workers": 1, "eval_every": 10**9, "eval_episodes": 3}
    result = train_inline("ALE/SpaceInvaders-v5", steps=16, **settings)
    score = checkpoint(result.run_dir, "best")["evaluation"]
    assert len(set(score["returns"])) > 1
    assert a3c.evaluate(result.policy, episodes=3, seed=score["seed"]).returns == score["returns"]
