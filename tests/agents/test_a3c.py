import copy

import pytest
import torch
from fakes import Clock, Dial, Spaces
from gymnasium.spaces import Box, Discrete, Tuple
from support import (
    advantaged,
    all_finite,
    bare_worker,
    checkpoint,
    collect,
    column,
    learn,
    spy_on_gradients,
    train_inline,
)
from torch import nn

import a3c
from a3c.agents.recipe import ADDITIONS
from a3c.config.algorithms import ALGORITHMS
from a3c.networks.distributions import with_log_std
from envs.memory import Memory

SHARED = a3c.Network(separate_critic=False)


def test_the_same_rollout_gives_the_same_gradient_every_time():
    with bare_worker(Clock, a3c.A3C(learning_rate=0, plain=True), network=SHARED) as worker:
        seen = spy_on_gradients(worker)
        worker.loop.store.pull(worker.loop.model)
        rollout = collect(worker.loop)
        for _ in range(3):
            learn(worker.loop, rollout)
    assert seen[0]["actor.heads.policy.weight"].any()
    torch.testing.assert_close(seen[1:], [seen[0]] * 2, rtol=0, atol=0)


def unrolled_gradients(model, rollout, states, config, next_inputs):
    """The paper's loss, an env and a step at a time, with torch's own cells. It advances `states`."""
    model = copy.deepcopy(model)
    tower, (length, envs) = model.actor, rollout.first.shape
    rnn = tower.core.rnn
    cell = (nn.LSTMCell if isinstance(rnn, nn.LSTM) else nn.GRUCell)(rnn.input_size, rnn.hidden_size)
    cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh = rnn.parameters()

    def step(vector, state):
        features = tower.encoder.layers(vector[None])
        state = cell(features, state)
        features = features + (state[0] if isinstance(state, tuple) else state)
        return (
            torch.distributions.Categorical(logits=tower.heads["policy"](features)[0]),
            tower.heads["value"](features)[0, 0],
            state,
        )

    loss = 0
    for env in range(envs):
        state, steps = states[env], []
        for time in range(length):
            policy, value, state = step(rollout._features.vector[time, env], state)
            steps.append((policy, value))
            state = state if rollout.discounts[time, env] else None
        states[env] = state if state is None else torch.utils._pytree.tree_map(torch.detach, state)
        next_value, advantage = step(next_inputs[env], state)[1].item(), 0
        for time, (policy, value) in reversed(list(enumerate(steps))):
            discount = rollout.discounts[time, env].item()
            delta = rollout.rewards[time, env].item() + discount * next_value - value.item()
            advantage, next_value = delta + config.gae_lambda * discount * advantage, value.item()
            loss += -policy.log_prob(rollout.actions[time, env, 0]) * advantage
            loss += config.value_coefficient * (value - value.item() - advantage) ** 2
            loss -= config.entropy_coefficient * policy.entropy()
    model.zero_grad()
    (loss / length / envs).backward()
    return {name: parameter.grad for name, parameter in model.named_parameters()}


@pytest.mark.parametrize("core", ["lstm", "gru"])
@pytest.mark.parametrize("lengths", [[1], [19], [20], [21], [40], [1, 19, 20, 21, 40], [7, 19, 40]])
def test_recurrent_gradients_equal_a_step_by_step_reference(core, lengths):
    config = a3c.A3C(rollout_length=20, learning_rate=0.01, plain=True)
    network = a3c.Network(core=core, hidden_size=16)
    with bare_worker(
        lambda index: Clock(lengths[index]), config, network=network, envs_per_worker=len(lengths)
    ) as worker:
        loop, seen, states = worker.loop, spy_on_gradients(worker), [None] * len(lengths)
        for _ in range(2):
            loop.store.pull(loop.model)
            rollout = collect(loop)
            runner = loop.collector._runner
            next_inputs = torch.from_numpy(runner.preprocessor(runner.timestep)[0])
            expected = unrolled_gradients(loop.model, rollout, states, loop.config, next_inputs)
            learn(loop, rollout)
            torch.testing.assert_close(seen[-1], expected, atol=1e-5, rtol=1e-3)


