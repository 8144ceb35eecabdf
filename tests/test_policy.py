import pytest
from fakes import Clock
from support import train_inline

import a3c


def test_acting_leaves_its_state_as_it_was():
    policy = train_inline(Clock, steps=200, network=a3c.Network(previous_observation=True, previous_action=True)).policy
    state = policy.act([1, 0])[1]
    value = policy.value([0, 1], state)
    policy.act([5, 5], state)
    assert policy.value([0, 1], state) == value != policy.value([0, 1])
    with pytest.raises(a3c.Error, match="shape"):
        policy.act([[0, 1]])
