"""The losses of PPO, SAC and TD3 against slow transcriptions of their papers, gradients included."""

import copy
import itertools
import math

import numpy as np
import pytest
import torch
from fakes import Spaces
from gymnasium.spaces import Box, Discrete, Tuple
from hypothesis import given
from hypothesis import strategies as st
from support import bare_learner
from torch.distributions import Categorical, Normal, TanhTransform, TransformedDistribution

import a3c
from a3c.agents.losses import clipped_policy_loss, squashed_gaussian
from a3c.data.noise import ColoredGumbelNoise, ColoredNoise


@given(st.integers(0, 999), st.sampled_from([0.1, 0.2, 0.5]))
def test_the_clipped_loss_equals_its_cases(seed, clip):
    new, old, advantages = torch.randn(3, 20, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    new.requires_grad_()
    ratios = (new - old).exp()
    terms = [
        advantage * (min(ratio, 1 + clip) if advantage > 0 else max(ratio, 1 - clip))
        for ratio, advantage in zip(ratios, advantages, strict=True)
    ]
    expected, (loss, kl, clipped) = -sum(terms) / 20, clipped_policy_loss(new, old, advantages, clip)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(torch.autograd.grad(loss, new), torch.autograd.grad(expected, new))
    assert clipped == pytest.approx(sum(abs(ratio - 1) > clip for ratio in ratios.tolist()) / 20)
    assert kl == pytest.approx(np.mean([ratio - 1 - math.log(ratio) for ratio in ratios.tolist()]))


def test_the_squashed_gaussian_stays_finite_where_tanh_saturates():
    actions, log_probabilities = squashed_gaussian(torch.tensor([[1000.0, -1000]]), torch.zeros(1, 2), torch.ones(1, 2))
    assert actions.tolist() == [[1, -1]] and log_probabilities.isfinite().all()


def q_value(critic, twin, vector, reals):
    hidden = torch.cat([vector, reals])
    for number, (weight, bias) in enumerate(zip(critic.weights, critic.biases, strict=True)):
        hidden = (hidden.relu() if number else hidden) @ weight[twin] + bias[twin, 0]
    return hidden


def run_update(learner, monkeypatch):
    """The model before one update, the gradients that it pushed, and the normal noise that it drew."""
    algorithm, noises, pushed = learner.loop, [], {}
    for optimizer in algorithm.store._optimizers.values():  # so that the targets differ from their sources
        optimizer._weights.add_(0.1 * torch.randn_like(optimizer._weights))
    algorithm.store.pull(algorithm.model)
    before, push = copy.deepcopy(algorithm.model), algorithm.store.push

    def spying(local, part, *arguments):
        pushed[part] = [parameter.grad.clone() for parameter in local.get_submodule(part).parameters()]
        return push(local, part, *arguments)

    monkeypatch.setattr(torch, "randn_like", lambda like: noises.append(2 * torch.randn(like.shape)) or noises[-1])
    algorithm.store.push = spying
    algorithm.update(learner.batch)
    return before, pushed, noises


def assert_gradients(pushed, model, losses):
    assert pushed.keys() == losses.keys()
    for part, loss in losses.items():
        expected = torch.autograd.grad(loss, list(model.get_submodule(part).parameters()), retain_graph=True)
        torch.testing.assert_close(pushed[part], list(expected), atol=1e-4, rtol=1e-3)


def assert_blended(learner, before, part):
    now = learner.loop.model
    learner.loop.store.pull(now)
    triples = [
        model.get_submodule(name).parameters()
        for model, name in ((now, f"target_{part}"), (before, f"target_{part}"), (now, part))
    ]
    for target, old, source in zip(*triples, strict=True):
        torch.testing.assert_close(target, 0.75 * old + 0.25 * source)


def test_sac_on_a_hybrid_action_equals_the_paper(monkeypatch):
    env = lambda: Spaces(Box(-1, 1, (3,)), Tuple([Discrete(2), Box(-1, 1, (2,)), Discrete(3)]), lambda a: a[2], 3)  # noqa: E731
    with bare_learner(env, a3c.SAC(batch_size=12, warmup_steps=50, tau=0.25, policy_delay=1, n_step=1)) as learner:
        (model, pushed, noises), batch = run_update(learner, monkeypatch), learner.batch
        assert_blended(learner, model, "critic")
    alphas = model.temperature["log"].exp().detach()

    def soft(critic, inputs, row, noise):
        outputs = model.outputs(inputs)[row]
        first, second = Categorical(logits=outputs[:2]), Categorical(logits=outputs[2:5])
        squash = TanhTransform(cache_size=1)
        reals = squash(outputs[5:7] + outputs[7:].exp() * noise[row])
        log_probability = TransformedDistribution(Normal(outputs[5:7], outputs[7:].exp()), squash).log_prob(reals).sum()
        least = torch.minimum(*(q_value(critic, twin, inputs.vector[row], reals) for twin in (0, 1)))
        pairs = itertools.product(range(2), range(3))
        expected = sum(first.probs[i] * second.probs[j] * least[3 * i + j] for i, j in pairs)
        entropies = torch.stack([first.entropy() + second.entropy(), -log_probability])
        return expected + alphas @ entropies, entropies.detach()

    losses = dict.fromkeys(("critic", "actor", "temperature"), 0)
    assert 0 < batch.discounts.count_nonzero() < 12
    for row, (i, j, *reals) in enumerate(batch.actions.tolist()):
        next_value = soft(model.target_critic, batch.next_inputs, row, noises[0])[0].item()
        for twin in (0, 1):
            value = q_value(model.critic, twin, batch.inputs.vector[row], torch.tensor(reals))[int(3 * i + j)]
            losses["critic"] += (value - batch.rewards[row] - batch.discounts[row] * next_value) ** 2 / 24
        value, entropies = soft(model.critic, batch.inputs, row, noises[1])
        losses["actor"] -= value / 12
        losses["temperature"] += model.temperature["log"] @ (entropies - torch.tensor([0.1 * math.log(6), -2])) / 12
    assert_gradients(pushed, model, losses)


def test_td3_equals_the_paper_and_delays_its_actor(monkeypatch):
    env = lambda: Spaces(Box(-1, 1, (3,)), Box(-1, 1, (2,)), lambda action: action[0], 3)  # noqa: E731
    with bare_learner(env, a3c.TD3(batch_size=12, warmup_steps=50, tau=0.25, target_noise=0.2)) as learner:
        assert list(run_update(learner, monkeypatch)[1]) == ["critic"]
        (model, pushed, noises), batch = run_update(learner, monkeypatch), learner.batch
        assert_blended(learner, model, "critic")
        assert_blended(learner, model, "actor")
    losses = {"critic": 0, "actor": 0}
    for row in range(12):
        now, later = batch.inputs.vector[row], batch.next_inputs.vector[row]
        smoothed = model.outputs(batch.next_inputs, model.target_actor)[row].tanh() + (0.2 * noises[0][row]).clip(
            -0.5, 0.5
        )
        next_value = min(q_value(model.target_critic, twin, later, smoothed.clip(-1, 1)).item() for twin in (0, 1))
        for twin in (0, 1):
            value = q_value(model.critic, twin, now, batch.actions[row])[0]
            losses["critic"] += (value - batch.rewards[row] - batch.discounts[row] * next_value) ** 2 / 24
        losses["actor"] -= q_value(model.critic, 0, now, model.outputs(batch.inputs)[row].tanh())[0] / 12
    assert_gradients(pushed, model, losses)


@pytest.mark.parametrize("color", [0, 1, 2])
def test_colored_noise_is_standard_normal_with_the_right_spectrum(color):
    noise = ColoredNoise(color, (2000,), np.random.default_rng(0))
    draws = np.stack([noise.draw() for _ in range(1024)])
    assert draws[[0, 500]].std(1) == pytest.approx([1, 1], abs=0.05)
    power = (np.abs(np.fft.rfft(draws, axis=0)) ** 2).mean(1)
    assert np.log(power[4] / power[256]) / np.log(64) == pytest.approx(color, abs=0.05)


def test_correlated_discrete_actions_last_but_keep_the_policys_probabilities():
    noise, probabilities = ColoredGumbelNoise(1, (3000, 3), np.random.default_rng(0)), np.array([0.6, 0.3, 0.1])
    actions = np.stack([(np.log(probabilities) + noise.draw()).argmax(1) for _ in range(200)])
    assert np.bincount(actions.ravel()) / actions.size == pytest.approx(probabilities, abs=0.02)
    assert (actions[1:] == actions[:-1]).mean() > 0.7  # independent draws repeat 46% of the time