def test_a_rollout_keeps_the_weights_that_it_started_with():
    def two_turns(overwrite):
        class Meddler(Clock):
            def step(self, action):
                if overwrite and self.total == 4:
                    shared.mul_(0.5)
                return super().step(action)

        config = a3c.A3C(learning_rate=0, rollout_length=8, plain=True)
        with bare_worker(Meddler, config, envs_per_worker=1, network=SHARED) as worker:
            optimizer = worker.loop.store._optimizers["actor"]
            shared, seen, used = optimizer._weights, spy_on_gradients(worker), []
            worker.loop.kl_is_due = lambda: False  # or the turn would end with a pull
            for _ in range(2):
                before = shared.clone()
                worker.turn()
                used.append(optimizer._locals[worker.loop.model.actor].weights.clone())
                assert torch.equal(used[-1], before)  # true of the first turn too
            return seen, used

    (calm, _), (meddled, used) = two_turns(False), two_turns(True)
    torch.testing.assert_close(meddled[0], calm[0], rtol=0, atol=0)
    assert torch.equal(used[1], used[0] * 0.5)
    assert not torch.equal(meddled[1]["actor.heads.value.weight"], calm[1]["actor.heads.value.weight"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("core", "least", "most"), [("traces", 0.9, 1), ("lstm", 0.9, 1), ("gru", 0.9, 1), (None, 0.4, 0.6)]
)
def test_only_a_policy_with_a_core_remembers(core, least, most):
    result = train_inline(Memory, network=a3c.Network(core=core), steps=80_000 if core else 40_000, target_return=1)
    assert least <= a3c.evaluate(result.policy, episodes=300).mean <= most


@pytest.mark.parametrize("core", ["traces", "lstm"])
def test_no_state_leaks_across_episodes_or_envs(core):
    config, network = a3c.A3C(rollout_length=12), a3c.Network(core=core, separate_critic=False)
    with bare_worker(lambda index: Clock(3 + index), config, envs_per_worker=3, network=network) as worker:
        model, rollout = worker.loop.model, collect(worker.loop)
        for env in range(3):
            start = 3 + env  # of its second episode, played here alone and from nothing
            state = torch.zeros(1, model.state_size)
            for time in range(start, 2 * start):
                _, value, state = model.act(rollout._features.at((time, slice(env, env + 1))), state)
                torch.testing.assert_close(value[0], rollout.values[time, env])


@pytest.mark.parametrize(
    ("length", "rollout_length", "envs"),
    [(5, 16, 4), (1, 16, 4), (5, 1, 1)],
    ids=["no reward", "one step", "batch of one"],
)
def test_degenerate_batches_stay_finite(length, rollout_length, envs):
    actions = Tuple([Discrete(3), Box(-1, 1, (2,))])
    env = lambda: Spaces(Box(0, 0, (2,)), actions, length=length)  # noqa: E731
    result = train_inline(env, a3c.A3C(rollout_length=rollout_length), envs_per_worker=envs, steps=256)
    assert all_finite(checkpoint(result.run_dir))
    assert set(column(result.run_dir, "skipped", "metrics")) == {0}
    assert torch.tensor(column(result.run_dir, "policy_loss", "metrics")).isfinite().all()


def test_extreme_logits_stay_finite():
    with bare_worker(Clock, network=SHARED) as worker:
        loop, seen = worker.loop, spy_on_gradients(worker)
        loop.store.pull(loop.model)
        loop.model.actor.heads["policy"].bias.data[:] = torch.tensor([1000.0, -1000.0])
        rollout = collect(loop)
        rollout.actions[0] = 1  # the action that it would never take
        learn(loop, rollout)
        assert all_finite(seen[0]) and loop.store.version == 1
        assert all_finite(loop.store.optimizer_state())


def test_a_pull_before_learning_gives_the_weighted_gradient_at_the_newest_weights():
    config = a3c.A3C(plain=True, pull_before_learning=True, value_coefficient=0, entropy_coefficient=0)
    with bare_worker(Clock, config, network=SHARED) as worker:
        loop, seen = worker.loop, spy_on_gradients(worker)
        loop.store.pull(loop.model)
        rollout, newest = collect(loop), copy.deepcopy(loop.model)
        loop.store._optimizers["actor"]._weights.add_(torch.randn(loop.store.arrays()["actor"].shape) / 9)
        loop.store.pull(newest)
        learn(loop, rollout)
        logits = newest.unroll(rollout._features, rollout.state, rollout.first)[0]
        now, then = (each.softmax(-1).gather(-1, rollout.actions.long())[..., 0] for each in (logits, rollout.outputs))
        assert (now < 0.9 * then).any() and (now > 1.1 * then).any()
        weights = torch.minimum(now / then, torch.ones(())).detach()
        (-weights * advantaged(loop, rollout).advantages * now.log()).mean().backward()
    expected = {name: parameter.grad for name, parameter in newest.named_parameters() if parameter.requires_grad}
    torch.testing.assert_close(seen[0], expected, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("log_std", [-9.0, 7.0])
def test_a_spread_at_its_clamp_can_come_back_but_goes_no_further(log_std):
    spread = torch.full((2,), log_std, requires_grad=True)
    with_log_std(torch.zeros(1, 2), spread)[0, 2:].backward(torch.tensor([log_std, -log_std]))
    assert spread.grad.tolist() == [log_std, 0]


@pytest.mark.parametrize("algorithm", ["a3c", "ppo"])
def test_plain_has_no_addition_and_each_can_be_turned_on_singly(algorithm):
    def additions(**settings):
        with bare_worker(Clock, algorithm, plain=True, **settings) as worker:
            worker.turn()
            return [type(each) for each in worker.loop.recipe.additions]

    assert additions() == []
    for addition in ADDITIONS:
        if addition.setting in ALGORITHMS[algorithm].names():
            on = 0.1 if addition.setting.endswith(("coefficient", "kl")) else True
            assert additions(**{addition.setting: on}) == [addition]


@pytest.mark.parametrize("algorithm", ["sac", "td3"])
def test_plain_off_policy_algorithms_learn(algorithm):
    result = train_inline(Dial, algorithm, plain=True, hidden_size=32, batch_size=32, warmup_steps=100, steps=700)
    assert a3c.evaluate(result.policy).mean > 3
