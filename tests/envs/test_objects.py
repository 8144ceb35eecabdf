"""An env that is already built is copied."""

import random
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from fakes import Clock, Levels
from support import column, run_python, train_inline, train_spawned

import a3c
from a3c.envs.source import EnvSource


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class Forgetful(Levels, gym.utils.EzPickle):
    def __init__(self, length=10, locked=False):
        gym.utils.EzPickle.__init__(self, length, locked)
        Levels.__init__(self, length)
        self.lock = threading.Lock() if locked else None


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Levels, Forgetful])
def test_workers_get_later_changes_and_the_wrappers_in_their_order(kind):
    env = Doubled(gym.wrappers.TransformReward(gym.wrappers.TimeLimit(kind(), 4), lambda reward: reward + 1))
    env.unwrapped.level = 3.0
    result = train_spawned(env, steps=400, workers=2, eval_every="auto")
    assert set(column(result.run_dir, "return")) == set(column(result.run_dir, "mean_return", "evaluations")) == {32}
    assert env.unwrapped.total == 0
    with pytest.raises(a3c.ConfigError, match="Pass it again"):
        a3c.resume(result.run_dir, steps=800)
    assert a3c.resume(result.run_dir, env=env, steps=800, backend="inline", quiet=True).mean_return == 32


def test_copies_share_nothing_with_each_other_or_with_the_original():
    env = Clock()
    env.data = env.alias = np.zeros(3)
    source = EnvSource.of(env)
    env.data += 5
    first, second = source.make(), source.make()
    first.data += 1
    assert (first.alias.sum(), second.data.sum(), env.data.sum()) == (3, 0, 15)


@pytest.mark.slow
def test_an_object_of_a_scripts_own_class_leaves_that_class_alone():
    Path("script.py").write_text("""
import a3c, fakes
PAY = 1.0
class Own(fakes.Clock):
    def reward(self, action): return PAY
env = Own(length=3)
for backend in ("inline", "local"):
    print(a3c.train(env, steps=100, workers=1, eval_every=None, quiet=True, backend=backend).mean_return)
    PAY = 2.0
print(env.reward(0))
""")
    assert run_python("script.py").split() == ["3.0", "6.0", "2.0"]


def test_what_cannot_be_copied_is_refused_by_name(tmp_path):
    locked = Clock()
    locked.guard = threading.Lock()
    with pytest.raises(a3c.ConfigError, match=r"Doubled cannot be copied faithfully.*guard.*lambda: Doubled"):
        a3c.train(Doubled(locked))
    with pytest.raises(a3c.ConfigError, match=r"`lock`.*EzPickle.*lambda"):
        a3c.train(Doubled(Forgetful(locked=True)))
    with pytest.raises(a3c.ConfigError, match="env_kwargs cannot change"):
        a3c.train(Clock(), env_kwargs={"length": 3})
    assert not list(tmp_path.iterdir())


def test_a_registered_env_keeps_what_can_be_copied_and_builds_the_rest():
    env = Doubled(gym.make(gym.envs.registration.EnvSpec("Locked-v0", Forgetful, kwargs={"locked": True})))
    env.unwrapped.level = 3.0
    result = train_inline(env, steps=200)
    assert result.mean_return == 60 and not result.notes


def test_a_run_folder_builds_an_env_from_its_id_only_if_the_object_was_unchanged():
    env = gym.make("CartPole-v1")
    env.reset()
    env.step(env.action_space.sample())
    assert a3c.evaluate(train_inline(env, steps=8).run_dir, episodes=1).lengths[0] > 1
    env.unwrapped.x_threshold = 2.5  # which no short trial would show
    run_dir = train_inline(env, steps=8).run_dir
    for call in (a3c.evaluate, a3c.resume):
        with pytest.raises(a3c.ConfigError, match="Pass it again"):
            call(run_dir)
    assert a3c.resume(run_dir, env=env, steps=16, quiet=True).steps == 16


def test_a_changed_object_that_holds_a_lock_is_not_built_from_its_spec():
    env = gym.make("CartPole-v1")
    env.unwrapped.guard = threading.Lock()
    with pytest.raises(a3c.ConfigError, match=r"guard.*lambda: gymnasium.make\('CartPole-v1'\)"):
        train_inline(env)


@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState, random.Random])
def test_each_copy_draws_its_own_numbers(generator):
    class Drawing(Clock):
        def reward(self, action):
            return self.own.random()

    (env := Drawing(length=1)).own = generator()
    assert len(set(column(train_inline(env, steps=16).run_dir, "return"))) == 16


def test_a_copy_that_steps_otherwise_than_its_original_is_refused():
    class Viewing(Clock):
        def __init__(self):
            super().__init__()
            self.data = np.zeros(4, np.float32)
            self.view = self.data[:2]

        def observe(self):
            self.data += 1
            return self.view.copy()

    with pytest.raises(a3c.ConfigError, match=r"steps otherwise.*view.*lambda: Viewing"):
        train_inline(Viewing())
    assert train_inline(lambda: Viewing(), steps=8).steps == 8


def test_a_copy_for_training_opens_no_window_and_one_for_playing_draws():
    source = EnvSource.of(Doubled(gym.wrappers.HumanRendering(gym.make("CartPole-v1", render_mode="rgb_array"))))
    training = source.for_training()
    assert "window" in training.notes[0] and training.make().render_mode is None
    assert (source.make().render_mode, training.rendering().make().render_mode) == ("human", "rgb_array")
