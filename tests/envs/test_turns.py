"""Turn-based games: each seat's steps, opponents, and a person in the terminal."""

import functools
import io
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from fakes import Dial
from games import Free, Nim, best_at_nim
from gymnasium.spaces import Box, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st
from mpe2 import simple_spread_v4
from own_code import Net
from pettingzoo.classic.connect_four.connect_four import env as connect_four
from pettingzoo.classic.tictactoe.tictactoe import env as tic_tac_toe
from support import bare_worker, collect, column, follow, light, read_json, train_inline, train_spawned

import a3c
from a3c.cli import main
from envs.kuhn_poker import BET, PASS, KuhnPoker, exploitability, exploitability_of
from envs.rivals import Rivals


def step_by_the_book(log, move):
    """The reward and the end of the step that began with this move, and the number of the move after it."""
    seat, reward = log[move][0], 0
    for number in range(move, len(log)):
        _, rewards, terminations, truncations = log[number]
        reward += rewards[seat]
        if terminations[seat] or truncations[seat]:
            return reward, True, not terminations[seat], number + 1
        if number + 1 < len(log) and log[number + 1][0] == seat:
            return reward, False, False, number + 1
    return reward, False, False, len(log)  # it has the next move, which is still to be made


@settings(max_examples=12)
@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 3), st.sampled_from([None, "random"]))
def test_each_seats_steps_are_those_of_the_slow_reference(seed, seats, envs, opponent):
    class Reading(a3c.A3CWorker):
        pass

    Free.games.clear()
    raw = {"normalize_observations": False, "rewards": "raw", "rollout_length": 8, "worker": Reading}
    chosen = {"seed": seed, "envs_per_worker": envs, "opponent": opponent if seats > 1 else None}
    with bare_worker(functools.partial(Free, seats), **raw, **chosen) as worker:
        rollouts = [collect(worker.loop) for _ in range(5)]
    seen = []
    for rollout in rollouts:
        for place in np.ndindex(rollout.first.shape):
            seat, move, game = rollout.observations[place].int().tolist()
            log = Free.games[game]
            reward, ended, truncated, following = step_by_the_book(log, move)
            assert log[move][0] == seat and rollout.rewards[place] == reward
            assert (rollout.discounts[place] == 0, rollout.truncated[place]) == (ended, truncated)
            assert rollout.next_observations[place].tolist() == [seat, following, game]
            first = all(earlier[0] != seat for earlier in log[:move])
            assert rollout.first[place] == first == (not rollout._features.traces[place].any())  # its own memory
            seen.append((game, move, seat))
    assert len(set(seen)) == len(seen) == 5 * 8 * seats * envs
    if chosen["opponent"]:
        assert len({(game, seat) for game, _, seat in seen}) == len({game for game, _, _ in seen})


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(2, 4))
def test_a_report_has_the_return_and_the_outcome_of_each_seat_in_turn(seed, seats):
    Free.games.clear()
    report = a3c.evaluate(lambda observation: 0, functools.partial(Free, seats), 8, seed)
    for number, log in enumerate(Free.games):
        totals = [sum(rewards.get(seat, 0) for _, rewards, _, _ in log) for seat in range(seats)]
        own = totals.pop((seed + number) % seats)
        assert (report.returns[number], report.lengths[number]) == (own, len(log))
        assert report.outcomes[number] == np.sign(own - max(totals))
    assert len(Free.games) == 8 and report.wins + report.draws + report.losses == 1


def test_seats_alternate_and_an_opponent_gets_its_mask():
    def careless(stones, mask):
        assert mask.tolist() == [stones > each for each in range(3)]
        return 0

    assert a3c.evaluate(best_at_nim, Nim, 6, opponent=best_at_nim).outcomes == [1, -1] * 3
    assert a3c.evaluate(best_at_nim, Nim, 20, opponent=careless).wins == 1
    assert a3c.evaluate(lambda observation: [0.0], Dial).wins is None


def test_a_policy_as_opponent_has_its_own_inputs_and_memory():
    extras = {"previous_action": True, "previous_observation": True, "previous_reward": True}
    policy = train_inline(Free, "ppo", steps=600, core="gru", learning_rate=0.05, **extras).policy
    states, moves = {}, []

    class Watched(Free):
        def move(self, action):
            observation = self.last()[0]
            if (seat := self.agent_selection) != self.number % 3:
                expected, states[self.number, seat] = policy.act(
                    observation, states.get((self.number, seat)), reward=self.owed
                )
                moves.append((action, expected))
            super().move(action)

        def step(self, action):
            self.owed = self.last()[1]
            super().step(action)

    Free.games.clear()
    a3c.evaluate(lambda observation: 0, Watched, 30, opponent=policy)
    taken, expected = zip(*moves, strict=True)
    assert taken == expected and len(set(taken)) > 1


