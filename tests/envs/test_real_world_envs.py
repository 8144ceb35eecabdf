"""Envs as people really write them, and `a3c check`."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from fakes import Clock, Dial
from support import all_finite, checkpoint, column, rows, train_inline, train_spawned

import a3c
from a3c.cli import main
from a3c.envs.check import check_env
from envs.memory import Memory


class Box:  # what `gym.spaces.Box` looks like from outside
    shape, dtype, low, high = (1,), np.dtype("float32"), np.array([0.0]), np.array([9.0])


class Discrete:
    n, shape, dtype = 2, (), np.dtype("int64")


class Old:
    observation_space, action_space = Box(), Discrete()

    def __init__(self, config):
        self.length, self.seeded = config["length"], False

    def seed(self, seed):
        self.seeded = True

    def reset(self):
        assert self.seeded
        self.time = 0
        return [0]

    def step(self, action):
        self.time += 1
        return [self.time], action, self.time == self.length, {}


class HalfModern(Clock):
    def reset(self):
        return super().reset()[0]


@pytest.mark.slow
def test_the_old_api_and_a_config_argument_train_with_a_note():
    gym.register("Old-v0", entry_point=Old, max_episode_steps=50)
    for env in (Old, "Old-v0"):
        result = train_inline(env, env_kwargs={"length": 4}, steps=8000, max_restarts=0)
        assert a3c.evaluate(result.policy, episodes=1).returns == [4]
        assert any("old gym API" in note for note in result.notes)
    assert train_inline(HalfModern, steps=100, max_restarts=0).episodes


class Sloppy(gym.Env):
    """Pays for repeating the sign of what it shows, in whatever form and on whatever scale."""

    def __init__(self, observe, pay):
        self.observation_space, self.action_space = gym.spaces.Box(-1, 1, (1,), np.float32), gym.spaces.Discrete(2)
        self.observe, self.pay, self.reused = observe, pay, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show(), {}

    def show(self):
        self.bit = self.np_random.integers(2)
        self.reused[0] = 2 * self.bit - 1
        return self.observe(self.reused)

    def step(self, action):
        reward, self.time = self.pay(action == self.bit), self.time + 1
        return self.show(), reward, np.bool_(self.time == 5), 0, None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("observe", "pay"),
    [
        (lambda x: x, int),
        (lambda x: x.tolist(), np.float32),
        (lambda x: x.astype(np.float64) * 1e-9, lambda right: np.array([right * 1e-8])),
        (lambda x: x * 1e6 + 1e8, lambda right: np.int64(right) * 10**9),
    ],
    ids=["mutated array", "list", "tiny float64", "huge"],
)
def test_sloppy_types_and_any_scale_are_learned(observe, pay):
    result = train_inline(lambda: Sloppy(observe, pay), steps=8000, max_restarts=0)
    assert a3c.evaluate(result.policy).mean == pytest.approx(5 * np.sum(pay(True)))


def test_an_env_may_write_into_its_action():
    class Scribbler(Dial):
        def step(self, action):
            result = super().step(action)
            action[:] = np.nan
            return result

    result = train_inline(Scribbler, network=a3c.Network(previous_action=True), steps=500)
    assert set(column(result.run_dir, "skipped", "metrics")) == {0}


class Spoiled(Clock):
    def __init__(self, field, value):
        super().__init__(length=99)
        self.field, self.value = field, value

    def step(self, action):
        result = list(super().step(action))
        if self.time == 50:
            result[self.field] = self.value
        return tuple(result)


SPOILED = [
    (0, np.zeros(3), r"observation has shape \(3,\), but its space declares \(2,\)"),
    (0, 1.0, r"observation has shape \(\)"),
    (0, [np.inf, 0], "observation holds inf"),
    (0, None, "observation is None"),
    (1, np.nan, "reward is nan"),
    (1, None, "reward is None"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("field", "value", "message"), SPOILED)
def test_a_bad_value_is_named_and_never_reaches_shared_state(field, value, message):
    train = train_spawned if value is np.nan else train_inline
    with pytest.raises(a3c.WorkerError, match=f"worker 0 .*env 0, at step 50 of its episode 1: {message}"):
        train(lambda: Spoiled(field, value), run_dir="run", max_restarts=0)
    saved = checkpoint("run")
    assert all_finite(saved) and saved["training"]["updates"] == 1


@pytest.mark.parametrize(("field", "value", "message"), SPOILED)
def test_check_finds_bad_values(field, value, message):
    with pytest.raises(AssertionError, match=message):
        raise AssertionError(*check_env(lambda: Spoiled(field, value), {}, 1).errors)


def test_check_tells_the_speed_and_what_is_odd(capsys):
    assert main(["check", "Taxi"]) == 0
    assert "steps a second" in (report := capsys.readouterr().out) and "masks" in report and "Warning" not in report

    Path("odd.py").write_text(
        "import random, fakes\n"
        "class Odd(fakes.Clock):\n"
        "    def observe(self): return [random.random(), 0]\n"
        "    def reward(self, action): return 0\n"
    )
    assert main(["check", "odd.py:Odd", "--env-kwargs", "length=1e9"]) == 0
    report = capsys.readouterr().out
    assert all(fault in report for fault in ("float64", "one seed", "no episode ended", "no reward"))
    assert main(["check", "odd.py:Odd", "--env-kwargs", "length=text"]) == 1
    assert "TypeError" in capsys.readouterr().out


def test_info_values_become_columns_and_curves_and_text_stays_text():
    class Chatty(Memory):
        def step(self, action):
            *result, info = super().step(action)
            return *result, {**info, "=said": "=1+1\n\x1b[31m", "$\\oops$": np.float32(-2)}

    result = train_inline(Chatty, info_keys=["is_success", "=said", "$\\oops$", "absent"], steps=500)
    for row in rows(result.run_dir):
        assert (row["is_success"], row["$\\oops$"], row["absent"]) == (row["return"], "-2.0", "")
        assert row["'=said"] == "'=1+1\\n\\x1b[31m"
    figure = a3c.plot(result.run_dir, "curves.png")
    assert [panel.get_ylabel() for panel in figure.axes] == ["return", "is_success", "$\\oops$"]
    assert any("'absent'" in note for note in result.notes)
