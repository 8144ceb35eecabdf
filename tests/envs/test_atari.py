import shutil
from pathlib import Path

import ale_py
import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import bare_worker, checkpoint, collect, read_json, train_inline

import a3c
from a3c.envs.atari import covering_seed
from a3c.envs.source import EnvSource
from a3c.runtime.launcher import Episode

gym.register_envs(ale_py)


class ThreeLives(ale_py.ALEInterface):
    """Each life lasts 40 frames of play, and pays 10 twice."""

    frames = 0

    def reset_game(self):
        self.frames, self.started = 0, False

    def getScreen(self, *screen):
        self.started = True  # the no-ops are over
        return 0

    def act(self, action):
        self.frames += self.started
        return 10 if self.frames % 40 in (10, 30) else 0

    def lives(self):
        return 3 - self.frames // 40

    def game_over(self, with_truncation=True):
        return self.lives() == 0


def test_the_log_holds_whole_games_and_the_learner_sees_clipped_lives(monkeypatch):
    monkeypatch.setattr(ale_py, "ALEInterface", ThreeLives)
    with bare_worker("BreakoutNoFrameskip-v4", a3c.A3C(rollout_length=30), envs_per_worker=1) as worker:
        rollout = collect(worker.loop)
    games = [(each.total_reward, each.length) for each in worker.messages if isinstance(each, Episode)]
    assert games == [(60, 30)]
    assert rollout.rewards[rollout.rewards != 0].tolist() == [1] * 6
    assert (rollout.discounts[:, 0] == 0).nonzero().flatten().tolist() == [9, 19, 29]


@pytest.mark.parametrize(
    ("env_id", "sticky"), [("ALE/Pong-v5", 0.25), ("PongNoFrameskip-v4", 0), ("PongDeterministic-v4", 0)]
)
def test_four_frames_a_step_and_the_ids_own_stickiness(env_id, sticky):
    result = train_inline(env_id, steps=16, envs_per_worker=1)
    recorded = read_json(result.run_dir, "config")["env"]["kwargs"]
    assert (recorded["repeat_action_probability"], recorded["frameskip"]) == (sticky, 4)
    assert any("dropped" in note for note in result.notes) == (env_id not in gym.registry)
    env = a3c.load(result.run_dir).make_env()
    env.reset(seed=0)
    before = env.ale.getEpisodeFrameNumber()
    assert env.observation_space.contains(env.step(0)[0])
    assert env.ale.getEpisodeFrameNumber() - before == 4
    assert env.ale.getFloat("repeat_action_probability") == sticky


@pytest.mark.parametrize(("game", "rows"), [("Pong", slice(34, 194)), ("AirRaid", slice(2, None))])
def test_frames_and_scores_equal_those_of_the_ordinary_env(game, rows):
    fast, slow = a3c.AtariEnv(f"{game}NoFrameskip-v4"), gym.make(f"{game}NoFrameskip-v4", obs_type="ram")
    fast.reset(seed=3)
    slow.reset(seed=3)
    slow.unwrapped.ale.restoreState(fast.ale.cloneState())
    total = 0
    for action in np.random.default_rng(0).integers(fast.action_space.n, size=300):
        observation, reward, *_ = fast.step(action)
        frames = [(slow.step(action)[1], slow.unwrapped.ale.getScreen()) for _ in range(4)]
        hue, luminance = np.divmod([frames[2][1], frames[3][1]], 16)
        brighter = (16 * luminance + hue).max(0)[rows]
        expected = brighter.reshape(-1, 4, 40, 4).mean((1, 3))
        assert np.abs(observation[..., 0] - expected).max() <= 1  # it is rounded twice
        assert reward == sum(frame[0] for frame in frames)
        total += abs(reward)
    assert total


def test_a_seed_repeats_a_game_and_the_frame_cap_truncates():
    env = a3c.AtariEnv("ALE/Pong-v5", max_num_frames_per_episode=400)

    def game(seed):
        frames, ended = [env.reset(seed=seed)[0]], False
        while not ended:
            frame, _, terminated, ended, _ = env.step(2 + len(frames) % 2)
            frames.append(frame)
            assert not terminated
        return np.stack(frames).tobytes()

    assert game(1) == game(1) != game(2)


def starting_frames(seed, games):
    """Within a step, by the emulator's own count."""
    frames = []
    with a3c.AtariEnv("PongNoFrameskip-v4", seed) as env:
        for game in range(games):
            env.reset(seed=seed + game)
            frames.append(env.ale.getEpisodeFrameNumber() % 4)
    return sorted(frames)


@pytest.mark.slow
@settings(max_examples=5)
@given(st.integers(0, 2**31))
def test_four_games_from_a_covering_seed_start_on_each_frame_of_a_step(least):
    seed = covering_seed(least)
    assert seed >= least and starting_frames(seed, 4) == [0, 1, 2, 3]


@pytest.mark.slow
def test_an_evaluation_starts_a_game_on_each_frame_of_a_step():
    result = train_inline("PongNoFrameskip-v4", steps=16, workers=1, envs_per_worker=1, eval_every=10**9)
    score = checkpoint(result.run_dir, "best")["evaluation"]
    assert starting_frames(score["seed"], len(score["returns"])) == [0, 1, 2, 3]


def test_a_policy_that_never_fires_does_not_stall_an_evaluation():
    policy = train_inline("BreakoutNoFrameskip-v4", steps=1, envs_per_worker=1).policy
    policy._model.actor.heads["policy"].bias.data[0] = 1000  # NOOP
    report = a3c.evaluate(policy, episodes=1, max_steps=2000)
    assert not report.capped and 500 < report.lengths[0] < 1500
    with policy.make_env() as env:  # and `act` meets the same game
        (observation, _), state, over, length = env.reset(seed=0), None, False, 0
        while not over and length < 2000:
            action, state = policy.act(observation, state)
            (observation, _, over, *_), length = env.step(action), length + 1
    assert length == report.lengths[0]


def test_an_atari_object_stands_for_its_id_unless_it_has_a_frameskip_of_its_own_or_was_changed():
    assert EnvSource.of(gym.make("ALE/Pong-v5")).atari
    for env in (own := gym.make("ALE/Pong-v5", frameskip=2), own.spec):
        with pytest.raises(a3c.ConfigError, match=r"always 4 frames.*AtariPreprocessing"):
            EnvSource.of(env)
    (changed := gym.make("ALE/Pong-v5")).unwrapped._frameskip = 2
    assert EnvSource.of(changed).make().unwrapped._frameskip == 2


def test_a_rom_in_a_folder_whose_name_is_not_ascii_is_loaded_by_its_own_name(monkeypatch):
    class Narrow(ale_py.ALEInterface):
        def loadROM(self, path):
            super().loadROM(path.encode("ascii").decode())

    Path("Zoë").mkdir()
    rom, here = Path(shutil.copy(ale_py.roms.get_rom_path("pong"), "Zoë")).absolute(), Path.cwd()
    monkeypatch.setattr(ale_py, "ALEInterface", Narrow)
    monkeypatch.setattr(ale_py.roms, "get_rom_path", lambda game: rom)
    with a3c.AtariEnv("PongNoFrameskip-v4") as env:
        assert env.reset()[0].any() and Path.cwd() == here
