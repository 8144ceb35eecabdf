from dataclasses import replace

import pytest
import torch
from fakes import Dial
from support import bare_worker, checkpoint, collect, column, train_inline, train_spawned

import a3c
from envs.masked_choice import MaskedChoice
from envs.memory import Memory


def reported(worker):
    seen = []
    worker.loop.monitor.updated = seen.append
    worker.turn()
    return seen


@pytest.mark.parametrize("core", [None, "lstm"])
@pytest.mark.parametrize("env", ["MountainCarContinuous-v0", MaskedChoice])
def test_the_ratio_is_one_until_the_weights_move(env, core):
    config = a3c.PPO(epochs=2, minibatches=3, learning_rate=0.03)
    with bare_worker(env, config, network=a3c.Network(core=core)) as worker:
        worker.turn()
        seen = reported(worker)
    assert seen[0]["kl"] == pytest.approx(0, abs=1e-7) and seen[0]["clip_fraction"] == 0
    assert seen[-1]["kl"] > 1e-4
    assert [metrics["lag"] for metrics in seen] == list(range(6))


@pytest.mark.slow
def test_three_workers_learn_mountain_car():
    result = train_spawned("MountainCarContinuous-v0", "ppo", workers=3, target_return=85)
    assert result.stop_reason == "target" and max(column(result.run_dir, "length")) <= 999
    assert result.policy.make_env().render_mode is None


@pytest.mark.parametrize("core", [None, "gru"])
def test_each_epoch_uses_every_step_once(core):
    config = a3c.PPO(epochs=1, minibatches=4, rollout_length=5)
    with bare_worker(Dial, config, network=a3c.Network(core=core), envs_per_worker=3) as worker:
        rollout = collect(worker.loop)
        numbered = replace(rollout, rewards=torch.arange(15).view(5, 3), state=rollout.state + torch.arange(3)[:, None])
        pieces = list(worker.loop.minibatches(numbered))
    assert sorted(torch.cat([piece.rewards.flatten() for piece in pieces]).tolist()) == list(range(15))
    assert all((piece.rewards[..., None] % 3 == piece.state).all() for piece in pieces)


def test_actor_and_critic_have_their_own_rates():
    def moved(config):
        start, end = (checkpoint(train_inline(Dial, config, steps=steps).run_dir)["weights"] for steps in (1, 1024))
        return {name.partition(".")[0] for name in start if not torch.equal(start[name], end[name])}

    assert moved(a3c.PPO(learning_rate=0, critic_learning_rate=0.01)) == {"critic"}
    assert moved(a3c.PPO(critic_learning_rate=0)) == {"actor"}


@pytest.mark.slow
def test_recurrent_ppo_remembers():
    result = train_inline(Memory, "ppo", network=a3c.Network(core="lstm"), steps=80_000, target_return=1)
    assert a3c.evaluate(result.policy, episodes=100).mean >= 0.9
