"""Recorded episodes: their forms, their faults, and what the algorithms get of them."""

import copy
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from fakes import Clock, Dial, Spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st
from support import bare_worker, follow, read_json, train_inline

import a3c
from a3c.cli import main
from a3c.data.demonstrations import Demonstrations
from a3c.data.replay import StepJoiner, Transitions
from a3c.envs.actions import ActionCodec, row_of
from a3c.envs.observations import observation_parts
from a3c.envs.recorded import records_of
from a3c.envs.spaces import describe
from a3c.networks.preprocessor import Preprocessor
from envs.masked_choice import MaskedChoice

OBSERVATIONS = Dict(eye=Box(0, 255, (3, 16, 16), np.uint8), body=Tuple([Discrete(3, start=2), Box(-1, 1, (2,))]))
ACTIONS = Tuple([Dict(push=Box(0, 5, (2,)), gear=Discrete(3, start=1)), MultiDiscrete([2, 3]), MultiBinary(2)])
BRIEF = {"steps": 1, "pretraining_updates": 1, "batch_size": 8, "replay_size": 100}


def nested():
    return Spaces(copy.deepcopy(OBSERVATIONS), ACTIONS)


def nested_episodes(count=2, **settings):
    ACTIONS.seed(0)
    return a3c.record(lambda _: ACTIONS.sample(), nested, count, **settings)


def digest(env, episodes):
    return read_json(train_inline(env, "sac", demonstrations=episodes, **BRIEF).run_dir, "config")["demonstrations"][
        "digest"
    ]


def preprocessor_of(env):
    parts = observation_parts(describe(env.observation_space, "observation"), "auto")
    network = a3c.Network(previous_observation=True, normalize_observations=False)
    return Preprocessor(parts, ActionCodec(describe(env.action_space, "action")), network)


def test_a_recording_is_what_the_env_gave_even_if_it_reuses_its_array():
    class Reusing(Clock):
        seen = np.zeros(2, np.float32)

        def observe(self):
            self.seen[:] = super().observe()
            return self.seen

    first, second = a3c.record(lambda seen: int(seen[1] % 2), Reusing, 2, env_kwargs={"length": 3})
    assert (
        first["observations"][:, 1].tolist() == [0, 1, 2, 3]
        and first["observations"][0, 0] != second["observations"][0, 0]
    )
    assert first["actions"].tolist() == first["rewards"].tolist() == [0, 1, 0]
    assert first["terminations"].tolist() == [False, False, True] and not first["truncations"].any()
    (cut,) = a3c.record(lambda _: 1, Clock, 1, max_steps=2)
    assert cut["truncations"].tolist() == [False, True] and not cut["terminations"].any()


def test_a_policy_is_recorded_as_it_is_evaluated():
    policy = train_inline(Dial, steps=1).policy
    returns = [episode["rewards"].sum() for episode in a3c.record(policy, episodes=3, seed=5, greedy=False)]
    assert returns == pytest.approx(a3c.evaluate(policy, episodes=3, seed=5, greedy=False).returns)


def test_every_form_of_the_same_episodes_gives_the_same_records():
    episodes = nested_episodes(output="episodes.npz")
    by_steps = [
        {name: [row_of(value, step) for step in range(5 + (name == "observations"))] for name, value in each.items()}
        for each in episodes
    ]
    forms = (episodes, iter(episodes), by_steps, np.array(episodes), "episodes.npz", Path("episodes.npz"))
    assert (
        len({digest(nested, form) for form in forms}) == 1 != len({digest(nested, episodes[:size]) for size in (1, 2)})
    )
    with np.load("episodes.npz", allow_pickle=False) as file:
        assert file["observations['body'][1]"].shape == (12, 2) and all(each.size for each in file.values())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_dataset_trains_as_it_is(monkeypatch, tmp_path):
    minari = pytest.importorskip("minari", reason="it needs NumPy 2")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    space = Dict(a=Box(-1, 1, (2,)), b=Tuple([Discrete(2), Discrete(3)]))
    env = lambda: Spaces(space, Discrete(2), float)  # noqa: E731
    buffers = [minari.data_collector.EpisodeBuffer(**episode) for episode in a3c.record(lambda _: 1, env, 8)]
    minari.create_dataset_from_buffers("ones-v0", buffers, observation_space=space, action_space=Discrete(2))
    result = train_inline(env, "ppo", demonstrations=minari.load_dataset("ones-v0"), steps=1)
    assert read_json(result.run_dir, "config")["demonstrations"]["steps"] == 40
    assert result.policy.probabilities(space.sample())[1] > 0.9


