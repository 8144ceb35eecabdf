import itertools

import numpy as np
import pytest
import torch
from fakes import Clock, Glitching, offset_cartpole
from support import (
    checkpoint,
    column,
    read_json,
    rows,
    run_python,
    train_inline,
    train_spawned,
)

import a3c
from a3c.runtime import selection
from a3c.runtime.supervisor import Supervisor
from envs.known_optima import ShortCorridor


@pytest.mark.slow
def test_the_candidate_is_the_snapshot_that_was_evaluated():
    result = train_spawned(offset_cartpole, a3c.A3C(learning_rate=3e-3), steps=25_000, eval_every=4000, eval_episodes=3)
    score = checkpoint(result.run_dir, "candidate")["evaluation"]
    means = column(result.run_dir, "mean_return", "evaluations")
    assert score["mean_return"] == max(means) > 50
    code = (
        "import a3c, sys, fakes\n"
        f"print(a3c.evaluate(a3c.load(sys.argv[1]), fakes.offset_cartpole, episodes=3, seed={score['seed']}).returns)"
    )
    assert run_python("-c", code, result.run_dir / "checkpoints/candidate.pt").strip() == str(score["returns"])
    assert column(result.run_dir, "step", "evaluations")[-1] == result.steps


class SecondNeverEnds(Clock):
    episodes = 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        self.length = 5 if self.episodes == 1 else np.inf
        return super().reset(seed=seed)


@pytest.mark.slow
def test_an_endless_evaluation_is_capped_flagged_and_never_best():
    result = train_spawned(SecondNeverEnds, steps=1000, eval_every="auto")
    assert result.stop_reason == "steps" and any("cut short" in note for note in result.notes)
    assert [row["capped"] for row in rows(result.run_dir, "evaluations")] == ["1"]
    assert not (result.run_dir / "checkpoints/best.pt").exists()
    report = a3c.evaluate(result.policy, episodes=3, max_steps=50)
    assert (report.lengths, report.capped) == ([5, 50, 50], 2)


def test_last_weights_that_are_clearly_worse_give_way_to_an_earlier_snapshot(monkeypatch):
    wind_down = Supervisor._see_workers_off

    def spoil_then_wind_down(self):
        for optimizer in self._setup.shared.store._optimizers.values():
            optimizer._weights.zero_()  # greedy play then takes action 0, which pays nothing
        wind_down(self)

    monkeypatch.setattr(Supervisor, "_see_workers_off", spoil_then_wind_down)
    result = train_inline(Clock, steps=4000, eval_every=1500)
    assert column(result.run_dir, "mean_return", "evaluations")[-1] == 0
    assert a3c.evaluate(result.policy, episodes=2).mean == read_json(result.run_dir, "summary")["best_evaluation"] == 10
    assert f"step {checkpoint(result.run_dir, 'best')['steps']:,}: it scored 10" in result.notes[0]


def test_a_policy_that_needs_its_randomness_samples_and_remembers_that():
    result = train_inline(ShortCorridor, core=None, steps=4000, eval_every=10**9)
    result.policy.save("saved.pt")
    policy = a3c.load("saved.pt", env=ShortCorridor)
    assert not policy.greedy and "samples" in result.notes[0] and {policy.act(0)[0] for _ in range(200)} == {0, 1}
    assert a3c.evaluate(policy, episodes=30).mean > -30 and a3c.evaluate(policy, greedy=True).mean == -100


def winner(lead, seed):
    """Of the last weights and a challenger, whose returns have a spread of 1."""
    random = np.random.default_rng(seed)

    def play(contestant, seed):
        return a3c.Evaluation(random.normal(contestant["mean"], 1, 10).tolist(), [10] * 10, 0)

    contestants = [{"name": "last", "mean": 0}, {"name": "challenger", "mean": lead}]
    return selection.choose(contestants, itertools.count(), play)["name"]


@pytest.mark.parametrize(("lead", "least", "most"), [(-0.5, 0, 0), (0, 0, 6), (1, 95, 100)])
def test_a_challenger_wins_only_if_it_is_clearly_better(lead, least, most):
    assert least <= [winner(lead, seed) for seed in range(100)].count("challenger") <= most


def test_a_greedy_policy_that_is_as_good_as_training_has_no_challenger():
    last, earlier = (selection.scored({}, a3c.Evaluation(returns, [], 0), 0) for returns in ([9, 10, 11], [8, 10, 13]))
    assert selection.challengers(last, 10, earlier) == []


class Unpaid(Clock):
    def reward(self, action):
        return -1.0


def test_an_earlier_snapshot_that_only_ties_does_not_replace_the_final_weights():
    settings = {"target_return": 0, "eval_every": 10**9, "eval_episodes": 1, "envs_per_worker": 1}
    result = train_inline(lambda: Clock(200), eval_env=Unpaid, **settings)
    assert result.stop_reason == "target" and column(result.run_dir, "mean_return", "evaluations") == [-10]
    assert checkpoint(result.run_dir, "best")["steps"] == result.steps and not result.notes


class Paying(Clock):
    def __init__(self, pay=1.0):
        super().__init__()
        self.pay = pay

    def reward(self, action):
        return self.pay


def is_latest(result):
    latest = a3c.load(result.run_dir, "latest")
    return result.policy.value([0, 1]) == a3c.load(result.run_dir).value([0, 1]) == latest.value([0, 1])


@pytest.mark.parametrize(
    "change",
    [
        {"eval_every": None},
        {"env_kwargs": {"pay": 0.1}},
        {"eval_env": Unpaid},
        {"env": lambda: Paying(0.1)},
        {"eval_max_steps": 3},
    ],
    ids=["no evaluator", "other arguments", "other eval_env", "a lambda", "capped"],
)
def test_a_resume_hands_back_the_training_just_done_and_keeps_the_old_best_aside(change):
    first = train_inline(Paying, steps=256, eval_every=10**9, eval_episodes=1)
    more = a3c.resume(first.run_dir, **{"env": Paying, "steps": 512, "quiet": True, **change})
    (kept,) = more.run_dir.glob("checkpoints/best-until-*.pt")
    assert is_latest(more) and torch.load(kept)["steps"] == 256


def test_returns_from_another_env_do_not_meet_the_target_of_a_resume():
    first = train_inline(Paying, target_return=5)
    assert (
        a3c.resume(
            first.run_dir, env=Paying, env_kwargs={"pay": 0.1}, target_return=5, steps=first.steps + 80, quiet=True
        ).stop_reason
        == "steps"
    )


def test_an_early_best_gives_way_when_later_evaluations_are_cut_short():
    result = train_inline(
        Paying, eval_env=SecondNeverEnds, eval_every=256, eval_episodes=1, eval_max_steps=20, steps=1024
    )
    assert column(result.run_dir, "capped", "evaluations")[:2] == [0, 1] and is_latest(result)
    assert read_json(result.run_dir, "summary")["best_evaluation"] is None


def test_one_wild_reward_in_an_evaluation_crowns_nobody_for_good():
    env = lambda: Glitching(Paying(), 0, "reward", 1e6, at=5)  # noqa: E731
    result = train_inline(Paying, eval_env=env, eval_every=256, eval_episodes=3, steps=768)
    assert column(result.run_dir, "mean_return", "evaluations")[0] > 1e5 and is_latest(result)
