import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from support import bare_worker, collect, column, train_inline

import a3c
from a3c.config.algorithms import ALGORITHMS
from a3c.envs.actions import ActionCodec
from a3c.envs.spaces import describe
from envs.masked_choice import MaskedChoice


class ByMethod(MaskedChoice):
    def action_masks(self):
        return self._mask.astype(bool).tolist()

    def _next_choice(self):
        return super()._next_choice()[0], {}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name not in ("td3", "dqn")])
@pytest.mark.parametrize("env", [MaskedChoice, lambda: gym.wrappers.TimeLimit(ByMethod(), 99)], ids=["info", "method"])
def test_no_illegal_action_in_training_or_evaluation(env, algorithm):
    result = train_inline(env, algorithm, steps=1200, max_restarts=0, eval_every=600)  # the env raises at one
    assert len(column(result.run_dir, "mean_return", "evaluations")) >= 2
    assert max(column(result.run_dir, "entropy", "metrics")) <= np.log(2) + 1e-4
    assert a3c.evaluate(result.policy, greedy=False).capped == 0


def test_the_update_uses_the_masks_that_acted():
    with bare_worker(MaskedChoice, a3c.A3C(rollout_length=3), envs_per_worker=2) as worker:
        rollout, model = collect(worker.loop), worker.loop.model
    assert rollout.masks.sum(-1).eq(2).all() and rollout.masks.gather(-1, rollout.actions.long()).all()
    outputs = model.unroll(rollout._features, rollout.state, rollout.first)[0]
    (gradient,) = torch.autograd.grad(
        sum(model.distribution.score(outputs, rollout.actions, rollout.masks)).sum(), outputs
    )
    assert torch.equal(gradient != 0, rollout.masks)


def test_an_empty_mask_is_a_clear_error_except_at_the_end():
    def emptied_at(time):
        class Cornered(MaskedChoice):
            def _next_choice(self):
                observation, info = super()._next_choice()
                return observation, {"action_mask": info["action_mask"] * (self._time != time)}

        return Cornered

    assert train_inline(emptied_at(10), steps=200, max_restarts=0).episodes
    with pytest.raises(a3c.WorkerError, match=r"step 4 of its episode 1: the action mask is empty"):
        train_inline(emptied_at(4), steps=200)


def test_a_masked_policy_asks_for_the_mask_and_obeys_it():
    policy = train_inline(MaskedChoice, steps=128).policy
    with pytest.raises(a3c.ConfigError, match="mask="):
        policy.act(0)
    only = np.arange(50) == 17
    assert policy.act(0, mask=only, greedy=False)[0] == 17
    assert np.array_equal(policy.probabilities(0, mask=only), only)


@pytest.mark.parametrize(
    ("space", "mask", "flat"),
    [
        (MultiDiscrete([2, 3]), ([1, 0], [0, 1, 1]), "10011"),
        (MultiDiscrete([2, 3]), [True, False, False, True, True], "10011"),
        (MultiBinary(3), np.array([0, 1, 2]), "100111"),
        (Tuple([Discrete(2), Box(0, 1), Discrete(2)]), ([0, 1], None, None), "0111"),
        (Dict(b=Discrete(2), a=Discrete(3)), {"a": [0, 0, 1], "b": [1, 0]}, "10001"),
    ],
)
def test_masks_are_read_flat_or_nested(space, mask, flat):
    codec = ActionCodec(describe(space, "action"))
    assert "".join(str(int(flag)) for flag in codec.read_mask(mask)) == flat
    with pytest.raises(a3c.Error, match="does not fit"):
        codec.read_mask([1] * 7)


@pytest.mark.parametrize("env", [MaskedChoice, lambda: gym.vector.SyncVectorEnv([MaskedChoice] * 2)])
def test_a_function_gets_the_mask_and_may_not_break_it(env):
    assert len(a3c.evaluate(lambda observation, mask: np.argmax(mask), env, 2).returns) == 2
    for function in (lambda observation, mask: np.argmin(mask), lambda observation: 50):
        with pytest.raises(a3c.ConfigError, match=r"no legal action.*`mask`"):
            a3c.evaluate(function, env)