def changed(path, step, value):
    def change(episode):
        for key in path[:-1]:
            episode = episode[key]
        if step is None:
            episode[path[-1]] = value(episode[path[-1]])
        else:
            column = episode[path[-1]] = list(episode[path[-1]])
            column[step] = value

    return change


FAULTS = {
    r": observations\['eye'\] has 5 entries.*one more": changed(("observations", "eye"), None, lambda old: old[:-1]),
    r", step 0: observations\['eye'\] has shape \(3, 16, 8\)": changed(
        ("observations", "eye"), None, lambda old: old[..., :8]
    ),
    r", step 2: observations\['eye'\] holds .*one shape": changed(("observations", "eye"), 2, np.zeros(3)),
    r", step 1: observations\['eye'\] holds 0.5.*uint8": changed(("observations", "eye"), 1, np.full((3, 16, 16), 0.5)),
    r": observations\['body'\]\[1\] is missing": changed(("observations", "body"), None, lambda old: old[:1]),
    r", step 3: actions\[0\]\['push'\] holds nan": changed(("actions", 0, "push"), 3, [1, np.nan]),
    r", step 4: actions\[0\]\['push'\] holds 5.5.*from 0 to 5": changed(("actions", 0, "push"), 4, [1, 5.5]),
    r", step 0: actions\[0\]\['gear'\] holds 0.*from 1 to 3": changed(("actions", 0, "gear"), 0, 0),
    r", step 1: actions\[0\]\['gear'\] holds 1.5": changed(("actions", 0, "gear"), 1, 1.5),
    r", step 2: rewards holds inf": changed(("rewards",), 2, np.inf),
    r", step 3: rewards holds None": changed(("rewards",), 3, None),
    r", step 1: terminations holds True. Split": changed(("terminations",), 1, True),
    r": truncations has 4 entries": changed(("truncations",), None, lambda old: old[1:]),
    r": it has no truncations": lambda episode: episode.pop("truncations"),
    r": it has no rewards, and so no step": changed(("rewards",), None, lambda old: []),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_refused_before_training_with_its_episode_step_and_field(message):
    episodes = nested_episodes()
    FAULTS[message](episodes[1])
    with pytest.raises(a3c.ConfigError, match=f"episode 1{message}"):
        train_inline(nested, "ppo", demonstrations=episodes)
    assert not Path("runs").exists()


def test_what_is_no_list_of_episodes_is_refused():
    episodes = a3c.record(lambda _: 1, Clock, 1, output="good.npz")
    Path("cut.npz").write_bytes(Path("good.npz").read_bytes()[:-30])
    np.savez("pickled.npz", lengths=np.array(episodes))
    np.savez("short.npz", **{**np.load("good.npz"), "lengths": [9]})
    np.savez("newer.npz", **{**np.load("good.npz"), "format": 2})
    nested_episodes(output="other.npz")
    wrong = {"Give a list": episodes[0], "no episode": [], "cannot be read": "none.npz", "cut off": "cut.npz"}
    wrong |= {"a pickle": "pickled.npz", "call for 9": "short.npz", "Upgrade": "newer.npz", "this env": "other.npz"}
    for remedy, each in wrong.items():
        follow(remedy, lambda given: digest(Clock, given), each)
    follow("single Gymnasium env", lambda env: a3c.record(lambda _: 0, env), lambda: gym.make_vec("CartPole-v1", 2))


def test_masks_are_recorded_checked_and_needed_by_a_replay():
    episodes = a3c.record(lambda _, mask: int(mask.argmax()), MaskedChoice, 2, output="masked.npz")
    assert digest(MaskedChoice, episodes) == digest(MaskedChoice, "masked.npz")
    bare = [{name: value for name, value in each.items() if name != "infos"} for each in episodes]
    follow(
        "Add a mask.*or use ppo",
        lambda name: train_inline(MaskedChoice, name, demonstrations=bare, steps=1),
        "dqn",
        "ppo",
    )
    episodes[1]["actions"][4] = episodes[1]["infos"]["action_mask"][4].argmin()
    follow("episode 1, step 4: actions .* mask forbids", lambda given: digest(MaskedChoice, given), episodes)
    episodes[0]["infos"]["action_mask"][7] = False
    follow("episode 0, step 7: .* mask is empty", lambda given: digest(MaskedChoice, given), episodes)


def test_actions_come_back_as_they_were_recorded():
    (episode,), template = nested_episodes(1), preprocessor_of(nested()).timestep(1)
    decoded = template.codec.decode_batch(records_of([episode], template, False, False, np.zeros)["action"][1:])
    assert gym.utils.env_checker.data_equivalence(decoded, episode["actions"])


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=4), st.integers(1, 4))
def test_n_step_transitions_are_the_obvious_ones_from_demonstrations_and_from_a_sampler(shapes, n_step):
    episodes, expected, random = [], [], np.random.default_rng(0)
    for length, terminated in shapes:
        seen, actions, rewards = (random.uniform(-1, 1, shape) for shape in ((length + 1, 2), (length, 1), length))
        last = np.arange(length) == length - 1
        ends = {"terminations": last & terminated, "truncations": last & (not terminated)}
        episodes.append({"observations": seen, "actions": actions, "rewards": rewards, **ends})
        for start in range(length):
            end = min(start + n_step, length)
            total = sum(0.5**later * reward for later, reward in enumerate(rewards[start:end]))
            discount = 0 if end == length and terminated else 0.5 ** (end - start)
            before = seen[start - 1] if start else (0, 0)
            expected.append([*seen[start], *before, *actions[start], total, discount, *seen[end], *seen[end - 1]])
    preprocessor = preprocessor_of(Dial())
    records = records_of(episodes, preprocessor.timestep(1), False, False, np.zeros)
    demonstrations, layout = Demonstrations(records, preprocessor), Transitions(preprocessor, n_step)
    starts = np.flatnonzero(~records["last"])
    assert set(demonstrations.draw_steps(1000, random)) == set(starts)

    joiner, single, sampled = StepJoiner(layout), Transitions(preprocessor, 1), []
    for start in starts:
        step, one = np.zeros(1, layout.row), demonstrations.transitions(np.array([start]), single)
        for name in set(layout.row.names) - {"rewards"}:
            step[name] = one[name]
        step["rewards"][:, :1] = one["rewards"]
        sampled.extend(joiner.add(step, [0], [records["last"][start + 1]]))
    for rows in (demonstrations.transitions(starts, layout), np.array(sampled, layout.row)):
        (batch,) = layout.minibatches(rows, len(rows), 0.5, "raw", torch.device("cpu"))
        found = [batch.inputs.vector, batch.actions, batch.rewards, batch.discounts, batch.next_inputs.vector]
        np.testing.assert_allclose(np.column_stack(found), expected, atol=1e-6)


