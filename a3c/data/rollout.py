"""Rollouts for the on-policy algorithms."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from a3c.networks.custom import Inputs, Unpacker
from a3c.networks.preprocessor import Features, Preprocessor
from a3c.networks.spec import OnPolicyModel

_LATER: Any = None  # a field that is filled in later, or only for a user's worker


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """T steps of B envs, on the worker's device, without gradients. Change one with `dataclasses.replace`."""

    inputs: Inputs = _LATER  # [T, B, ...], as the module takes them
    observations: Any = _LATER  # `inputs.observation`
    next_observations: Any = _LATER  # likewise; the true ones, also where an episode ended
    state: Tensor  # [B, state_size], before the first step
    first: Tensor  # [T, B], set where an episode starts
    masks: Tensor | None  # [T, B, options]: which discrete actions were legal
    actions: Tensor  # [T, B, width]: an index for each discrete part, then the continuous parts
    outputs: Tensor  # [T, B, ...], of the policy that acted
    log_probabilities: Tensor  # [T, B], of the actions under that policy
    rewards: Tensor  # [T, B], in the learner's units
    discounts: Tensor  # [T, B]; gamma, or 0 where an episode ended
    truncated: Tensor  # [T, B], set where a time limit ended it
    values: Tensor  # [T, B]
    bootstrap_values: Tensor  # [T, B]: the next observation's value at a time limit and at the last step; else 0
    advantages: Tensor = _LATER  # [T, B]; None until `prepare` has returned
    returns: Tensor = _LATER  # [T, B], the critic's targets; likewise
    _features: Features = field(repr=False)
    _unrolled: tuple[Tensor, Tensor] | None = field(default=None, repr=False)  # with gradients, at the present weights


def select(rollout: Rollout, columns: Tensor) -> Rollout:
    """The rollout of only these of its B envs."""
    return _mapped(rollout, lambda tensor: tensor.index_select(1, columns), rollout.state.index_select(0, columns))


def single_steps(rollout: Rollout) -> Rollout:
    """Reshapes [T, B] to [1, T * B], so that steps can be shuffled. A recurrent network's rollout stays whole."""
    if rollout.state.shape[1] and rollout._features.traces is None:
        return rollout
    state = rollout.state.new_zeros(rollout.first.numel(), 0)
    return _mapped(rollout, lambda tensor: tensor.flatten(0, 1)[None], state)


def _mapped(rollout: Rollout, function: Callable[[Tensor], Tensor], state: Tensor) -> Rollout:
    def each(value: Any) -> Any:
        if isinstance(value, Tensor):
            return function(value)
        if isinstance(value, Features):
            return value.map(function)
        if isinstance(value, Inputs):
            return Inputs(**each(vars(value)))
        if isinstance(value, dict):
            return {key: each(part) for key, part in value.items()}
        return tuple(map(each, value)) if isinstance(value, tuple) else None

    return Rollout(**each(vars(rollout) | {"state": None}) | {"state": state})


def observed(unpacker: Unpacker, features: Features, next_features: Features) -> dict[str, Any]:
    """The fields of a `Rollout` that hold observations."""
    inputs, following = unpacker.inputs(features), unpacker.observation(next_features, 0)
    nested = {"inputs": inputs, "observations": inputs.observation, "next_observations": following}
    return {"_features": features, **nested}


def blank_rollout(preprocessor: Preprocessor, unpacker: Unpacker, model: OnPolicyModel) -> Rollout:
    """Zeros in the shapes of a real one, on which a user's loss is tried before any worker starts."""
    codec, shape = preprocessor.actions, (3, 2)
    numbers = ("log_probabilities", "rewards", "discounts", "values", "bootstrap_values", "advantages", "returns")
    fields = observed(unpacker, preprocessor.empty(*shape), preprocessor.empty(*shape))
    fields.update((name, torch.zeros(shape)) for name in numbers)
    return Rollout(
        **fields,
        state=torch.zeros(shape[1], model.state_size),
        first=torch.zeros(shape, dtype=torch.bool),
        masks=None,
        actions=torch.zeros(*shape, codec.width),
        outputs=torch.zeros(*shape, codec.options + 2 * codec.reals),
        truncated=torch.zeros(shape, dtype=torch.bool),
    )
