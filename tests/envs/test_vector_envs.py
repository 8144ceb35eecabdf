"""Vector envs, and all else that fills rollouts row by row, against the plain path."""

import contextlib
import functools
import multiprocessing
import time

import gymnasium as gym
import numpy as np
import pytest
import torch
from fakes import Clock, Dial, Script, Spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from gymnasium.vector import AutoresetMode
from support import (
    advantaged,
    bare_worker,
    collect,
    column,
    contents,
    light,
    read_json,
    run_python,
    train_inline,
    train_spawned,
)

import a3c
from a3c.cli import main
from a3c.data.replay import Transitions
from a3c.envs.opening import open_handle
from a3c.envs.source import EnvSource
from a3c.envs.threads import AsyncBatch
from a3c.runtime.launcher import Episode
from envs.masked_choice import MaskedChoice

MODES = pytest.mark.parametrize("mode", AutoresetMode)


def vector(make, mode=AutoresetMode.NEXT_STEP):
    return lambda num_envs: gym.vector.SyncVectorEnv([make] * num_envs, autoreset_mode=mode)


def scripts(mode):
    return lambda: gym.vector.SyncVectorEnv([functools.partial(Script, row) for row in range(3)], autoreset_mode=mode)


class Reading(a3c.A3CWorker):
    pass


def segments(env, core, rollouts, **settings):
    """Each column of some rollouts, by its first observation; and the episodes."""
    network, config = (
        a3c.Network(core=core, normalize_observations=False),
        a3c.A3C(rollout_length=4, plain=True),
    )
    settings |= {"network": network, "envs_per_worker": 3, "worker": Reading, "info_keys": ["began", "time"]}
    fields = ["observations", "next_observations", "first", "outputs", "rewards", "discounts", "truncated", "values"]
    found = {}
    with bare_worker(env, config, **settings) as worker:
        for _ in range(rollouts):
            rollout = advantaged(worker.loop, collect(worker.loop))
            for row in range(3):
                columns = {name: getattr(rollout, name)[:, row] for name in [*fields, "bootstrap_values", "returns"]}
                found[tuple(rollout.observations[0, row].tolist())] = columns | {"state": rollout.state[row]}
    return found, [(each.total_reward, each.length, each.info) for each in worker.messages if isinstance(each, Episode)]


def assert_as_the_plain_path(core, found, episodes):
    expected, all_episodes = segments(Script, core, 20)
    assert len(found) == 18 and len(episodes) > 15 and all(episode in all_episodes for episode in episodes)
    assert any(each["truncated"].any() and each["bootstrap_values"][:-1].any() for each in found.values())
    for key, segment in found.items():
        torch.testing.assert_close(segment, expected[key], rtol=1e-4, atol=1e-4)


@MODES
@pytest.mark.parametrize("core", ["traces", "lstm", None])
def test_every_autoreset_mode_gives_the_rollouts_and_episodes_of_the_plain_path(mode, core):
    assert_as_the_plain_path(core, *segments(scripts(mode), core, 6))


def test_so_do_threads_whose_envs_take_uneven_times(monkeypatch):
    class Uneven(Script):
        def step(self, action):
            time.sleep(0.002 + 0.005 * (self.time == self.index))
            return super().step(action)

    with monkeypatch.context() as patch:
        patch.setattr("a3c.envs.opening.ThreadedBatch", functools.partial(AsyncBatch, timeout=None))
        found = segments(Uneven, "lstm", 6, env_threads=True)
    assert_as_the_plain_path("lstm", *found)


