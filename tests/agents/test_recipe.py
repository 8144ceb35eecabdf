import gymnasium as gym
import numpy as np
import pytest
import torch
from fakes import Clock, Spaces
from gymnasium.spaces import Box, Discrete
from support import advantaged, bare_worker, checkpoint, collect, column, learn, read_json, train_inline
from torch import nn
from torch.distributions import Categorical, kl_divergence

import a3c


def test_kl_control_follows_the_kl_and_never_raises_the_rate():
    with bare_worker(Clock, learning_rate=1, target_kl=0.1) as worker:
        factors = []
        for kl in (0.0, 1e9, float("nan"), 0.1, 0.0):
            for _ in range(100):
                rates = worker.loop.recipe.learning_rates({"actor": 1, "critic": 1}, kl)
            factors.append(rates["actor"])
    assert factors == pytest.approx([1, 0.02, 0.02, 0.02, 1]) and rates["critic"] == 1


def test_with_one_worker_kl_is_how_far_an_update_moves_the_policy():
    with bare_worker(Clock, learning_rate=0.05) as worker:
        loop = worker.loop
        loop.store.pull(loop.model)
        rollout = collect(loop)
        learn(loop, rollout)
        kl = loop.measure_kl(rollout)
        moved = loop.model.unroll(rollout._features, rollout.state, rollout.first)[0]
    expected = kl_divergence(Categorical(logits=rollout.outputs[:4]), Categorical(logits=moved[:4])).mean().item()
    assert kl == pytest.approx(expected, rel=1e-3) and kl > 1e-3
    assert slowdown(train_inline(Clock, target_kl=1e-9, steps=2000)) > 0


def slowdown(result):
    return checkpoint(result.run_dir)["training"]["adaptive"]["kl_slowdown"]


@pytest.mark.parametrize("algorithm", ["a3c", "ppo"])
def test_dropout_is_not_taken_for_a_change_of_the_policy(algorithm):
    encoder = lambda: nn.Sequential(nn.Linear(2, 16), nn.Dropout(0.5))  # noqa: E731
    with bare_worker(Clock, algorithm, encoder=encoder, learning_rate=0) as worker:
        worker.loop.store._optimizers["actor"]._weights.normal_()
        worker.loop.monitor.updated = (seen := []).append
        for _ in range(2):
            worker.turn()
    assert seen[-1]["kl"] == pytest.approx(0, abs=1e-6) and seen[-1].get("clip_fraction", 0) == 0


