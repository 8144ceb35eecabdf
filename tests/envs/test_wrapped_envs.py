"""What an env offers is found wherever it is, and what it does by the way is kept out of training."""

import functools
import math
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from fakes import Clock
from gymnasium.spaces import Box, Dict, Discrete
from support import checkpoint, column, read_json, run_python, train_inline

import a3c
from a3c.cli import main
from a3c.envs.check import check_env
from envs.masked_choice import MaskedChoice


class Monitor(gym.Wrapper):
    def reset(self, **kwargs):
        return self.env.reset(**kwargs)


class ByMethod(MaskedChoice):
    def action_masks(self):
        return self._mask

    def _next_choice(self):
        return super()._next_choice()[0], {}


class ByProperty(ByMethod):
    action_masks = property(ByMethod.action_masks)


@pytest.mark.parametrize("inner", [ByMethod, ByProperty])
def test_masks_and_the_shortest_time_limit_are_found_under_any_wrappers(inner):
    limited = gym.wrappers.TimeLimit
    result = train_inline(lambda: Monitor(limited(Monitor(limited(inner(), 7)), 99)), steps=200, max_restarts=0)
    interface = read_json(result.run_dir, "config")["model"]["interface"]
    assert (interface["masked"], interface["time_limit"]) == (True, 7)