@MODES
def test_every_autoreset_mode_gives_the_replay_of_the_plain_path(mode):
    def transitions(env, turns):
        with bare_worker(env, "td3", envs_per_worker=3) as worker:
            for _ in range(turns):
                worker.turn()
            rows = np.concatenate(list(worker.setup.shared.replay.chunks(1000)))
            reader = Transitions(worker.setup.plan.spec.preprocessor())
        before, after = reader.read(rows, "before"), reader.read(rows, "after")
        table = [before.observation[0], after.observation[0], before.first, after.previous_reward, rows["terminated"]]
        return list(map(tuple, np.column_stack(table).tolist()))

    found = transitions(scripts(mode), 30)
    assert len(set(found)) == len(found) > 60 and set(found) <= set(transitions(Script, 30))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "mode"), [("a3c", "SameStep"), ("ppo", "NextStep"), ("sac", "NextStep"), ("td3", "Disabled")]
)
def test_every_algorithm_trains_on_a_vector_env_in_real_workers(algorithm, mode):
    result = train_spawned(vector(Dial, mode), light(algorithm), envs_per_worker=4, steps=5000, eval_every="auto")
    assert set(column(result.run_dir, "length")) == {10} and 0 <= result.steps - 10 * result.episodes < 44
    assert column(result.run_dir, "mean_return", "evaluations")[-1] > 5


@MODES
def test_evaluation_plays_the_same_episodes_as_on_one_env(mode):
    policy = train_inline("CartPole-v1", steps=1500).policy
    three = functools.partial(vector(lambda: gym.make("CartPole-v1"), mode), 3)
    for player in (policy, lambda observation: int(observation[2] > 0)):
        alone = a3c.evaluate(player, "CartPole-v1", 7, seed=5, max_steps=45)
        assert a3c.evaluate(player, three, 7, seed=5, max_steps=45) == alone and len(set(alone.lengths)) > 1


@MODES
def test_masks_are_followed(mode):
    class ByMethod(Clock):
        def action_masks(self):
            return [self.time % 2, 1 - self.time % 2]

        def step(self, action):
            assert self.action_masks()[action]
            return super().step(action)

    class Strict(MaskedChoice):
        def reset(self, **options):
            observation, info = super().reset(**options)
            self.mask = info["action_mask"].copy()
            return observation, info

        def step(self, action):
            assert self.mask[action]
            result = super().step(action)
            self.mask = result[4]["action_mask"].copy()
            return result

    for env in (ByMethod, Strict):
        result = train_inline(vector(env, mode), steps=600, max_restarts=0)
        assert result.updates and a3c.evaluate(result.policy, episodes=2).lengths == [10, 10]


@MODES
def test_nested_spaces_and_images(mode):
    observations = Dict(picture=Box(0, 255, (3, 9, 9), np.uint8), rest=Tuple((Discrete(3, start=2), MultiBinary(2))))
    actions = Dict(gear=Discrete(2, start=5), push=Box(2, 3, (2, 2)))
    assert train_inline(vector(lambda: Spaces(observations, actions), mode), steps=600, max_restarts=0).updates


@pytest.mark.slow
def test_an_async_vector_env_and_a_vector_env_object():
    assert train_spawned(lambda: gym.vector.AsyncVectorEnv([Clock] * 2), steps=200).episodes >= 18
    assert train_inline(gym.make_vec("CartPole-v1", 5), steps=600).updates


def test_the_size_comes_from_the_env_and_a_wide_one_gets_short_rollouts():
    result = train_inline(lambda: gym.make_vec("CartPole-v1", 256), "ppo", steps=1)
    config = read_json(result.run_dir, "config")
    assert (config["run"]["envs_per_worker"], config["model"]["algorithm"]["rollout_length"]) == (256, 16)


def test_bad_vector_envs_are_refused_and_leave_a_run_unharmed(tmp_path):
    three = functools.partial(vector(Clock), 3)

    def silent():
        env = gym.make_vec("CartPole-v1", 2)
        env.metadata = {}
        return env

    for env, settings, message in [
        (three, {"envs_per_worker": 4}, "has 3 envs, but envs_per_worker is 4.*num_envs"),
        (lambda num_envs: three(), {"envs_per_worker": 4}, "has 3 envs"),
        (three, {"env_threads": True}, "env_threads is for single envs"),
        (silent, {}, "autoreset_mode"),
    ]:
        with pytest.raises(a3c.ConfigError, match=message):
            train_inline(env, **settings)
    assert not list(tmp_path.iterdir())
    before = contents(run_dir := train_inline(three, steps=100).run_dir)
    with pytest.raises(a3c.ConfigError, match="has 3 envs"):
        a3c.resume(run_dir, env=three, envs_per_worker=5, steps=200)
    assert contents(run_dir) == before


