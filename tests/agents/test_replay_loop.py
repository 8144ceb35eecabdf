import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from fakes import Clock, Spaces
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from support import PLAIN, all_finite, bare_worker, checkpoint, collect, column, spy_on_gradients, train_inline

import a3c
from a3c.config import machine

LSTM = a3c.Network(core="lstm", separate_critic=False)


def test_a_replay_gives_the_gradient_of_vtrace_at_the_newest_weights():
    config = a3c.A3C(**PLAIN, replays=1, rollout_length=6, gae_lambda=0.9, entropy_coefficient=0, learning_rate=0)
    with bare_worker(lambda: Clock(4), config, network=LSTM, envs_per_worker=3) as worker:
        loop, seen = worker.loop, spy_on_gradients(worker)
        loop.store.pull(loop.model)
        collect(loop)  # so that the next one starts from a state that is not zero
        rollout, newest = collect(loop), copy.deepcopy(loop.model)
        loop.store._optimizers["actor"]._weights.add_(torch.randn(loop.store.arrays()["actor"].shape) / 9)
        loop.store.pull(newest)
        loop.learn(rollout)
    logits, values = newest.unroll(rollout._features, rollout.state, rollout.first)
    now, then = (each.softmax(-1).gather(-1, rollout.actions.long())[..., 0] for each in (logits, rollout.outputs))
    assert (now < 0.9 * then).any() and (now > 1.1 * then).any() and len(seen) == 2
    weights, known = (now / then).clamp(max=1).detach(), values.detach()
    for gradients, steps, last in ((seen[0], 6, rollout.bootstrap_values[-1]), (seen[1], 5, known[5])):
        targets, following, value = known.clone(), last, last
        for time in reversed(range(steps)):
            future = rollout.discounts[time] * (value + 0.9 * (following - value))
            targets[time] += weights[time] * (rollout.rewards[time] + future - known[time])
            following, value = targets[time], known[time]
        loss = -((targets - known) * now.log()).mean() + 2 * (values - targets).square().mean()
        expected = torch.autograd.grad(loss, list(newest.parameters()), retain_graph=True)
        torch.testing.assert_close(tuple(gradients.values()), expected, atol=1e-5, rtol=1e-3)


def test_replays_learn_a_choice_from_fewer_steps():
    def mean_return(replays):
        result = train_inline(Clock, a3c.A3C(replays=replays, learning_rate=1e-3), steps=5120)
        return np.mean(column(result.run_dir, "return")[-50:])

    assert mean_return(4) > mean_return(0) + 1


def test_a_users_worker_prepares_each_replay_from_what_was_collected():
    prepared, learned = [], []

    class Doubling(a3c.A3CWorker):
        def prepare(self, rollout):
            prepared.append(rollout)
            return replace(rollout, rewards=rollout.rewards.mul_(2))

        def loss(self, rollout):
            learned.append(rollout)
            return super().loss(rollout)

    config, network = a3c.A3C(replays=2, rewards="raw"), a3c.Network(normalize_observations=False)
    with bare_worker(Clock, config, worker=Doubling, network=network) as worker:
        learned.clear()
        for _ in range(3):
            worker.turn()
    assert len(prepared) == len(learned) == 9
    for rollout in learned:
        assert torch.equal(rollout.rewards, 2 * rollout.actions[..., 0])
        assert torch.equal(rollout.next_observations[..., 1], rollout.observations[..., 1] + 1)


@pytest.mark.parametrize("core", [None, "gru"])
@pytest.mark.parametrize("settings", [{}, {"env_threads": True}, {"workers": 2}], ids=str)
def test_any_spaces_can_be_replayed(core, settings):
    observations = Dict(picture=Box(0, 255, (36, 36, 3), np.uint8), place=Discrete(3))
    env = lambda: Spaces(observations, Tuple([Discrete(3), Box(-1, 1, (2,))]), lambda action: action[0])  # noqa: E731
    config = a3c.A3C(replays=1, replay_size=1, rollout_length=4)
    network = a3c.Network(core=core, previous_action=True, hidden_size=16)
    result = train_inline(env, config, network=network, envs_per_worker=2, steps=64, **settings)
    assert all_finite(checkpoint(result.run_dir)) and set(column(result.run_dir, "skipped", "metrics")) == {0}
    assert column(result.run_dir, "updates", "metrics")[-1] >= 12


def test_replays_do_not_feed_what_adapts_to_the_run():
    def adapted(replays):
        with bare_worker(Clock, a3c.A3C(replays=replays)) as worker:
            worker.turn()
            return worker.loop.store.adaptive_state()

    assert adapted(1)["faded"] > 0 and adapted(1) == adapted(3)


def test_a_replay_that_the_machine_cannot_hold_is_refused(monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 2**32)
    with pytest.raises(a3c.ConfigError, match="a smaller replay_size"):
        train_inline(Clock, a3c.A3C(replays=1, replay_size=10**9), steps=1)


def test_rollouts_of_one_step_are_refused():
    with pytest.raises(a3c.ConfigError, match="raise rollout_length"):
        train_inline(Clock, a3c.A3C(replays=1, rollout_length=1), steps=1)
