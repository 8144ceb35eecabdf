from types import SimpleNamespace

import numpy as np
import pytest
import torch
from fakes import Spaces
from gymnasium.spaces import Box
from gymnasium.wrappers import TimeLimit
from support import bare_worker, column, train_inline

import a3c
from a3c.agents.warmup import Warmup
from a3c.hogwild.adaptive import Adaptive
from a3c.hogwild.state import Counters


def warmup_at(faded=0, **counts):
    store = SimpleNamespace(adaptive=Adaptive())
    store.adaptive.add("faded", faded)
    return Warmup(SimpleNamespace(shared=SimpleNamespace(store=store, counters=Counters(1, **counts)), teacher=None))


@pytest.mark.parametrize(("steps", "episodes", "lasts"), [(4999, 4, True), (1000, 5, False), (5000, 0, False)])
def test_with_long_episodes_it_outlasts_its_search(steps, episodes, lasts):
    assert warmup_at(faded=1, steps=steps, episodes=episodes).lasts == lasts


@pytest.mark.parametrize(
    ("pay", "ends", "lasts"),
    [
        (lambda actions, luck: 0 * luck, False, True),
        (lambda actions, luck: 0 * luck - 1, False, True),
        (lambda actions, luck: -0.1 * actions.square().sum(1) - actions[:, 0].abs(), False, True),
        (lambda actions, luck: 0 * luck, True, False),
        (lambda actions, luck: (luck > 0.9).float(), False, False),
        (lambda actions, luck: -actions.square().sum(1) - 0.1 * luck, False, False),
    ],
    ids=["nothing", "a cost of time", "a cost of acting", "ends", "successes", "a cost of the state"],
)
@pytest.mark.parametrize("width", [2, 50])
def test_it_lasts_until_there_is_something_to_learn(pay, ends, lasts, width):
    warmup = warmup_at(episodes=5)
    for _ in range(200):
        actions, luck = torch.rand(128, width) * 2 - 1, torch.rand(128)
        warmup.observe(actions.numpy(), pay(actions, luck).numpy(), (luck.numpy() > 0.9) & ends, 1)
    assert warmup.lasts == lasts


def barren():
    return TimeLimit(Spaces(Box(-1, 1, (1,)), Box(-1, 1, (1,)), length=10**6), 50)


@pytest.mark.parametrize("adapt", [True, False])
def test_while_it_lasts_actions_are_uniform_and_correlated(adapt):
    with bare_worker(barren, a3c.TD3(warmup_steps=1, adapt_warmup=adapt, exploration_noise=0.01)) as worker:
        worker.turn()
        actions = np.array([worker.loop._actions().item() for _ in range(1000)])
    assert (actions.std() > 0.4, np.corrcoef(actions[1:], actions[:-1])[0, 1] > 0.5) == (adapt, adapt)


def test_its_end_survives_a_resume():
    env = lambda: Spaces(actions=Box(-1, 1, (1,)), pay=lambda action: float(action[0] > 0))  # noqa: E731
    folder = train_inline(env, a3c.SAC(warmup_steps=50, adapt_warmup=True), steps=80).run_dir
    before = len(column(folder, "warming_up", "metrics"))
    a3c.resume(folder, env=env, steps=100, quiet=True)
    shares = column(folder, "warming_up", "metrics")
    assert shares[0] > 0 and set(shares[before:]) == {0}
