"""What the algorithms learn from a teacher."""

import gymnasium as gym
import numpy as np
import pytest
from fakes import Clock, Dial, Spaces
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from own_code import Net
from support import QUICK, bare_worker, checkpoint, column, follow, learner_beside, train_inline

import a3c
from envs.endless_reward import EndlessReward
from envs.masked_choice import MaskedChoice
from envs.memory import Memory

pytestmark = pytest.mark.slow
SMALL = {"hidden_size": 32, "pretraining_updates": 300, "batch_size": 32}


def remembering():
    seen = []

    def answer(observation):
        seen.extend([int(observation[0] > 0)] if observation[0] else [])
        return seen[-1] if observation[1] else 0

    return answer


@pytest.mark.parametrize("network", [{}, {"module": Net}], ids=["traces", "own"])
def test_a_clone_remembers_as_its_teacher_does(network):
    episodes = a3c.record(remembering(), lambda: Memory(3))
    assert a3c.evaluate(train_inline(lambda: Memory(3), demonstrations=episodes, steps=1, **network).policy).mean == 1


def test_the_critic_and_the_normaliser_start_from_the_teachers_episodes():
    episodes = a3c.record(lambda _: 1, lambda: EndlessReward(limit=20))
    policy = train_inline(lambda: EndlessReward(limit=20), "ppo", gamma=0.8, demonstrations=episodes, steps=1).policy
    assert policy.value([1]) == pytest.approx(5, abs=0.3)  # a time limit is no end


@pytest.mark.parametrize(("algorithm", "settings"), [("ppo", {}), ("sac", SMALL)])
def test_nested_actions_are_imitated_before_the_first_step(algorithm, settings):
    actions = Dict(turn=Box(0, 10, (1,)), rest=Tuple([Discrete(3, start=1)]))
    env = lambda: Spaces(Dict(goal=Discrete(3)), actions, lambda action: 1.0)  # noqa: E731
    episodes = a3c.record(lambda seen: {"turn": [2 + 3 * seen["goal"]], "rest": (3 - seen["goal"],)}, env)
    policy = train_inline(env, algorithm, demonstrations=episodes, steps=1, **settings).policy
    chosen = [policy.act({"goal": goal})[0] for goal in range(3)]
    assert [each["rest"][0] for each in chosen] == [3, 2, 1]
    np.testing.assert_allclose([each["turn"][0] for each in chosen], [2, 5, 8], atol=0.7)


@pytest.mark.parametrize(("algorithm", "settings"), [("a3c", {}), ("dqn", SMALL)])
def test_a_teacher_with_masks_is_imitated_from_the_first_episode(algorithm, settings):
    env = lambda: MaskedChoice(6)  # noqa: E731
    episodes = a3c.record(lambda parity, mask: parity + 2 * int(mask[parity::2].argmax()), env)
    result = train_inline(env, algorithm, demonstrations=episodes, steps=800, max_restarts=0, **settings)
    assert result.start_return > 9 and not result.diagnosis


@pytest.mark.parametrize(
    ("algorithm", "env", "worst", "settings"),
    [
        ("ppo", Clock, 0, {"steps": 15_000}),
        ("dqn", Clock, 0, {"steps": 2500, **SMALL}),
        ("td3", Dial, [-0.9], {"steps": 1200, **SMALL}),
    ],
)
def test_a_poor_teacher_is_left_behind(algorithm, env, worst, settings):
    result = train_inline(env, algorithm, demonstrations=a3c.record(lambda _: worst, env), **settings)
    assert result.start_return < 3 and a3c.evaluate(result.policy).mean > 8


@pytest.mark.parametrize(("lead", "shown"), [(0, 8), (3, 5), (40, 1)])
def test_a_teacher_who_is_outdone_leaves_the_batches(lead, shown):
    settings = {**SMALL, "pretraining_updates": 0, "free_running": True}
    with bare_worker(Clock, "dqn", demonstrations=a3c.record(lambda _: 1, Clock), **settings) as worker:
        for _ in range(20):
            worker.turn()
        learner, adaptive = learner_beside(worker), worker.setup.shared.store.adaptive
        adaptive.add("lead", lead - adaptive["lead"])
        learner.turn()
    assert learner._shown == shown


def test_an_off_policy_run_soon_sets_the_normaliser_by_its_own_steps():
    shown = a3c.record(lambda _: 1, lambda: Clock(length=100), episodes=1)
    runs = [train_inline(Clock, "dqn", demonstrations=given, steps=1000, **SMALL) for given in (shown, None)]
    taught, alone = (checkpoint(run.run_dir)["normalizer"]["observation"]["mean"][1] for run in runs)
    assert alone < taught < alone + 10  # the teacher's mean is 50


@pytest.mark.parametrize(("algorithm", "steps"), [("ppo", 600), ("sac", 100)])
def test_a_teacher_who_never_found_a_reward_changes_nothing(algorithm, steps):
    env = lambda: gym.wrappers.TimeLimit(Dial(length=99), 10)  # noqa: E731
    idle = a3c.record(lambda _: [-0.5], env)
    runs = [train_inline(env, algorithm, demonstrations=given, steps=steps) for given in (idle, None)]
    assert runs[0].policy._spec.algorithm == runs[1].policy._spec.algorithm
    assert column(runs[0].run_dir, "return") == column(runs[1].run_dir, "return") and "not used" in runs[0].notes[0]


def test_a_resume_draws_on_the_runs_own_copy_and_does_not_pretrain_again():
    episodes = a3c.record(lambda _: 1, Clock)
    first = a3c.train(Clock, "dqn", demonstrations=episodes, steps=40, **QUICK, **SMALL)  # with real processes
    totals = iter(range(80, 1000, 40))

    def more(given):
        return a3c.resume(
            first.run_dir, env=Clock, demonstrations=given, steps=next(totals), backend="inline", quiet=True
        )

    before = len(column(first.run_dir, "imitation_weight", "metrics"))
    assert first.updates >= 300 and 0 < more(None).updates - first.updates < 40
    assert len(column(first.run_dir, "imitation_weight", "metrics")) > before
    follow("Leave them out", more, episodes[1:], None, episodes)
    (first.run_dir / "checkpoints/demonstrations.bin").write_bytes(b"cut")
    follow("Pass the run's demonstrations again", more, None, episodes, None)
