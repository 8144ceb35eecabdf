"""The ways in which an env gets into workers."""

import functools
import os
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import pytest
import torch
from fakes import Clock, Exclusive
from support import (
    QUICK,
    checkpoint,
    children_of,
    column,
    read_json,
    run_python,
    train_inline,
    train_spawned,
    wait_until,
)

import a3c
from a3c.cli import main
from a3c.envs.registry import is_safe_to_look_up
from a3c.envs.source import EnvSource

SCRIPT = """
import threading, gymnasium as gym, a3c
from fakes import Clock
print("the script ran")

class Typed(Clock):
    def __init__(self, length=3):
        super().__init__(length)
        self.lock = threading.Lock()

def closure(length):
    def make():
        return Typed(length)
    return make

gym.register("Mine-v0", entry_point="__main__:Typed", kwargs={"length": 9}, max_episode_steps=6)
for env in ENVS:
    result = a3c.train(env, steps=200, workers=1, eval_every=None, quiet=True)
    print(result.stop_reason, a3c.evaluate(result.policy, episodes=1).lengths)
"""


@pytest.mark.slow
def test_a_script_without_a_guard_trains_its_own_class_and_id():
    Path("script.py").write_text(SCRIPT.replace("ENVS", "(Typed, 'Mine-v0')"))
    assert run_python("script.py").splitlines() == ["the script ran", "steps [3]", "steps [6]"]


@pytest.mark.slow
def test_a_lambda_and_a_closure_typed_at_a_prompt():
    output = run_python("-c", SCRIPT.replace("ENVS", "(lambda: Typed(4), closure(5))"))
    assert output.splitlines() == ["the script ran", "steps [4]", "steps [5]"]


def test_a_factory_that_holds_a_lock_is_refused_by_name(tmp_path):
    guard, client = threading.Lock(), SimpleNamespace(lock=threading.Lock())
    for factory, name in [
        (lambda: guard and Clock(), "guard"),
        (lambda: client and Clock(), "client"),
        (functools.partial(Clock, length=guard), "length"),
    ]:
        with pytest.raises(a3c.ConfigError, match=f"variable `{name}` holds a .*inside the factory"):
            a3c.Trainer(factory)
    assert not children_of() and not list(tmp_path.iterdir())


@pytest.mark.slow
def test_each_env_has_its_own_index_and_seed_and_is_closed():
    result = train_spawned(Exclusive, workers=2, envs_per_worker=3, eval_every="auto", eval_episodes=1, steps=4000)
    probe, *others = [tuple(map(int, line.split())) for line in Path("seeds").read_text().splitlines()]
    assert probe[0] == 0 and result.restarts == 0
    assert sorted({index for index, _ in others}) == list(range(7))
    assert len(set(others)) == len({seed for _, seed in others}) == 7
    assert not list(Path().glob("simulator-*"))


@pytest.mark.parametrize("threads", [False, True])
def test_envs_are_closed_when_one_of_them_fails_to_start(threads):
    with pytest.raises(a3c.WorkerError, match="ZeroDivisionError"):
        train_inline(lambda index: 1 / (index - 2) and Exclusive(index), envs_per_worker=4, env_threads=threads)
    assert not list(Path().glob("simulator-*"))


def test_specs_and_instances_keep_their_arguments_and_wrappers():
    live = gym.wrappers.TransformReward(gym.make("CartPole-v1", max_episode_steps=5), lambda reward: 3 * reward)
    for env in (live, live.spec):
        assert set(column(train_inline(env, steps=200).run_dir, "return")) == {15}
    plain = train_inline(gym.make("CartPole-v1", sutton_barto_reward=True), steps=600)
    assert a3c.evaluate(a3c.load(plain.run_dir), episodes=1).returns == [-1]


@pytest.mark.slow
def test_module_ids_and_files_with_keyword_arguments(capsys):
    Path("my_games.py").write_text("import gymnasium\ngymnasium.register('Tick-v0', 'fakes:Clock')")
    by_module = train_spawned("my_games:Tick-v0", env_kwargs={"length": 4}, steps=100)
    assert a3c.evaluate(by_module.run_dir, episodes=1).lengths == [4]

    Path("my code").mkdir()
    Path("my code/helper.py").write_text("from fakes import Clock")
    Path("my code/game.py").write_text("import helper\ndef make(size, label): return helper.Clock(size + len(label))")
    flags = ["--env-kwargs", "size=3", "label=ab", "--steps", "1e2", "--workers", "1", "--eval-every", "None"]
    assert main(["train", "my code/game.py:make", *flags, "--run-dir", "run", "--quiet"]) == 0
    assert set(column("run", "length")) == {5}
    assert read_json("run", "config")["env"]["kwargs"] == {"size": 3, "label": "ab"}
    assert main(["eval", "run"]) == 2 and "--env" in capsys.readouterr().err
    assert main(["eval", "run", "--env", "my code/game.py:make", "--json"]) == 0
    assert '"lengths": [5, 5' in capsys.readouterr().out


