import gymnasium as gym
import numpy as np
import pytest
from fakes import Clock, Dial, Glitching
from hypothesis import given
from hypothesis import strategies as st
from support import bare_worker, collect, train_inline

import a3c
from a3c.data.statistics import RecentMoments
from a3c.hogwild.moments import moments_of

both_fields = pytest.mark.parametrize(("field", "value"), [("reward", 1e8), ("observation", -1e8)])


@pytest.mark.slow
@both_fields
@pytest.mark.parametrize(("algorithm", "at"), [("a3c", 1000), ("ppo", 30)])
def test_cartpole_is_learned_despite_one_glitch_which_does_not_meet_the_target_either(algorithm, at, field, value):
    env = lambda index: Glitching(gym.make("CartPole-v1"), index, field, value, at)  # noqa: E731
    result = train_inline(env, algorithm, steps=80_000, target_return=200)
    assert (
        result.stop_reason == "target"
        and result.steps > 5000
        and a3c.evaluate(result.policy, "CartPole-v1", 3).mean > 150
    )


@pytest.mark.slow
@both_fields
def test_sac_learns_despite_one_glitch(field, value):
    env = lambda index: Glitching(Dial(7), index, field, value)  # noqa: E731
    result = train_inline(env, "sac", learners=1, hidden_size=32, updates_per_step=0.25, steps=3000)
    assert a3c.evaluate(result.policy, Dial(7)).mean > 5


def recent_moments(samples, batch):
    moments = RecentMoments(np.zeros((4, samples.shape[1])))
    for start in range(0, len(samples), batch):
        if moments.block_is_full:
            moments.begin_block()
        moments.add(samples[start : start + batch])
    return moments.moments()


@given(st.integers(0, 999), st.sampled_from([7, 64]), st.sampled_from([1e-6, 1, 1e6]))
def test_until_something_is_forgotten_the_moments_are_those_of_all_samples(seed, batch, scale):
    samples = scale * np.random.default_rng(seed).normal(size=(1000, 2))
    np.testing.assert_allclose(recent_moments(samples, batch), moments_of(samples), rtol=1e-6, atol=1e-9 * scale)


@given(st.integers(0, 2999))
def test_one_glitch_does_not_set_the_scale_wherever_it_comes(place):
    samples = np.random.default_rng(0).normal(size=(3000, 1))
    samples[place] = 1e8
    assert recent_moments(samples, 64)[2, 0] == pytest.approx(1, abs=0.1)


def test_a_first_sparse_reward_counts_and_so_does_a_large_one_that_recurs():
    sparse, jackpots = np.zeros((2000, 1)), np.full((2000, 1), -0.1)
    sparse[1500], jackpots[[700, 1500]] = 1e9, 1000
    assert (recent_moments(sparse, 64)[3, 0], recent_moments(jackpots, 64)[3, 0]) == (1e9, 1000)


@pytest.mark.parametrize("rewards", ["scale", "raw"])
def test_rewards_are_scaled_and_never_rewritten(rewards):
    with bare_worker(lambda index: Glitching(Paying(), index, "reward", 1e6, at=40), rewards=rewards) as worker:
        collect(worker.loop)
        seen = collect(worker.loop).rewards
    assert seen.max() / seen.min() == pytest.approx(1e6)


class Paying(Clock):
    def reward(self, action):
        return 1.0


def test_the_statistics_cover_what_is_acted_on_and_not_what_ends_an_episode():
    class Bandit(Clock):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.context = int(self.np_random.integers(2))
            return np.float32([1000 + self.context, 0]), {}

        def step(self, action):
            return np.zeros(2, np.float32), float(action == self.context), True, False, {}

    assert a3c.evaluate(train_inline(Bandit, steps=4000).policy, episodes=50).mean > 0.9
