import numpy as np
import pytest
import torch
from fakes import Clock, Dial, Spaces
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from own_code import Net
from support import ROOT, bare_worker, children_of, collect, train_inline

import a3c
from a3c.cli import main
from envs.memory import Memory

EXTRAS = {"previous_action": True, "previous_observation": True, "previous_reward": True}


@pytest.mark.slow
def test_a_recurrent_module_learns_to_remember():
    config = a3c.A3C(learning_rate=0.01)
    result = train_inline(
        Memory, config, env_kwargs={"delay": 2}, network=a3c.Network(module=Net), steps=40_000, target_return=1
    )
    assert a3c.evaluate(result.policy, episodes=50).mean == 1


def test_the_inputs_are_nested_and_the_previous_ones_are_those_of_the_step_before():
    space, seen = Dict(eye=Box(0, 255, (20, 30, 3), np.uint8), grid=Box(0, 1, (2, 4)), mode=Discrete(5)), []

    class Looker(Net):
        def __init__(self, given, policy_size):
            assert {key: part.shape for key, part in given.items()} == {
                "eye": (3, 20, 30),
                "grid": (2, 4),
                "mode": (5,),
            }
            super().__init__(given, policy_size)

        def forward(self, inputs, state):
            seen.append((inputs, state))
            return super().forward(inputs, state)

    env = lambda: Spaces(space, Tuple([Discrete(2), Box(-1, 1, (1,))]), lambda action: action[0] + 1.0)  # noqa: E731
    network = a3c.Network(module=Looker, **EXTRAS)
    with bare_worker(env, a3c.A3C(rollout_length=7), network=network, envs_per_worker=2) as worker:
        seen.clear()
        actions = collect(worker.loop).actions
    for time, (inputs, state) in enumerate(seen[:7]):
        earlier = [*inputs.previous_observation.values(), inputs.previous_action, inputs.previous_reward, state]
        assert [bool(each.any()) for each in earlier] == [time % 5 > 0] * 6
        if time % 5:
            choice, real = actions[time - 1].T
            torch.testing.assert_close(inputs.previous_observation, seen[time - 1][0].observation)
            torch.testing.assert_close(inputs.previous_action, torch.stack([1 - choice, choice, real.clamp(-1, 1)], 1))
            torch.testing.assert_close(inputs.previous_reward, choice[:, None] + 1)


class Unrolling(Net):
    forgets = True

    def unroll(self, inputs, state, first):
        steps = []
        for observation, starts in zip(inputs.observation, first, strict=True):
            step = type(inputs)(observation, None, None, None)
            *outputs, state = self(step, state * ~(starts[:, None] & self.forgets))
            steps.append(outputs)
        return tuple(map(torch.stack, zip(*steps, strict=True)))


class Scribbling(Net):
    def forward(self, inputs, state):
        result = super().forward(type(inputs)(inputs.observation.clone(), None, None, None), state.clone())
        inputs.observation.zero_(), state.zero_()
        return result


@pytest.mark.parametrize("module", [Net, Unrolling, Scribbling])
def test_the_loss_sees_what_acted_across_the_starts_of_episodes(module):
    with bare_worker(lambda index: Dial(3 + index), network=a3c.Network(module=module), envs_per_worker=3) as worker:
        collect(worker.loop)
        rollout = collect(worker.loop)
        assert rollout.state.any() and rollout._features.vector.any()
        torch.testing.assert_close(worker.loop.worker.unroll(rollout), (rollout.outputs, rollout.values))


def spoiled(change):
    return type("Spoiled", (Net,), {"forward": lambda self, *given: change(*Net.forward(self, *given))})


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (spoiled(lambda p, v, s: (p, v[:, None], s)), r"value of .* \[3, 1\].*shape \[B\], here \[3\]"),
        (spoiled(lambda p, v, s: (p, v.squeeze(), s)), r"value of .* \[\].*here \[1\]"),
        (spoiled(lambda p, v, s: (p[:, :1], v, s)), r"\[B, policy_size\], here \[3, 2\]"),
        (spoiled(lambda p, v, s: (p, v, (s, s))), r"state of tuple.*\[B, state_size\], here \[3, 8\]"),
        (spoiled(lambda p, v, s: (p, v)), r"2 values. Return 3: policy \[3, 2\], value \[3\], state \[3, 8\]"),
        (lambda: Net(None, 2), r"module\(observation_space, policy_size\)"),
        (type("Forgetful", (Unrolling,), {"forgets": False}), "unroll.*other results"),
    ],
)
def test_a_wrong_module_is_refused_with_what_was_expected_before_anything_starts(module, message, tmp_path):
    with pytest.raises(a3c.ConfigError, match=message):
        train_inline(Clock, network=a3c.Network(module=module))
    assert not list(tmp_path.iterdir()) and not children_of()


@pytest.mark.parametrize(
    ("algorithm", "settings", "message"),
    [
        ("sac", {}, "encoder, or use ppo"),
        ("a3c", {"core": "gru"}, "core shapes"),
        (a3c.PPO(critic_learning_rate=0.1), {}, "one rate"),
    ],
)
def test_a_setting_that_a_module_would_leave_without_effect_is_refused(algorithm, settings, message):
    with pytest.raises(a3c.ConfigError, match=message):
        a3c.Trainer(Dial, algorithm, network=a3c.Network(module=Net, **settings))


def test_the_module_is_asked_for_again_and_then_loads_and_resumes(capsys):
    result = train_inline("Pendulum-v1", "ppo", network=a3c.Network(module=Net), steps=600, run_dir="run")
    for attempt in (a3c.load, a3c.resume):
        with pytest.raises(a3c.ConfigError, match=r"Net.*module="):
            attempt("run")
    assert a3c.load("run", module=Net).value([1, 0, 0]) == result.policy.value([1, 0, 0])
    assert a3c.resume("run", module=Net, steps=1200, quiet=True).updates == 2 * result.updates > 0
    assert main(["eval", "run", "--episodes", "1", "--module", f"{ROOT}/tests/own_code.py:Net"]) == 0
    assert main(["train", "--config", "run"]) == 2 and "own module" in capsys.readouterr().err
