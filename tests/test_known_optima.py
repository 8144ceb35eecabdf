"""One inline run on each task of `benchmarks.learning optima`, by A3C and PPO in turn."""

import itertools

import numpy as np
import pytest

from benchmarks.learning import OPTIMA, share
from envs.known_optima import RandomMDP


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "algorithm"),
    list(zip([name for name in OPTIMA if name != "rare_catastrophe"], itertools.cycle(["ppo", "a3c"]))),
)
def test_the_defaults_find_the_optimum(task, algorithm):
    assert share(task, algorithm, seed=3, backend="inline", workers=2) >= 0.9


def test_a_random_mdps_optimum_is_the_best_of_all_policies():
    env, returns = RandomMDP(table=1, states=3, actions=2, limit=3), []
    for choices in itertools.product(range(2), repeat=9):
        values = np.zeros(3)
        for actions in np.reshape(choices, (3, 3)):
            values = (env._rewards + values[env._successors].mean(-1))[range(3), actions]
        returns.append(values[0])
    assert env.optimum == pytest.approx(max(returns)) and min(returns) < env.tempting < env.myopic <= env.optimum