@pytest.mark.parametrize(("algorithm", "steps"), [("a3c", 30_000), ("ppo", 15_000)])
def test_self_play_solves_nim(algorithm, steps):
    result = train_inline(Nim, algorithm, steps=steps, eval_every=10**9)
    assert a3c.evaluate(result.policy, episodes=40, opponent=best_at_nim).outcomes == [1, -1] * 20
    won = column(result.run_dir, "won")
    assert np.mean(won[-100:]) > 0.8 > np.mean(won[:20]) and len(won) < result.steps / 20
    assert result.evaluation.wins == read_json(result.run_dir, "summary")["evaluation"]["wins"] > 0.8


def test_a_target_is_met_against_random_moves():
    assert train_inline(Nim, "ppo", steps=10**5, target_return=0.8).stop_reason == "target"


def test_training_against_a_function_learns_to_exploit_it():
    def always_bets(observation):
        return BET

    result = train_inline(KuhnPoker, "ppo", steps=6000, opponent=always_bets)
    assert result.steps / 2 < result.episodes <= result.steps  # every game counts
    assert [result.policy.act({"card": card, "situation": 2})[0] for card in range(3)] == [PASS, BET, BET]
    more = functools.partial(a3c.resume, result.run_dir, env=KuhnPoker, steps=6100, quiet=True)
    follow("always_bets.*Pass that again, as opponent", lambda again: more(opponent=again), None, always_bets)


def test_exploitability_is_right_for_known_policies():
    def equilibrium(card, moves):
        return {(): (0, 0, 0), (PASS,): (1 / 3, 0, 1), (BET,): (0, 1 / 3, 1), (PASS, BET): (0, 1 / 3, 1)}[moves][card]

    assert exploitability(equilibrium) == pytest.approx(0, abs=1e-12)
    assert exploitability(lambda card, moves: 0.5) == pytest.approx(11 / 24)
    assert exploitability(lambda card, moves: 0) == pytest.approx(1)
    assert exploitability_of(train_inline(KuhnPoker, steps=1).policy) == pytest.approx(11 / 24, abs=0.02)


def test_rivals_who_act_at_once_get_an_opponent_and_a_win_rate():
    result = train_inline(Rivals, "ppo", steps=4000, opponent="random")
    assert sum(column(result.run_dir, "won")[-20:]) > 15 and 0 <= result.steps - 10 * result.episodes < 40
    assert a3c.evaluate(result.policy, opponent="random").wins == 1
    assert a3c.evaluate(result.policy, opponent=result.policy).draws == 1
    assert a3c.evaluate(result.policy).wins is None
    assert sum(column(a3c.resume(result.run_dir, env=Rivals, steps=4400, quiet=True).run_dir, "won")[-20:]) > 14


def test_own_networks_workers_and_other_algorithms_play():
    class Own(a3c.PPOWorker):
        def choose(self, outputs):
            return outputs.argmax(-1)

    assert train_inline(Nim, "ppo", steps=3000, module=Net, worker=Own, max_restarts=0).updates
    assert train_inline(Nim, light("sac"), steps=2500, max_restarts=0).updates
    assert train_inline(simple_spread_v4.env, steps=100, envs_per_worker=1, max_restarts=0).episodes
    assert train_inline(connect_four(), steps=100, envs_per_worker=2, max_restarts=0).steps >= 100


def test_bad_games_and_opponents_are_refused_before_training(tmp_path):
    class Unequal(Nim):
        def action_space(self, agent):
            return Discrete(3 + agent)

    class Stuck(Nim):
        def _was_dead_step(self, action):
            pass

    def attempt(changes):
        before = list(tmp_path.rglob("*"))
        try:
            train_inline(**{"env": Nim, "steps": 20, "envs_per_worker": 1, "max_restarts": 0} | changes)
        except a3c.ConfigError:
            assert list(tmp_path.rglob("*")) == before
            raise

    nim, poker = (train_inline(game, steps=1) for game in (Nim, KuhnPoker))
    for remedy, wrong, *mended in (
        ("agent 0 and agent 1 differ.*Make them equal", {"env": Unequal}, {}),
        ("the opponent chose 2.*take an argument `mask`", {"opponent": lambda _: 2}, {"opponent": lambda _, mask: 0}),
        ("Give an opponent that was trained on its spaces", {"opponent": poker.policy}, {"opponent": nim.policy}),
        ("a function, a policy, a run folder or 'random'", {"opponent": 3}, {"opponent": nim.run_dir}),
        ("no seat for an opponent", {"env": Dial, "opponent": "random"}, {"env": Dial}, {"opponent": "random"}),
        ("Report that value under another key", {"info_keys": ["won"]}, {"info_keys": ["victory"]}),
    ):
        follow(remedy, attempt, wrong, *mended)
    follow("Call _was_dead_step", lambda game: a3c.evaluate(best_at_nim, game), Stuck, Nim)
    more = functools.partial(a3c.resume, nim.run_dir, env=Nim, steps=50, quiet=True)
    follow("Leave out opponent", lambda opponent: more(opponent=opponent), "random", None)


