"""Each diagnosis, on a run that has its fault."""

import dataclasses
import json
import shutil
import statistics

import gymnasium as gym
import numpy as np
import pytest
from fakes import Clock, Dial
from games import Nim
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, bare_worker, checkpoint, column, light, read_json, train_inline

import a3c
from a3c.runtime.trend import Trend
from a3c.runtime.verdict import History, verdict

EVALUATED = {"eval_every": 10**9}


def pole():
    return gym.make("CartPole-v1")


class Scripted(gym.Env):
    """It ignores its actions. An episode is one step, which pays `pay(the steps so far, a generator)`."""

    observation_space, action_space = Box(-1, 1, (2,)), Discrete(2)

    def __init__(self, pay):
        self.pay, self.steps = pay, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 2), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(2), float(self.pay(self.steps, self.np_random)), True, False, {}


class Saboteur(a3c.A3CWorker):
    def prepare(self, rollout):
        return dataclasses.replace(rollout, rewards=-rollout.rewards)


def told(result):
    return " ".join(result.diagnosis)


@pytest.mark.parametrize("algorithm", ["a3c", "ppo", "sac", "td3"])
def test_a_run_ends_with_its_score_beside_its_start(algorithm, capsys):
    result = train_inline(Dial, light(algorithm), steps=1500, quiet=False, **EVALUATED)
    report, stored = result.evaluation, checkpoint(result.run_dir, "best")["evaluation"]
    again = a3c.evaluate(result.policy, seed=stored["seed"])
    assert report.returns[:10] == pytest.approx(again.returns)
    assert report.standard_error == pytest.approx(statistics.stdev(report.returns) / len(report.returns) ** 0.5)
    first = column(result.run_dir, "return")[: 16 if algorithm in ("a3c", "ppo") else 10]
    assert result.start_return == pytest.approx(statistics.fmean(first))
    summary, text = read_json(result.run_dir, "summary"), capsys.readouterr().out
    assert (summary["evaluation"]["mean"], summary["start_return"]) == (report.mean, result.start_return)
    assert f"Score: {report.mean:.4g} +/- {report.standard_error:.2g}" in text and f"{result.start_return:.4g}" in text
    assert min(column(result.run_dir, "gradient_norm", "metrics")) > 0
    assert all(-1 <= share <= 1 for share in column(result.run_dir, "explained_variance", "metrics"))


@pytest.mark.slow
def test_a_healthy_run_has_no_diagnosis_and_many_rows_of_metrics():
    result = train_inline(Clock, gamma=0.5, steps=20_000, **EVALUATED)
    assert result.diagnosis == () and result.evaluation.mean == 10 > result.start_return
    assert len(column(result.run_dir, "entropy", "metrics")) >= 30


def test_the_start_is_not_that_of_the_shortest_episodes():
    result = train_inline(lambda: gym.make_vec("CartPole-v1", 256), steps=30_000, learning_rate=0)
    assert result.evaluation is None and 19 < result.start_return < 26  # random play scores 22; the first to end, 10
    assert "no better" in told(result)


@pytest.mark.parametrize("evaluator", [EVALUATED, {}])
def test_an_env_that_ignores_its_actions_gets_no_better(evaluator, capsys):
    result = train_inline(lambda: Scripted(lambda _, random: random.normal()), steps=4000, quiet=False, **evaluator)
    assert "no better than at the start" in told(result) and "critic explains nothing" in told(result)
    assert read_json(result.run_dir, "summary")["diagnosis"] == list(result.diagnosis)
    assert f"Diagnosis: {result.diagnosis[0]}" in capsys.readouterr().out


def test_a_rate_of_a_half_makes_the_critic_diverge():
    assert "critic diverged" in told(train_inline(pole, learning_rate=0.5, steps=5000))


def test_a_policy_that_is_sure_of_a_bad_move_has_lost_its_entropy():
    result = train_inline(pole, plain=True, learning_rate=0.5, steps=5000, **EVALUATED)
    assert "done harm" in told(result) and "entropy is gone" in told(result)


@pytest.mark.slow
def test_a_collapse_is_told_across_a_resume():
    first = train_inline(Clock, gamma=0.5, learning_rate=1.5e-3, steps=6000, schedule_steps=10**6)
    assert "still rising" in told(first) and len(first.diagnosis) == 1
    result = a3c.resume(first.run_dir, env=Clock, worker=Saboteur, steps=20_000, learning_rate=0.005, quiet=True)
    assert "rose, then collapsed" in told(result) and result.start_return == first.start_return


def test_a_run_without_any_reward_says_only_that():
    (sentence,) = train_inline(lambda: Scripted(lambda *_: 0), steps=1000).diagnosis
    assert "No reward was ever seen" in sentence


def test_a_run_that_met_its_target_is_not_told_to_go_on():
    assert train_inline(pole, target_return=60).diagnosis == ()


def test_a_worker_that_joins_late_does_not_move_the_start():
    first = train_inline(Clock, steps=100)  # fewer episodes than the start would like
    assert a3c.resume(first.run_dir, env=Clock, steps=3000, workers=2, quiet=True).start_return == first.start_return


def test_a_resume_on_another_env_starts_its_history_anew():
    first = train_inline(lambda: Scripted(lambda *_: 7), steps=300)
    result = a3c.resume(first.run_dir, env=lambda: Scripted(lambda *_: 2), steps=900, quiet=True)
    assert (first.start_return, result.start_return) == (7, 2) and "collapsed" not in told(result)


def test_a_run_of_the_first_format_gets_its_start_from_its_log():
    shutil.copytree(ROOT / "tests/formats/1-defaults-a3c-cartpole", "run")
    start, steps = statistics.fmean(column("run", "return")[:20]), read_json("run", "summary")["steps"]
    result = a3c.resume("run", steps=steps + 500, backend="inline", eval_every=None, quiet=True)
    assert result.start_return == pytest.approx(start)


@given(st.lists(st.tuples(st.integers(0, 10**7), st.floats(-1e3, 1e3)), min_size=2, max_size=60))
def test_a_trend_keeps_the_mean_and_error_of_all_its_values(points):
    trend = Trend()
    for step, value in points:
        trend = Trend(**json.loads(json.dumps(vars(trend))))
        trend.add(step, 1e6 + value)
    values, (whole,) = [1e6 + value for _, value in points], trend.stretches(1)
    assert whole.score == pytest.approx((np.mean(values), np.std(values, ddof=1) / len(values) ** 0.5), 1e-6, 1e-6)
    assert sum(each.samples for each in trend.stretches(5)) == len(values) and len(trend.bins) <= 128


@pytest.mark.parametrize(("start", "end", "gained"), [(0.1, 0.2, True), (0.1, 0, False), (1, 1, False)])
def test_in_self_play_a_start_that_may_be_zero_is_taken_as_zero(start, end, gained):
    """Poker's gain against random moves is smaller than the error of its first games."""
    with bare_worker(Nim, "ppo") as worker:
        plan = worker.setup.plan
    history = History(plan, {"first_returns": [start - 1.5, start + 1.5] * 50})
    for step in range(10_000):
        history.trends["return"].add(step, end + (-1.5, 1.5)[step % 2])
    said = verdict(history, None, plan, plan.spec.preprocessor().normalizer, judge_returns=True)
    assert ("no better" in told(said)) != gained