def test_wrong_arguments_and_a_wrong_eval_env_are_refused():
    with pytest.raises(a3c.ConfigError, match=r"'lenght'.*Did you mean 'length'"):
        a3c.train(Clock, env_kwargs={"lenght": 3})
    with pytest.raises(a3c.ConfigError, match="no `reset`"):
        train_inline(lambda: None)
    with pytest.raises(a3c.ConfigError, match=r"eval_env does not fit.*\(4,\)"):
        train_inline(Clock, eval_env="CartPole-v1", eval_every="auto")


@pytest.mark.parametrize(
    "env_id", ["strangers:Tick-v0", "strangers.py:make", "antigravity:Tick-v0", "pip.__main__:A-v0"]
)
def test_a_run_folder_imports_nothing_but_installed_packages(env_id, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    Path("strangers.py").write_text("open('ran', 'w').close()\nfrom fakes import Clock as make")
    saved = checkpoint(train_inline(Clock, steps=8, run_dir="run").run_dir)
    torch.save(saved | {"env": saved["env"] | {"id": env_id}}, "run/checkpoints/latest.pt")
    assert main(["eval", "run"]) == 2 and "--env" in capsys.readouterr().err and not Path("ran").exists()
    assert main(["eval", "run", "--env", "strangers.py:make"]) == 0
    assert is_safe_to_look_up("mpe2.simple_v3:Any-v0")


class Hoarder(Clock):
    def __init__(self, items):
        super().__init__(length=2)
        self.take(items)

    def take(self, items):
        self.items = items
        items.append(1)

    def reward(self, action):
        return len(self.items)


def test_each_env_has_its_own_copy_of_a_list_that_it_is_given():
    spec = gym.envs.registration.EnvSpec("Hoarder-v0", Hoarder, kwargs={"items": []})
    for env, kwargs in ((spec, None), (Hoarder, {"items": []})):
        assert set(column(train_inline(env, env_kwargs=kwargs, steps=64).run_dir, "return")) == {2}
    with a3c.Trainer(spec, **QUICK, backend="inline", seconds=100) as trainer:
        trainer.call_envs("take", [7, 7])
        wait_until(lambda: set(trainer.progress().recent_returns) == {6})


def test_a_time_limit_of_none_is_the_registered_one_as_in_gymnasium():
    limits = [EnvSource.of("CartPole-v1", {"max_episode_steps": given}).make().spec for given in (None, -1, 7)]
    assert [spec.max_episode_steps for spec in limits] == [500, None, 7]


def frozen_normalizer():
    (env := gym.wrappers.NormalizeObservation(Clock())).update_running_mean = False
    return env


def test_a_wrapper_with_frozen_statistics_trains():
    assert train_inline(frozen_normalizer, steps=80).episodes == 8


@pytest.mark.parametrize(
    "env",
    [
        lambda: gym.wrappers.NormalizeObservation(Clock()),
        lambda: gym.wrappers.NormalizeReward(frozen_normalizer()),
        lambda: gym.wrappers.TimeLimit(gym.wrappers.NormalizeReward(Clock()), 5),
        lambda: gym.wrappers.vector.NormalizeObservation(gym.vector.SyncVectorEnv([Clock])),
        lambda: gym.vector.AsyncVectorEnv([lambda: gym.wrappers.NormalizeReward(Clock())]),
    ],
)
def test_a_wrapper_with_running_statistics_is_refused(env):
    with pytest.raises(a3c.ConfigError, match="Remove that wrapper: a3c normalises"):
        train_inline(env)


def test_an_env_that_changes_the_working_folder_moves_neither_the_run_nor_the_caller(tmp_path):
    (elsewhere := tmp_path / "simulator").mkdir()
    result = train_inline(lambda: os.chdir(elsewhere) or Clock(), steps=80, run_dir="run")
    a3c.evaluate(result.policy)
    assert (result.run_dir, Path.cwd()) == (tmp_path / "run", tmp_path) and not list(elsewhere.iterdir())
