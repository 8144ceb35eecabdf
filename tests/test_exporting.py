"""onnxruntime must act as `policy.act` does, over a whole episode."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from fakes import Spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from own_code import Net
from support import ROOT, train_inline

import a3c
from a3c.cli import main


class Everything(Spaces):
    def __init__(self):
        observations = Dict(
            far=Box(1e9, 1e9 + 1, (2, 2), np.float64),
            eye=Box(0, 255, (3, 9, 8), np.uint8),
            rest=Tuple((Discrete(3, start=-1), MultiDiscrete([2, 3]), MultiBinary(2))),
        )
        reals = Dict(push=Box(0, 50, (2,)), count=Box(-3, 3, (), np.int32), free=Box(-np.inf, np.inf, (1,)))
        actions = Tuple((Discrete(4, start=2), reals, MultiBinary(2)))
        super().__init__(observations, actions, lambda action: float(action[1]["push"][0]), 30)

    def action_masks(self):
        return np.array([*(np.arange(4) % 2 == self.time % 2), 1, 1, 1, 1])


def named(name, value):
    if not isinstance(value, dict | tuple):
        return {name: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for part, inner in parts for key, leaf in named(f"{name}.{part}", inner).items()}


EXTRAS = {"previous_action": True, "previous_observation": True, "previous_reward": True}
SHORT_PONG = {"env_kwargs": {"max_num_frames_per_episode": 800}, "envs_per_worker": 2}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "algorithm", "settings"),
    [
        (Everything, "ppo", {"network": a3c.Network(core="gru", separate_critic=True, **EXTRAS), "envs_per_worker": 2}),
        ("PongNoFrameskip-v4", a3c.A3C(learning_rate=1e-4), SHORT_PONG),
        ("Pendulum-v1", a3c.SAC(warmup_steps=240), {}),
        (Everything, "a3c", {"network": a3c.Network(module=Net, **EXTRAS)}),
    ],
    ids=["every space and input", "Pong", "SAC", "own module"],
)
def test_the_file_gives_the_policys_actions(env, algorithm, settings, capfd):
    result = train_inline(env, algorithm, steps=260, **settings)
    own = ["--module", f"{ROOT}/tests/own_code.py:Net"] if settings.get("network", a3c.Network()).module else []
    assert main(["export", str(result.run_dir), "-o", "out/policy.onnx", *own]) == 0
    assert "next_state" in (printed := capfd.readouterr()).out and printed.err == ""
    assert [path.name for path in Path("out").iterdir()] == ["policy.onnx"]
    session = onnxruntime.InferenceSession("out/policy.onnx")
    inputs, outputs = {each.name: each for each in session.get_inputs()}, [each.name for each in session.get_outputs()]
    policy, game = result.policy, result.policy.make_env()
    observation, reward, state, ended, seen = game.reset(seed=0)[0], 5.0, None, False, set()
    memory = np.zeros(inputs["state"].shape, np.float32)
    while not ended:
        mask = game.action_masks() if env is Everything else None
        action, state = policy.act(observation, state, reward=reward, mask=mask)
        feed = named("observation", observation) | {"reward": np.float32(reward), "mask": np.bool_(mask)}
        feed = {name: np.asarray(value) for name, value in feed.items() if name in inputs}
        *leaves, memory = session.run(None, feed | {"state": memory})
        expected = named("action", action)
        assert outputs[:-1] == list(expected)
        for leaf, value in zip(leaves, expected.values(), strict=True):
            assert leaf.shape == np.shape(value) and leaf.dtype == np.asarray(value).dtype
            np.testing.assert_allclose(leaf, value, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(memory[1 : 1 + state.core.size], state.core[0], atol=1e-4)
        seen.add(repr(action))
        observation, reward, terminated, truncated, _ = game.step(action)
        ended = terminated or truncated
    assert len(seen) > 1


ENCODERS = """
import torch
class Branching(torch.nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x
def plain(space):
    return torch.nn.Sequential(torch.nn.Linear(space.shape[0], 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout())
"""


@pytest.mark.slow
@pytest.mark.parametrize(("name", "status"), [("plain", 0), ("Branching", 2)])
def test_an_encoder_of_ones_own_is_exported_or_refused_with_the_cause(name, status, capsys):
    Path("mine.py").write_text(ENCODERS)
    exec(ENCODERS, defined := {})
    result = train_inline(
        "Pendulum-v1", network=a3c.Network(encoder=defined[name], core=None), steps=200, run_dir="run"
    )
    assert main(["export", "run"]) == 2 and "--encoder" in capsys.readouterr().err
    assert main(["export", "run", "--encoder", f"mine.py:{name}"]) == status
    if status:
        assert "cannot be exported" in capsys.readouterr().err and not Path("policy.onnx").exists()
    else:
        feed = {"observation": np.float32([1, 0, 3]), "state": np.float32([0])}
        action = onnxruntime.InferenceSession("policy.onnx").run(None, feed)[0]
        np.testing.assert_allclose(action, result.policy.act([1, 0, 3])[0], rtol=1e-4, atol=1e-6)


@pytest.mark.slow
def test_a_policy_that_samples_is_exported_sampling_unless_told_otherwise():
    policy = train_inline(lambda: Spaces(actions=Tuple([Discrete(3), Box(-9, 9, (1,))])), steps=1).policy
    policy.greedy = False
    for greedy, distinct in ((None, (3, 100)), (True, (1, 1))):
        a3c.export(policy, "policy.onnx", greedy=greedy)
        session = onnxruntime.InferenceSession("policy.onnx")
        given = {"observation": np.array(0), "state": np.zeros(session.get_inputs()[1].shape, np.float32)}
        choices, reals, _ = zip(*(session.run(None, given) for _ in range(200)), strict=True)
        assert (len(np.unique(choices)), min(100, len(np.unique(reals)))) == distinct


@pytest.mark.slow
def test_the_file_holds_no_secret_and_a_nan_never_frees_a_masked_action():
    class Keyed(Spaces):
        def __init__(self, api_key):
            super().__init__(Box(-1, 1, (2,)), Discrete(3))

        def action_masks(self):
            return [0, 1, 1]

    a3c.export(train_inline(Keyed, env_kwargs={"api_key": "hunter2"}, steps=300).policy, "policy.onnx")
    assert b"hunter2" not in Path("policy.onnx").read_bytes()
    session = onnxruntime.InferenceSession("policy.onnx")
    state = np.zeros(session.get_inputs()[1].shape, np.float32)
    for value in (np.nan, np.inf, 0):
        inputs = {"observation": np.float32([value, 0]), "state": state, "mask": np.array([False, True, True])}
        action, state = session.run(None, inputs)
        assert action in (1, 2) and np.isfinite(state).all()