class MaskInObservation(gym.Env):
    action_space = Discrete(5)

    def __init__(self, flags=5):
        self.observation_space = Dict(action_mask=Box(0, 1, (flags,), np.int8), other=Discrete(2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.legal = self.np_random.integers(5)
        return {
            "action_mask": np.int8(np.arange(self.observation_space["action_mask"].shape[0]) == self.legal),
            "other": 0,
        }, {}

    def step(self, action):
        reward = float(action == self.legal)
        return self.reset()[0], reward, True, False, {}


def test_an_action_mask_in_the_observation_is_the_mask_or_an_error():
    result = train_inline(MaskInObservation, steps=130)
    assert set(column(result.run_dir, "return")) == {1} and a3c.evaluate(result.policy, greedy=False).mean == 1
    assert result.policy.act({"action_mask": [0, 0, 0, 1, 0], "other": 0})[0] == 3
    with pytest.raises(a3c.ConfigError, match="one flag for each of the action's 5"):
        train_inline(MaskInObservation, env_kwargs={"flags": 3}, steps=8)


@pytest.mark.slow
def test_an_exported_policy_obeys_the_mask_in_its_observation():
    a3c.export(train_inline(MaskInObservation, network=a3c.Network(core=None), steps=8).policy, "policy.onnx")
    session, rest = (
        onnxruntime.InferenceSession("policy.onnx"),
        {"observation.other": np.array(0), "state": np.float32([0])},
    )
    assert [session.run(None, {"observation.action_mask": mask, **rest})[0] for mask in np.eye(5, dtype=np.int8)] == [
        *range(5)
    ]


def test_a_factory_that_returns_one_object_is_refused_before_the_run_starts(tmp_path):
    env, several = Clock(), [Clock() for _ in range(8)]
    for factory in (lambda: env, lambda: gym.wrappers.TimeLimit(env, 5), functools.cache(lambda: Clock())):
        with pytest.raises(a3c.ConfigError, match=r"same object.*lambda: MyEnv"):
            train_inline(factory)
    assert not list(tmp_path.iterdir())
    with pytest.raises(a3c.ConfigError, match="same object"):
        train_inline(lambda index: several[index % 2])
    assert train_inline(lambda index: several[index], steps=80).episodes == 8
    assert train_inline(lambda: env, envs_per_worker=1, steps=10).episodes == 1


@pytest.mark.parametrize(
    "given",
    [
        lambda: {"env": gym.make("CartPole-v1", render_mode="human")},
        lambda: {"env": gym.wrappers.HumanRendering(gym.make("CartPole-v1", render_mode="rgb_array"))},
        lambda: {"env": lambda: gym.make("CartPole-v1", render_mode="human")},
        lambda: {"env": "CartPole-v1", "env_kwargs": {"render_mode": "human"}},
    ],
    ids=["live", "wrapper", "factory", "keyword"],
)
def test_training_envs_open_no_window(given, monkeypatch):
    monkeypatch.setattr("gymnasium.envs.classic_control.CartPoleEnv.render", lambda self: 1 / 0)
    result = train_inline(**given(), steps=130, max_restarts=0, eval_every=10**9, eval_episodes=1)
    assert any("a3c play" in note for note in result.notes)


def test_a_seed_repeats_an_inline_run_whose_env_draws_from_spaces():
    class Drawing(Clock):
        shared = Box(0, 1, ())

        def reward(self, action):
            return self.shared.sample() + self.action_space.sample()

    first, again, other = (column(train_inline(Drawing, steps=160, seed=seed).run_dir, "return") for seed in (1, 1, 2))
    assert first == again != other


SCRIPT = """
import functools, gymnasium as gym, a3c, fakes, ale_py

class Cached(fakes.Clock):
    @functools.lru_cache
    def price(self, count):
        return count and 1 + self.price(count - 1)

    @functools.cached_property
    def tax(self):
        return 0.5

    def reward(self, action):
        return self.price(2) * self.tax

def make():
    gym.make("ALE/Pong-v5").close()
    return gym.make("Mine-v0", length=gym.spec("CartPole-v1").max_episode_steps)

gym.register("Mine-v0", entry_point=Cached)
gym.registry["CartPole-v1"].max_episode_steps = 7
result = a3c.train(make, steps=20, workers=1, envs_per_worker=1, eval_every=None, quiet=True, max_restarts=0)
print(result.mean_return, *result.notes, sep="\\n")
"""


@pytest.mark.slow
def test_a_scripts_ids_and_caches_reach_the_workers():
    Path("script.py").write_text(SCRIPT)
    assert run_python("script.py") == "7.0\n"


@pytest.mark.parametrize(("package", "marked"), [("marked_game", True), ("bare_game", False)])
def test_an_envs_file_may_import_its_own_package(package, marked, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    folder = Path("src", package)
    folder.mkdir(parents=True)
    if marked:
        (folder / "__init__.py").touch()
    (folder / "parts.py").write_text("A, B = 3, 4")
    (folder / "env.py").write_text(
        f"import fakes\nfrom {package}.parts import A\nfrom .parts import B\ndef make(): return fakes.Clock(A + B)"
    )
    assert set(column(train_inline(f"{folder}/env.py:make", steps=130).run_dir, "length")) == {7}


def test_an_infinite_time_limit_is_none():
    def make():
        env = gym.wrappers.TimeLimit(Clock(), 5)
        env._max_episode_steps = math.inf
        return env

    result = train_inline(make, steps=130, eval_every=10**9)
    assert set(column(result.run_dir, "length")) == {10} and checkpoint(result.run_dir, "best")


def test_a_row_of_pandas_is_converted_if_it_holds_numbers():
    def showing(cell):
        return type("Table", (Clock,), {"observe": lambda self: pd.DataFrame({"a": [cell], "b": [2.5]}).iloc[0]})

    assert checkpoint(train_inline(showing(True), steps=260).run_dir)["normalizer"]["observation"]["mean"].tolist() == [
        1,
        2.5,
    ]
    with pytest.raises(a3c.WorkerError, match="Return numbers"):
        train_inline(showing("3"), steps=130)


def test_json_is_alone_on_standard_output_though_the_env_prints(capfd):
    Path("loud.py").write_text(
        "import os, fakes\nprint('a')\nclass Loud(fakes.Clock):\n def observe(self): os.write(1, b'b'); return [0, 0]"
    )
    train_inline(Clock, steps=8, run_dir="run")
    assert main(["eval", "run", "--env", "loud.py:Loud", "--json"]) == 0
    assert (
        (printed := capfd.readouterr()).out.startswith('{"mean"')
        and printed.out.count("\n") == 1
        and "bbb" in printed.err
    )


def test_check_reports_a_later_episode_that_never_ends():
    class SecondNeverEnds(Clock):
        def step(self, action):
            self.length = 5 if self.total < 5 else math.inf
            return super().step(action)

    assert "episode 2 did not end in 10,000 steps" in str(check_env(SecondNeverEnds, {}, 3))


def test_annotations_may_name_what_is_imported_only_for_type_checking():
    class Typed(Clock):
        def __init__(self, index: Missing = 0):  # noqa: F821
            super().__init__()

        def reset(self, *, seed: Missing = None, options=None) -> Missing:  # noqa: F821
            return super().reset(seed=seed, options=options)

    class Settings(a3c.A3C):
        gamma = 0.9
        extra: Missing = 1  # noqa: F821

    assert train_inline(Typed, Settings(), steps=500).updates