@pytest.mark.slow
def test_an_opponent_in_a_file_reaches_real_processes(capsys):
    Path("nim.py").write_text("from games import Nim\ndef timid(stones): return 0\ndef greedy(stones): return 2")
    with pytest.raises(a3c.ConfigError, match="the opponent chose 2"):
        train_spawned(Nim, opponent="nim.py:greedy")
    flags = ["--steps", "6000", "--workers", "1", "--seed", "1", "--run-dir", "run"]
    assert main(["train", "nim.py:Nim", "--opponent", "nim.py:timid", *flags]) == 0
    assert "Won 100% of the games, drew 0% and lost 0%." in capsys.readouterr().out
    again = ["train", "nim.py:Nim", "--config", "run", "--steps", "10", "--backend", "inline", "--eval-every", "None"]
    assert main(again) == 2 and "Give it as --opponent" in capsys.readouterr().err
    assert main([*again, "--opponent", "run"]) == 0


@pytest.mark.slow
def test_one_of_pettingzoos_games_is_checked_scored_filmed_and_exported(capsys):
    assert main(["check", "pettingzoo.classic.connect_four.connect_four:env"]) == 0
    assert "A turn-based game of 2 seats" in capsys.readouterr().out
    policy = train_inline(connect_four, "ppo", steps=600, run_dir="run").policy
    assert main(["eval", "run", "--json", "--opponent", "run"]) == 0  # it needs no --env
    assert json.loads(capsys.readouterr().out)["wins"] == a3c.evaluate(policy, opponent=policy).wins
    assert a3c.play(policy, video="game.gif", env_kwargs={"screen_scaling": 1}).lengths[0] >= 7
    a3c.export(policy, "policy.onnx")
    session, env = onnxruntime.InferenceSession("policy.onnx"), connect_four()
    env.reset()
    for _ in range(6):
        seen = env.observe(env.agent_selection)
        inputs = {f"observation.{key}": value for key, value in seen.items()} | {"state": np.zeros(1, np.float32)}
        action = policy.act(seen)[0]
        assert session.run(["action"], inputs)[0].item() == action
        env.step(action)


def test_a_person_plays_in_the_terminal(monkeypatch, capsys):
    train_inline(tic_tac_toe, steps=1, run_dir="run")
    monkeypatch.setattr("sys.stdin", io.StringIO("nine\n 4 \n" + "".join(f"{move}\n" for move in range(9))))
    assert main(["play", "run", "--human", "--seed", "1"]) == 0
    shown = capsys.readouterr().out
    assert shown.startswith("\n0 1 2\n3 4 5\n6 7 8\nYour move (0 1 2 3 4 5 6 7 8): Type one of those numbers")
    assert shown.splitlines()[-3].split()[1] == "X" and shown.splitlines()[-1] in ("You won.", "You lost.", "A draw.")
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert main(["play", "run", "--human"]) == 1 and "the input ended" in capsys.readouterr().err


def test_a_person_sees_the_envs_own_text_and_is_told_who_won(monkeypatch, capsys):
    class Drawn(Nim):
        metadata = {"render_modes": ["ansi"]}  # noqa: RUF012

        def render(self):
            return {"ansi": "\x1b" + "|" * self.stones}[self.render_mode]

    class Continuous(Free):
        def action_space(self, agent):
            return Box(0, 1)

    def typed(prompt):
        return str(best_at_nim(capsys.readouterr().out.split("\\x1b")[-1].count("|")))

    monkeypatch.setattr("builtins.input", typed)
    policy = train_inline(Drawn, steps=1).policy
    assert a3c.play(policy, seed=1, opponent="human").losses == 1 and "You won." in capsys.readouterr().out
    follow("Drop one of the two", lambda video: a3c.play(policy, opponent="human", video=video), "game.gif", None)
    with pytest.raises(a3c.ConfigError, match="the action must be Discrete"):
        a3c.play(train_inline(Continuous, steps=1).policy, opponent="human")
