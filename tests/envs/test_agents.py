"""PettingZoo's parallel envs."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from mpe2 import simple_adversary_v3, simple_spread_v4
from pettingzoo import ParallelEnv
from support import bare_worker, collect, column, light, train_inline, train_spawned, wait_until

import a3c
from a3c.cli import main

# When each agent plays, and whether it then leaves by truncation. "b" leaves and comes back.
SHIFTS = {"a": ({0, 1, 2}, False), "b": ({0, 3, 4, 5}, True), "c": ({2, 3}, False)}


class Relay(ParallelEnv):
    """An agent sees a cue in the first step of a shift, and is paid for repeating it. Action 2 is masked."""

    possible_agents = tuple(SHIFTS)
    level = 1

    def observation_space(self, agent):
        return Box(-1, 9, (3,))

    def action_space(self, agent):
        return Discrete(3)

    def set_level(self, level):
        self.level = level

    def reset(self, seed=None, options=None):
        self.random = np.random.default_rng(seed) if seed is not None else self.random
        self.time, self.agents, self.cues = 0, [], {}
        return self.look()

    def step(self, actions):
        assert sorted(actions) == self.agents and 2 not in actions.values()
        rewards = {agent: self.level * (action == self.cues[agent]) for agent, action in actions.items()}
        self.time += 1
        observations, infos = self.look()
        left = [agent for agent in actions if agent not in self.agents]
        ends = [{agent: agent in left and SHIFTS[agent][1] == cut for agent in observations} for cut in (False, True)]
        return observations, rewards, *ends, infos

    def look(self):
        before, self.agents = self.agents, [agent for agent, (times, _) in SHIFTS.items() if self.time in times]
        shown = {agent: self.random.integers(2) for agent in self.agents if agent not in before}
        self.cues |= shown
        observations = {
            agent: np.float32([2 * shown[agent] - 1 if agent in shown else 0, "abc".index(agent), self.time])
            for agent in sorted({*before, *self.agents})
        }
        return observations, {agent: {"action_mask": [1, 1, 0], "place": "abc".index(agent)} for agent in observations}


def test_each_row_holds_one_agents_own_steps():
    class Reading(a3c.A3CWorker):
        pass

    network = a3c.Network(normalize_observations=False)
    with bare_worker(Relay, a3c.A3C(rollout_length=6), network=network, worker=Reading, envs_per_worker=2) as worker:
        rollouts = [collect(worker.loop) for _ in range(4)]
    seen = set()
    for rollout in rollouts:
        for step, row in np.ndindex(6, 6):
            _, place, time = rollout.observations[step, row].int().tolist()
            times, cut = SHIFTS["abc"[place]]
            leaves = time + 1 not in times
            assert place == rollout.observations[0, row, 1] and rollout.next_observations[step, row, 2] == time + 1
            assert (
                rollout.first[step, row] == (time - 1 not in times) == (not rollout._features.traces[step, row].any())
            )
            assert (rollout.discounts[step, row] == 0, rollout.truncated[step, row]) == (leaves, leaves and cut)
            assert (rollout.bootstrap_values[step, row] != 0) == (cut if leaves else step == 5)
            seen.add((place, time))
    assert len(seen) == 9


@pytest.mark.slow
def test_one_policy_learns_with_a_memory_for_each_agent():
    result = train_spawned(Relay, "ppo", workers=2, steps=20_000, eval_every="auto", info_keys=["place"])
    assert set(column(result.run_dir, "length")) == {6} and set(column(result.run_dir, "place")) == {1}
    assert 0 <= result.steps - 9 * result.episodes < 9 * 6
    report = a3c.evaluate(result.policy, episodes=20, info_keys=["place"])
    assert report.mean == 3 == column(result.run_dir, "mean_return", "evaluations")[-1]
    assert report.info == {"place": [1] * 20} and 1 < a3c.evaluate(lambda observation: 0, Relay, 50).mean < 2


def test_the_replay_takes_agents_that_come_and_go():
    result = train_inline(Relay, light("sac"), steps=1200, max_restarts=0)
    assert result.updates and 0 <= result.steps - 9 * result.episodes < 9


def test_a_call_reaches_the_envs():
    with a3c.Trainer(Relay, backend="inline", workers=1, eval_every=None, quiet=True) as trainer:
        trainer.call_envs("set_level", 0)
        seen = trainer.progress().episodes
        wait_until(lambda: trainer.progress().episodes > seen + 200)
    assert set(column(trainer.run_dir, "return")[-20:]) == {0}


def test_simple_spread_is_checked_and_played(capsys, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    Path("spread.py").write_text("from mpe2.simple_spread_v4 import parallel_env")
    assert main(["check", "spread.py:parallel_env"]) == 0
    assert "Up to 3 agents" in capsys.readouterr().out
    policy = train_inline(simple_spread_v4.parallel_env, steps=300).policy
    assert a3c.play(policy, video="spread.mp4", max_steps=3).lengths == [3] and Path("spread.mp4").stat().st_size


def test_other_spaces_are_refused_with_what_to_do(tmp_path):
    with pytest.raises(a3c.ConfigError, match=r"'adversary_0' and agent 'agent_0' differ.*pad_observations"):
        train_inline(simple_adversary_v3.parallel_env)
    assert not list(tmp_path.iterdir())
