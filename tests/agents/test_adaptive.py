import gymnasium as gym
import numpy as np
import pytest
import torch
from fakes import Clock, Spaces
from gymnasium.spaces import Box, Discrete
from support import bare_worker, checkpoint, collect, column, read_json, train_inline

import a3c
from a3c.agents.adaptive import Horizon, RateBrake
from a3c.hogwild.store import ParameterStore


@pytest.fixture
def shared():
    return ParameterStore(torch.nn.Linear(1, 1), [""], (0.9, 0.9), 1e-8).adaptive


def test_the_brake_follows_the_kl_and_never_raises_the_rate(shared):
    brake, factors = RateBrake(shared), []
    for kl in (0.0, 1e9, float("nan"), 0.1, 0.0):
        for _ in range(100):
            brake.observe(kl, 0.1)
        factors.append(brake.factor)
    assert factors == pytest.approx([1, 0.02, 0.02, 0.02, 1])


@pytest.mark.parametrize(("now", "later", "short"), [(1, 0, True), (1, 1, False), (1, -1, False), (0, 0, False)])
def test_the_future_loses_weight_only_where_actions_tell_at_once_and_not_later(shared, now, later, short):
    horizon = Horizon(shared)
    for _ in range(40):
        greediness, noise, more_noise = torch.randn(3, 32, 8)
        rewards = now * greediness + noise
        advantages = rewards + later * greediness + 3 * more_noise
        weighted = horizon.weighted(advantages, rewards, greediness)
    assert horizon.weight == (0.05 if short else 1) and weighted.equal(advantages) != short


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
def test_novelty_lasts_while_nothing_pays(pay, weight):
    result = train_inline(lambda: Spaces(pay=lambda _: pay), steps=600)
    assert column(result.run_dir, "novelty_weight", "metrics")[-1] == weight


def test_an_end_that_stops_a_cost_is_a_success_even_if_its_own_step_is_free():
    class Escape(Corridor):
        def step(self, action):
            self.time += 1
            return 0, -float(self.time < 50), self.time == 50, False, {}

    assert checkpoint(train_inline(Escape, steps=6000).run_dir)["training"]["adaptive"]["faded"] >= 1


@pytest.mark.parametrize(
    ("limit", "config", "gamma"),
    [(20, a3c.A3C(), 0.95), (20, a3c.PPO(), 0.95), (250, a3c.A3C(), 0.995), (20, a3c.A3C(gamma=0.999), 0.999)],
)
def test_the_horizon_is_no_longer_than_the_time_limit(limit, config, gamma):
    with bare_worker(lambda: gym.make("Pendulum-v1", max_episode_steps=limit), config, envs_per_worker=1) as worker:
        for _ in range(9):
            worker.loop.turn()
        assert collect(worker.loop).discounts.max() == pytest.approx(gamma)


def test_short_episodes_that_end_by_themselves_leave_the_horizon_alone():
    assert column(train_inline("CartPole-v1", steps=1500).run_dir, "gamma", "metrics")[-1] == pytest.approx(0.995)


def test_what_the_user_gives_is_not_adapted():
    def adapted(config):
        folder = train_inline(Clock, config, steps=3000).run_dir
        found = checkpoint(folder)["training"]["adaptive"]
        return any(found["gains"]), read_json(folder, "config")["model"]["algorithm"]["target_kl"]

    assert adapted(a3c.PPO()) == (True, 0.08)
    assert adapted(a3c.PPO(gamma=0.9, learning_rate=0.1)) == (False, 0)
    assert adapted(a3c.PPO(gamma=0.9, learning_rate=0.1, adapt_horizon=True, target_kl=0.5)) == (True, 0.5)


def test_adapted_values_survive_a_resume():
    folder = train_inline(Clock, a3c.PPO(target_kl=1e-9, learning_rate_floor=1), steps=4000).run_dir
    before = checkpoint(folder)["training"]["adaptive"]
    a3c.resume(folder, env=Clock, steps=4000 + 520, quiet=True)
    last = {name: column(folder, name, "metrics")[-1] for name in ("learning_rate", "novelty_weight", "future_weight")}
    assert before["braking"] > 3 and last["learning_rate"] < 3e-3 / 20
    assert last["novelty_weight"] == 0 and last["future_weight"] < 0.5


def test_a_metric_that_a_user_calls_kl_does_not_brake():
    class Variational(a3c.A3CWorker):
        def loss(self, rollout):
            return super().loss(rollout)[0], {"kl": 100.0}

    assert (
        checkpoint(train_inline(Clock, worker=Variational, steps=1000).run_dir)["training"]["adaptive"]["braking"] == 0
    )


def test_a_mean_outside_its_box_is_led_back():
    config = a3c.A3C(novelty_coefficient=0, normalize_advantages=False)
    with bare_worker(lambda: Spaces(actions=Box(-1, 1, (2,))), config) as worker:
        worker.loop.store.pull(worker.loop.model)
        bias = worker.loop.model.actor.heads["policy"].bias
        bias.data[:] = torch.tensor([3.0, 0.5])
        rollout = worker.loop.with_advantages(worker.loop._scored(collect(worker.loop)))
        rollout.advantages.zero_()
        worker.loop.worker.loss(rollout)[0].backward()
    assert bias.grad.tolist() == pytest.approx([2 * 0.1 * (3 - 1), 0], abs=0.01)
