"""The hand-written passes of SAC and TD3 against autograd's."""

import copy

import pytest
import torch
from fakes import Spaces
from gymnasium.spaces import Box, Dict, Discrete
from support import bare_learner

import a3c


def env():
    return Spaces(Dict(a=Box(-1, 1, (3,)), b=Discrete(2)), Box(-1, 3, (2,)), lambda action: action[0], 3)


@pytest.mark.parametrize("kind", [a3c.SAC, a3c.TD3])
@pytest.mark.parametrize(("layers", "activation"), [(1, "relu"), (2, "relu"), (3, "tanh")])
def test_gradients_metrics_and_actions_equal_torchs(kind, layers, activation):
    network = a3c.Network(layers=layers, activation=activation, hidden_size=16)
    with bare_learner(env, kind(batch_size=12, warmup_steps=50), network=network) as learner:
        fast, agent = learner.loop, learner.loop._agent
        for optimizer in fast.store._optimizers.values():  # so that targets differ, and spreads and temperatures tell
            optimizer._weights.add_(0.3 * torch.randn_like(optimizer._weights))
        slow = agent.learner(agent, fast._context, agent.model())
        assert type(fast) is not type(slow)
        for of_actor in (False, True):
            found = []
            for each in (fast, slow):
                each.store.pull(each.model)
                each.model.zero_grad(set_to_none=False)
                torch.manual_seed(1)
                metrics = each.gradients(learner.batch, of_actor)
                metrics = {name: torch.as_tensor(value).item() for name, value in metrics.items()}
                found.append((metrics, copy.deepcopy({name: p.grad for name, p in each.model.named_parameters()})))
            torch.testing.assert_close(*found, atol=1e-5, rtol=1e-3)
            assert found[0][1]["actor.heads.policy.weight"].any() == of_actor