class Patience(gym.Env):
    """Action 0 pays 1 at once; action 1 pays 3, five steps later."""

    observation_space, action_space = Box(0, 1, (5,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.owed, self.time = np.zeros(5, np.float32), 0
        return self.owed, {}

    def step(self, action):
        reward, self.time = 3 * self.owed[0] + (action == 0), self.time + 1
        self.owed = np.append(self.owed[1:], np.float32(action))
        return self.owed, float(reward), False, self.time == 100, {}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["a3c", "ppo"])
def test_a_reward_at_once_does_not_hide_a_larger_one_later(algorithm):
    assert a3c.evaluate(train_inline(Patience, algorithm, steps=20_000).policy, episodes=1).mean > 270


class Corridor(gym.Env):
    """Only its far end pays, and two of three actions lead back."""

    observation_space, action_space = Discrete(30), Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.place = self.time = 0
        return 0, {}

    def step(self, action):
        self.place, self.time = max(0, self.place + (1 if action == 0 else -1)), self.time + 1
        return self.place, float(self.place == 29), self.place == 29, self.time == 50, {}


@pytest.mark.slow
def test_novelty_finds_a_reward_that_chance_does_not_and_then_fades():
    found, blind = (train_inline(Corridor, a3c.A3C(novelty_coefficient=size), steps=20_000) for size in (None, 0))
    assert (a3c.evaluate(found.policy).mean, a3c.evaluate(blind.policy).mean) == (1, 0)
    assert checkpoint(found.run_dir)["training"]["adaptive"]["faded"] >= 1


@pytest.mark.parametrize(("pay", "weight"), [(0, 1), (1, 0)])
def test_novelty_lasts_while_nothing_pays_but_fades_with_the_budget(pay, weight):
    with bare_worker(lambda: Spaces(pay=lambda _: pay), steps=2560) as worker:
        weights = []
        for _ in range(9):
            worker.turn()
            weights.append(worker.loop.recipe.metrics()["novelty_weight"])
    assert (weights[3], weights[-1]) == (weight, 0)


def test_an_end_that_stops_a_cost_is_a_success_even_if_its_own_step_is_free():
    class Escape(Corridor):
        def step(self, action):
            self.time += 1
            return 0, -float(self.time < 50), self.time == 50, False, {}

    assert (
        checkpoint(train_inline(Escape, steps=6000, schedule_steps=10**6).run_dir)["training"]["adaptive"]["faded"] >= 1
    )


@pytest.mark.parametrize(
    ("limit", "config", "gamma"),
    [(20, a3c.A3C(), 0.95), (20, a3c.PPO(), 0.95), (250, a3c.A3C(), 0.995), (20, a3c.A3C(gamma=0.999), 0.999)],
)
def test_the_horizon_is_no_longer_than_the_time_limit(limit, config, gamma):
    with bare_worker(lambda: gym.make("Pendulum-v1", max_episode_steps=limit), config, envs_per_worker=1) as worker:
        for _ in range(10):
            rollout = worker.loop.recipe.rewards(collect(worker.loop))
        assert rollout.discounts.max() == pytest.approx(gamma)


def test_short_episodes_that_end_by_themselves_leave_the_horizon_alone():
    assert column(train_inline("CartPole-v1", steps=1500).run_dir, "gamma", "metrics")[-1] == pytest.approx(0.995)


def test_a_setting_changes_only_itself():
    def settings(**given):
        return read_json(train_inline(Clock, "ppo", steps=1, **given).run_dir, "config")["model"]["algorithm"]

    usual = settings()
    assert settings(learning_rate=usual["learning_rate"]) == usual
    assert settings(gae_lambda=0.5) == usual | {"gae_lambda": 0.5}


def test_adapted_values_survive_a_resume():
    first = train_inline(Clock, a3c.PPO(target_kl=1e-9, learning_rate_floor=1), steps=4000)
    assert slowdown(first) > 3
    a3c.resume(first.run_dir, env=Clock, steps=4000 + 520, quiet=True)
    last = {name: column(first.run_dir, name, "metrics")[-1] for name in ("learning_rate", "novelty_weight")}
    assert last["learning_rate"] < 3e-3 / 20 and last["novelty_weight"] == 0


def test_a_rate_given_to_a_resume_is_the_one_that_it_starts_from():
    first = train_inline(Clock, target_kl=1e-9, steps=4096)
    a3c.resume(first.run_dir, env=Clock, steps=4096 + 300, learning_rate=1e-4, target_kl=1, quiet=True)
    assert column(first.run_dir, "learning_rate", "metrics")[-1] == pytest.approx(1e-4, rel=0.01)


@pytest.mark.parametrize("limit", [{"episodes": 300}, {"seconds": 1}], ids=str)
def test_schedules_follow_the_limit_that_applies(limit):
    with bare_worker(Clock, **limit) as worker:
        run = worker.setup.plan.run
    assert run.schedule_steps is None
    assert run.progress(10**9, 150, 0.5) == 0.5


def test_a_metric_that_a_user_calls_kl_does_not_slow_the_rate():
    class Variational(a3c.A3CWorker):
        def loss(self, rollout):
            return super().loss(rollout)[0], {"kl": 100.0}

    assert slowdown(train_inline(Clock, worker=Variational, target_kl=1, steps=1000)) == 0


def test_a_mean_outside_its_box_is_led_back():
    config = a3c.A3C(novelty_coefficient=0, normalize_advantages=False)
    with bare_worker(lambda: Spaces(actions=Box(-1, 1, (2,))), config) as worker:
        worker.loop.store.pull(worker.loop.model)
        bias = worker.loop.model.actor.heads["policy"].bias
        bias.data[:] = torch.tensor([3.0, 0.5])
        rollout = advantaged(worker.loop, collect(worker.loop))
        rollout.advantages.zero_()
        worker.loop.worker.loss(rollout)[0].backward()
    assert bias.grad.tolist() == pytest.approx([2 * 0.1 * (3 - 1), 0], abs=0.01)