def test_check_reads_a_vector_env(capsys, tmp_path):
    (tmp_path / "wide.py").write_text("import gymnasium\ndef make(): return gymnasium.make_vec('CartPole-v1', 4)")
    assert main(["check", "wide.py:make"]) == 0
    output = capsys.readouterr().out
    assert "A vector env of 4 envs" in output and "Rewards: from 1 to 1" in output and "Warning" not in output


def test_a_wrapper_may_declare_another_autoreset_mode():
    class AtOnce(gym.vector.VectorWrapper):
        metadata = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}  # noqa: RUF012

        def step(self, actions):
            last, rewards, terminated, truncated, _ = self.env.step(actions)
            return (
                self.env.reset()[0] if terminated.any() else last,
                rewards,
                terminated,
                truncated,
                {"final_obs": last},
            )

    result = train_inline(lambda: AtOnce(gym.vector.SyncVectorEnv([lambda: Clock(3)] * 2)), steps=60)
    assert column(result.run_dir, "length") == [3] * 20


def test_ids_and_specs_of_vector_envs_and_infos_in_a_list_train(monkeypatch):
    def native(num_envs=2):
        return gym.vector.SyncVectorEnv([lambda: Clock(3)] * num_envs)

    for name in ("entry_point", "vector_entry_point"):
        monkeypatch.setitem(gym.registry, "Many-v0", gym.envs.registration.EnvSpec("Many-v0", **{name: native}))
        assert set(column(train_inline("Many-v0", steps=60).run_dir, "length")) == {3}
    assert train_inline(gym.make_vec("CartPole-v1", 3, "sync").spec, steps=300).episodes
    for mode in gym.vector.AutoresetMode:

        def listed(mode=mode):
            return gym.wrappers.vector.DictInfoToList(gym.vector.SyncVectorEnv([Script] * 2, autoreset_mode=mode))

        run_dir = train_inline(listed, steps=60, info_keys=["time"]).run_dir
        assert column(run_dir, "time") == column(run_dir, "length") != []


@pytest.mark.slow
def test_supersuits_vector_envs_and_the_spec_of_a_parallel_env_train():
    import supersuit
    from mpe2.simple_spread_v4 import parallel_env

    def vector():
        return supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(parallel_env()), 2)

    for env in (vector, gym.envs.registration.EnvSpec("Spread-v0", parallel_env)):
        assert set(column(train_inline(env, steps=300).run_dir, "length")) == {25}


@pytest.mark.parametrize("mode", ["async", "vector_entry_point"])
def test_the_time_limit_inside_is_found_and_no_window_opens(mode):
    source = EnvSource.of(lambda: gym.make_vec("CartPole-v1", 2, mode, max_episode_steps=20_000, render_mode="human"))
    handle = open_handle(source.for_training(), 0, 0)
    with contextlib.closing(handle.env) as env:
        assert handle.interface().time_limit == 20_000 and handle.kept_from_window
        assert set(env.call("render_mode") if mode == "async" else [env.render_mode]) == {None}


ASYNC = """
import a3c, ale_py, fakes, gymnasium as gym, numpy as np, sys
class Drawing(fakes.Clock):
    def reward(self, action):
        return np.random.random() + gym.spaces.Box(0, 1, ()).sample()
gym.register("Drawing-v0", Drawing, kwargs={"length": 1})
def one():
    gym.make("ALE/Pong-v5").close()
    return gym.make("Drawing-v0")
env = lambda: gym.vector.AsyncVectorEnv([one] * 2, context=sys.argv[1])
a3c.train(env, steps=20, workers=1, eval_every=None, max_restarts=0, run_dir="run")
"""


@pytest.mark.slow
@pytest.mark.parametrize("context", sorted({"spawn", "fork"} & {*multiprocessing.get_all_start_methods()}))
def test_envs_in_processes_of_their_own_know_the_scripts_ids_and_draw_apart(context):
    run_python("-c", ASYNC, context)
    assert len(set(column("run", "return"))) == 20
