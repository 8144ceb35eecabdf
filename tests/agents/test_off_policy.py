import multiprocessing
import time
from pathlib import Path

import numpy as np
import pytest
from fakes import Dial, Sleepy, Spaces
from gymnasium.spaces import Box, Discrete, MultiBinary
from support import QUICK, children_of, column, read_json, train_inline, train_spawned, wait_until
from torch import nn

import a3c
from a3c.config import machine
from envs.endless_reward import EndlessReward

both = pytest.mark.parametrize("kind", [a3c.SAC, a3c.TD3])


@pytest.mark.slow
def test_envs_get_single_valid_actions_while_learners_train():
    env = lambda: Spaces(Box(-1, 1, (3,)), Box(-2, 5, (4,)), lambda action: -np.abs(action).sum())  # noqa: E731
    config = a3c.SAC(batch_size=256, warmup_steps=100, learners=2)
    result = train_spawned(env, config, steps=900, max_restarts=0)  # the env asserts `contains`
    assert result.updates > 750 and max(column(result.run_dir, "lag", "metrics")) > 0


@pytest.mark.slow
@both
@pytest.mark.parametrize("ratio", [0.25, 2])
def test_no_update_before_the_warm_up_and_the_ratio_after_it(kind, ratio):
    config = kind(warmup_steps=1000, updates_per_step=ratio, batch_size=8, learners=1, n_step=1)
    folder = train_inline(Dial, config, steps=1000).run_dir
    assert read_json(folder, "summary")["updates"] == 0
    updates = [a3c.resume(folder, env=Dial, steps=steps, quiet=True).updates for steps in (1100, 1200)]
    assert np.diff([0, *updates]) == pytest.approx([100 * ratio] * 2, abs=8)  # less the debt at each stop


@pytest.mark.slow
def test_without_a_saved_replay_a_resume_refills_before_it_learns():
    first = train_inline(Dial, a3c.SAC(warmup_steps=200, batch_size=8, save_replay=False), steps=300)
    assert not (first.run_dir / "checkpoints/replay.npz").exists()
    assert a3c.resume(first.run_dir, env=Dial, steps=600, quiet=True).updates - first.updates == pytest.approx(
        100, abs=10
    )


class Ponderous(nn.Identity):
    def forward(self, observation):
        if len(observation) > 100:
            time.sleep(0.01)
        return observation


@pytest.mark.slow
@pytest.mark.parametrize("free", [False, True])
def test_a_slow_learner_slows_the_envs_evenly_unless_they_run_free(free):
    config = a3c.SAC(batch_size=1024, warmup_steps=8, learners=1, free_running=free, n_step=1)
    settings = {**QUICK, "envs_per_worker": 8, "env_threads": True, "network": a3c.Network(encoder=Ponderous)}
    with a3c.Trainer(Sleepy, config, **settings, seconds=200) as trainer:
        seen = {}
        while trainer.progress().updates < 80:
            seen[trainer.progress().steps] = trainer.progress().updates
            time.sleep(0.05)
    debts = [steps - 8 - updates for steps, updates in seen.items() if updates]
    advice = read_json(trainer.run_dir, "summary")["advice"] or ""
    if free:
        assert max(debts) > 100 and "learners" not in advice
    else:
        # Always one or two steps of the batch ahead: the envs never run on, and never sit out a payment.
        assert 4 <= min(debts) <= max(debts) <= 24 and "learners are the limit" in advice


@pytest.mark.slow
def test_a_dead_learner_or_sampler_is_replaced_or_raised():
    def kill(name):
        next(child for child in multiprocessing.active_children() if child.name == name).kill()

    config = a3c.TD3(warmup_steps=50, batch_size=8, learners=1)
    trainer = a3c.Trainer(Dial, config, **QUICK, seconds=200, max_restarts=2).start()
    for restarts, name in enumerate(("a3c-1", "a3c-0", "a3c-1")):
        wait_until(lambda restarts=restarts: trainer.progress().restarts == restarts)
        updates = trainer.progress().updates
        wait_until(lambda updates=updates: trainer.progress().updates > updates + 100)
        kill(name)
    with pytest.raises(a3c.WorkerError, match="learner 0 was killed"):
        trainer.wait()
    assert not children_of()


def test_a_replay_larger_than_shared_memory_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "free_shared_memory", lambda: 64 * 2**20)
    env = lambda: Spaces(Box(0, 255, (84, 84), np.uint8))  # noqa: E731
    with pytest.raises(a3c.ConfigError, match=r"needs 1,0\d\d MB of shared memory, and 64 MB are free.*replay_size"):
        a3c.train(env, a3c.SAC(replay_size=76_000))
    assert not children_of() and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("algorithm", "actions", "network", "message"),
    [
        ("sac", Discrete(2), a3c.Network(core="lstm"), "recurrent.*ppo"),
        ("td3", Discrete(2), a3c.Network(), "only Box.*sac"),
        ("sac", MultiBinary(20), a3c.Network(), "1,048,576.*ppo"),
    ],
)
def test_what_an_algorithm_cannot_take_is_refused_naming_one_that_can(algorithm, actions, network, message):
    with pytest.raises(a3c.ConfigError, match=message):
        train_inline(lambda: Spaces(actions=actions), algorithm, network=network)
    assert not Path("runs").exists()


@pytest.mark.slow
@both
def test_a_box_action_is_learned(kind):
    assert a3c.evaluate(train_inline(Dial, kind(warmup_steps=200, batch_size=32), steps=700).policy).mean > 8


@pytest.mark.slow
def test_sac_values_a_time_limit_as_no_end():
    config = a3c.SAC(gamma=0.8, warmup_steps=200, batch_size=32, tau=0.1, learning_rate=0.01)
    policy = train_inline(EndlessReward, config, env_kwargs={"limit": 3}, steps=1200).policy
    assert policy.act([1])[0] == 1 and policy.value([1]) == pytest.approx(5, abs=0.5)


def test_samplers_do_not_wait_for_learners_that_have_no_whole_transition_yet():
    config = a3c.SAC(n_step=40, warmup_steps=0, batch_size=8, learners=1)
    assert train_inline(lambda: Dial(length=100), config, steps=120, seconds=60).stop_reason == "steps"
