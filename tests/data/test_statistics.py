import gymnasium as gym
import numpy as np
import pytest
from fakes import Clock, Dial, Glitching
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st
from support import checkpoint, light, train_inline

import a3c
from a3c.config.algorithms import ALGORITHMS
from a3c.data.statistics import ScreenedMoments
from a3c.hogwild.moments import moments_of

both_fields = pytest.mark.parametrize(("field", "value"), [("reward", 1e6), ("observation", 1e9)])


@pytest.mark.slow
@both_fields
def test_cartpole_is_learned_despite_one_outlier_which_does_not_meet_the_target_either(field, value):
    env = lambda index: Glitching(gym.make("CartPole-v1"), index, field, value)  # noqa: E731
    result = train_inline(env, "ppo", steps=40_000, target_return=150)
    assert result.stop_reason == "target" and result.steps > 5000 and a3c.evaluate(result.policy, episodes=3).mean > 150


@both_fields
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_outlier_is_named_and_kept_out_of_the_statistics(algorithm, field, value):
    result = train_inline(
        lambda index: Glitching(Dial(7), index, field, -value), light(algorithm), steps=520, envs_per_worker=2
    )
    assert [note for note in result.notes if "step 30 of env 0" in note and field in note and f"{-value:g}" in note]
    assert max(float(each["peak"].max()) for each in checkpoint(result.run_dir)["normalizer"].values()) < 20


@given(
    st.integers(0, 999),
    st.booleans(),
    st.sampled_from([1, 7, 64]),
    st.lists(st.integers(0, 199), max_size=3, unique=True),
    st.sampled_from([1e-6, 1, 1e6]),
)
def test_the_moments_are_those_of_all_but_the_outliers_wherever_those_come(seed, centred, batch, places, scale):
    samples = scale * (np.random.default_rng(seed).normal(size=(200, 2)) + 1000 * centred)
    samples[places, 0] = -1e5 * scale
    moments, counted = ScreenedMoments(np.zeros((4, 2)), centred), np.ones(samples.shape, bool)
    for start in range(0, 200, batch):
        moments.add(samples[start : start + batch])
    counted[places, 0] = False
    np.testing.assert_allclose(moments.moments(), moments_of(samples, counted), rtol=1e-6, atol=1e-9 * scale)
    assert sorted(number for number, _, _ in moments.outliers(0)) == sorted(places) and not moments.outliers(0)


def test_a_first_sparse_reward_counts_and_a_large_one_that_recurs_is_part_of_the_task():
    sparse, jackpots = ScreenedMoments(np.zeros((4, 1)), False), ScreenedMoments(np.zeros((4, 1)), False)
    sparse.add(np.float64([[0]] * 50 + [[1e9]]))
    assert sparse.moments()[3] == 1e9 and not sparse.outliers(0)
    peaks = []
    for _ in range(5):
        jackpots.add(np.float64([[-0.1]] * 50 + [[100]]))
        peaks.append(jackpots.moments()[3, 0])
    assert peaks == [0.1] * 4 + [100] and jackpots.moments()[0] == 255


def test_an_outlier_in_a_picture_of_floats_is_kept_out_too():
    class Camera(Clock):
        def __init__(self, index):
            super().__init__(99, index)
            self.observation_space = Box(0, 1, (16, 16))

        def observe(self):
            return self.np_random.random((16, 16), np.float32) * (1e9 if (self.index, self.total) == (0, 0) else 1)

    result = train_inline(Camera, steps=130)
    assert checkpoint(result.run_dir)["normalizer"]["observation"]["peak"].max() <= 1 and "env 0" in result.notes[0]


def test_the_statistics_cover_what_is_acted_on_and_not_what_ends_an_episode():
    class Bandit(Clock):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.context = int(self.np_random.integers(2))
            return np.float32([1000 + self.context, 0]), {}

        def step(self, action):
            return np.zeros(2, np.float32), float(action == self.context), True, False, {}

    assert a3c.evaluate(train_inline(Bandit, steps=4000).policy, episodes=50).mean > 0.9


def test_an_outlier_that_ends_an_episode_is_named_too():
    assert (
        "step 30 of env 0"
        in train_inline(lambda index: Glitching(Clock(), index, "observation", 1e9), steps=520).notes[0]
    )
