import numpy as np
import onnxruntime
import pytest
import torch
from fakes import Clock, Dial, Spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from support import bare_learner, bare_worker, follow, train_inline

import a3c
from envs.endless_reward import EndlessReward
from envs.masked_choice import MaskedChoice


def one_state(tower, inputs, row, dueling):
    """Wang et al. (2016), equation 9."""
    features = tower.encoder(inputs.at(slice(row, row + 1)))[0]
    advantages = list(tower.heads["actions"](features))
    offset = tower.heads["value"](features)[0] - sum(advantages) / len(advantages) if dueling else 0
    return [each + offset for each in advantages]


def the_papers_loss(model, batch, config):
    """One transition at a time: Mnih et al. (2015), algorithm 1, and van Hasselt et al. (2016), equation 4."""
    total = 0
    for row in range(len(batch.rewards)):
        online = [each.item() for each in one_state(model.critic, batch.next_inputs, row, config.dueling)]
        target = [each.item() for each in one_state(model.target_critic, batch.next_inputs, row, config.dueling)]
        legal = batch.next_masks[row].nonzero().ravel().tolist()
        future = target[max(legal, key=online.__getitem__)] if config.double_q else max(target[a] for a in legal)
        y = batch.rewards[row] + batch.discounts[row] * future
        error = y - one_state(model.critic, batch.inputs, row, config.dueling)[int(batch.actions[row])]
        total += 2 * error.abs() - 1 if config.clip_errors and error.abs() > 1 else error**2
    return total / len(batch.rewards)


@pytest.mark.parametrize(
    "settings", [{}, {"plain": True}, {"plain": True, "double_q": True}, {"double_q": False}], ids=str
)
def test_the_loss_and_its_gradient_are_the_papers(settings):
    config = a3c.DQN(batch_size=40, warmup_steps=60, **settings)
    with bare_learner(lambda: MaskedChoice(8), config, hidden_size=8) as learner:
        loop, model, batch = learner.loop, learner.loop.model, learner.batch
        for weights in model.parameters():
            weights.data.normal_(std=0.5)
        expected = the_papers_loss(model, batch, loop.config)
        gradients = torch.autograd.grad(expected, list(model.critic.parameters()), allow_unused=True)
        torch.testing.assert_close(loop.gradients(batch, True)["value_loss"], expected)
    torch.testing.assert_close([each.grad for each in model.critic.parameters()], list(gradients), atol=1e-4, rtol=1e-4)
    assert all(each.grad is None for each in model.target_critic.parameters()) and 0 in batch.discounts


def test_the_plain_target_network_is_a_copy_from_time_to_time():
    with bare_learner(Clock, a3c.DQN(plain=True, warmup_steps=40, batch_size=8, target_interval=3)) as learner:
        arrays, equal = learner.loop.store.arrays(), []
        for _ in range(6):
            learner.loop.update(learner.batch)
            equal.append(np.array_equal(arrays["critic"], arrays["target_critic"]))
    assert equal == [False, False, True] * 2


def test_epsilon_falls_in_a_line_to_its_final_value():
    config = a3c.DQN(warmup_steps=0, free_running=True, exploration_fraction=0.5, final_epsilon=0.2)
    with bare_worker(lambda: Spaces(actions=Discrete(100)), config, envs_per_worker=100, steps=20_000) as worker:
        actions = [worker.turn() and worker.loop._runner.envs.timestep.previous_action.copy() for _ in range(200)]
    actions = np.reshape(actions, (4, -1))
    others = actions != np.bincount(actions.astype(int).ravel()).argmax()
    assert others.mean(1) == pytest.approx([0.8, 0.4, 0.2, 0.2], abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("plain", [False, True])
def test_it_learns_with_masks_and_exports(plain):
    policy = train_inline(lambda: MaskedChoice(4), "dqn", plain=plain, gamma=0.5, warmup_steps=100, steps=2000).policy
    assert a3c.evaluate(policy).mean == MaskedChoice.optimum
    a3c.export(policy, "policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    for parity, mask, best in ((0, [0, 1, 1, 0], 2), (1, [1, 0, 0, 1], 3), (1, [1, 0, 0, 0], 0)):
        inputs = {"observation": np.array(parity), "state": np.zeros(1, np.float32), "mask": np.array(mask, bool)}
        assert session.run(["action"], inputs)[0] == policy.act(parity, mask=mask)[0] == best


@pytest.mark.slow
def test_n_step_returns_value_a_time_limit_as_no_end():
    config = a3c.DQN(gamma=0.8, n_step=3, warmup_steps=100, batch_size=32, tau=0.1, final_epsilon=0.01)
    policy = train_inline(EndlessReward, config, env_kwargs={"limit": 4}, steps=3000).policy
    assert policy.act([1])[0] == 1 and policy.value([1]) == pytest.approx(5, abs=0.5)


@pytest.mark.parametrize("env", [Dial, lambda: Spaces(actions=MultiDiscrete([2, 3]))])
def test_other_actions_are_refused(env):
    follow("one Discrete.*Use sac or ppo", lambda name: train_inline(env, name, steps=8), "dqn", "sac", "ppo")


def test_images_in_nested_spaces_train():
    space = Dict(eye=Box(0, 255, (16, 16, 3), np.uint8), on=MultiBinary(2))
    env = lambda: Spaces(space, Dict(move=Discrete(3, start=4)))  # noqa: E731
    settings = {"previous_action": True, "previous_observation": True, "hidden_size": 8, "warmup_steps": 20}
    result = train_inline(env, "dqn", steps=100, max_restarts=0, **settings)
    assert result.updates and a3c.load(result.run_dir).act(space.sample())[0]["move"] in (4, 5, 6)