def test_a_samplers_transitions_never_join_two_envs_or_two_episodes():
    env = lambda index: gym.wrappers.TimeLimit(Clock(length=4 + index), 5)  # noqa: E731
    with bare_worker(env, a3c.DQN(n_step=3), envs_per_worker=3) as worker:
        for _ in range(20):
            worker.turn()
    rows, layout = np.concatenate(list(worker.setup.shared.replay.chunks(99))), worker.loop._transitions
    before, after = (layout.read(rows, side).observation[0][:, 1] for side in ("before", "after"))
    assert len(rows) == 60 and np.array_equal(after - before, rows["steps"]) and set(rows["steps"]) == {1, 2, 3}
    assert np.array_equal(rows["rewards"][:, 0], rows["action"][:, 0]) and set(after[rows["steps"] < 3]) == {4, 5}


def test_a_million_steps_are_held_once():
    steps, template = 10_000, preprocessor_of(Clock()).timestep(1)
    fields = {"observations": np.zeros((steps + 1, 2), np.float32), "actions": np.zeros(steps, int)}
    fields |= {"rewards": np.zeros(steps), "terminations": np.zeros(steps, bool), "truncations": np.zeros(steps, bool)}
    tracemalloc.start()
    records = records_of([fields] * 100, template, False, False, np.zeros)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(records) > 10**6 and peak < 100 * sum(array.nbytes for array in fields.values())


def test_the_command_records_a_function_or_a_run_and_trains_on_the_file(capsys):
    Path("rule.py").write_text("def push(seen): return int(seen[2] + seen[3] > 0)")
    assert main(["record", "rule.py:push"]) == 2 and "--env" in capsys.readouterr().err
    assert main(["record", "rule.py:push", "--env", "CartPole-v1", "--episodes", "2", "--max-steps", "30"]) == 0
    assert "Wrote demonstrations.npz: 2 episodes, with a mean return of 30." in capsys.readouterr().out
    flags = ["--steps", "10", "--backend", "inline", "--eval-every", "None"]
    assert main(["train", "CartPole-v1", "--demonstrations", "demonstrations.npz", "--run-dir", "run", *flags]) == 0
    assert "Learning from 2 demonstrations (60 steps" in capsys.readouterr().out
    assert main(["train", "--config", "run"]) == 2 and "as --demonstrations" in capsys.readouterr().err
    assert main(["record", "run", "-o", "clone.npz", "--episodes", "1"]) == 0 and np.load("clone.npz")["lengths"] > 20
