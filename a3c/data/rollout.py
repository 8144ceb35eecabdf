"""Rollouts for the on-policy algorithms."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from a3c.data.actor import Actor
from a3c.networks.custom import Inputs, Unpacker
from a3c.networks.numpy_policy import NumpyPolicy, for_acting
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
    masks: Tensor | None  # [T, B, options], the legal ones
    actions: Tensor  # [T, B, width]: an index for each discrete part, then the reals
    outputs: Tensor  # [T, B, ...], of the policy that acted
    log_probabilities: Tensor = _LATER  # [T, B], of the actions under that policy
    rewards: Tensor  # [T, B], in the learner's units
    discounts: Tensor  # [T, B]; gamma, or 0 where an episode ended
    truncated: Tensor  # [T, B], set where a time limit ended it
    values: Tensor  # [T, B]
    bootstrap_values: Tensor  # [T, B]: the next observation's value at a time limit and at the last step; else 0
    advantages: Tensor = _LATER  # [T, B]; None until `prepare` has returned
    returns: Tensor = _LATER  # [T, B], the critic's targets; likewise
    _features: Features = field(repr=False)
    _next_features: Features = field(default=_LATER, repr=False)
    _unrolled: tuple[Tensor, Tensor] | None = field(default=None, repr=False)  # with gradients, at the present weights
    _exact_rewards: NDArray[np.float64] = field(default=_LATER, repr=False)


def select(rollout: Rollout, columns: Tensor) -> Rollout:
    """Those of the B columns."""
    return _mapped(rollout, lambda tensor: tensor.index_select(1, columns), rollout.state.index_select(0, columns))


def single_steps(rollout: Rollout) -> Rollout:
    """As one step of T * B envs, unless the network's memory needs its envs' sequences whole."""
    if rollout.state.shape[1] and rollout._features.traces is None:
        return rollout
    state = rollout.state.new_zeros(rollout.first.numel(), 0)
    return _mapped(rollout, lambda tensor: tensor.flatten(0, 1)[None], state)


def rewards_with_time_limits(rollout: Rollout, gamma: float) -> Tensor:
    """With gamma * V(final observation) added at each time limit, after which every end is just a discount of 0."""
    if not rollout.truncated.cpu().numpy().any():
        return rollout.rewards
    rewards = rollout.rewards.cpu().numpy()
    if (exact := rollout._exact_rewards) is not None:
        rewards = np.where(rewards == exact.astype(np.float32), exact, rewards)  # the sum is rounded only once
    final = rollout.bootstrap_values.where(rollout.truncated, 0).double().cpu().numpy()
    return torch.from_numpy(rewards + gamma * final).float()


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

    return Rollout(**each(vars(rollout) | {"state": None, "_next_features": None}) | {"state": state})


class Collector:
    """Its buffers serve one rollout after another. Only a user's worker gets copies, and the nested observations."""

    def __init__(
        self, actor: Actor, model: OnPolicyModel, length: int, keep_maps: bool, unpacker: Unpacker | None
    ) -> None:
        """`keep_maps` is for those who learn from a rollout with the very weights that acted; `unpacker`, for users."""
        self._actor, self._model, self._length, self._unpacker = actor, model, length, unpacker
        self._acting = for_acting(model)
        codec, shape = actor.preprocessor.actions, (length, actor.envs.count)
        self._state = torch.zeros(actor.envs.count, model.state_size, device=actor.device)
        self._features = actor.preprocessor.empty(length + 1, actor.envs.count)
        if keep_maps and isinstance(self._acting, NumpyPolicy):
            self._features = self._features._replace(maps=self._acting.empty_maps(length + 1, actor.envs.count))
        self._features_at = [self._features.at(time) for time in range(length + 1)]
        self._next_features = actor.preprocessor.empty(*shape) if unpacker else None
        self._first = np.zeros(shape, bool)
        self._masks = np.ones((*shape, codec.options), bool)
        self._actions = np.zeros((*shape, codec.width), np.float32)
        self._outputs = np.zeros((*shape, codec.options + 2 * codec.reals), np.float32)

    @torch.no_grad()
    def collect(self, choose: Callable[[Tensor], Tensor]) -> Rollout | None:
        """The next rollout of the model as it is now; None if the run stops first."""
        actor, model, envs, length = self._actor, self._model, self._actor.envs, self._length
        timestep, device = envs.timestep, actor.device
        start = state = self._state
        rewards, ends = np.zeros((2, length, envs.count))
        bootstrap, truncated = np.zeros(ends.shape, np.float32), np.zeros(ends.shape, bool)
        values: list[Any] = []
        states = []
        for time in range(length):
            if actor.monitor.stopping():
                return None
            features = actor.preprocessor(timestep, self._features_at[time]).to(device)
            states.append(state)
            outputs, value, state = self._acting.act(features, state)
            values.append(value)
            self._outputs[time] = outputs.cpu().numpy()
            self._first[time], self._masks[time] = timestep.first, timestep.mask
            self._actions[time] = choose(outputs).cpu().numpy()
            actor.step(self._actions[time])
            rewards[time], ends[time] = envs.rewards, envs.life_lost
            if self._next_features:
                actor.preprocessor(timestep, self._next_features.at(time))
            if actor.ended:
                if cut := [row for row in actor.ended if envs.truncated[row] and not envs.life_lost[row]]:
                    final = actor.preprocessor(timestep.take(cut)).to(device)
                    bootstrap[time, cut], truncated[time, cut] = model.value(final, state[cut]).cpu().numpy(), True
                ends[time, actor.ended] = 1
                if model.state_size:
                    state[actor.ended] = 0
                actor.restart()
        self._state = state

        last = actor.preprocessor(timestep, self._features_at[length]).to(device)
        features = self._features.to(device)
        if model.traces:
            features = features._replace(traces=torch.stack([*states, state]))
        if values[0] is None:
            stacked = model.value(features.map(lambda tensor: tensor.flatten(0, 1)), state).view(length + 1, -1)
        else:
            stacked = torch.stack([*values, self._acting.value(last, state)])
        np.copyto(bootstrap[-1], stacked[-1].cpu().numpy(), where=ends[-1] == 0)
        actor.exchange_statistics()
        scaled = actor.scaled(rewards)
        return Rollout(
            **self._seen(features.at(slice(length))),
            state=start,
            first=self._tensor(self._first),
            masks=self._tensor(self._masks) if timestep.masked else None,
            actions=self._tensor(self._actions),
            outputs=self._tensor(self._outputs),
            rewards=self._tensor(scaled.astype(np.float32)),
            discounts=self._tensor((actor.gamma * (1 - ends)).astype(np.float32)),
            truncated=self._tensor(truncated),
            values=stacked[:-1],
            bootstrap_values=self._tensor(bootstrap),
            _exact_rewards=scaled,
        )

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        tensor = torch.from_numpy(array.copy() if self._unpacker else array)
        return tensor if self._state.is_cpu else tensor.to(self._state.device)

    def _seen(self, features: Features) -> dict[str, Any]:
        if not (self._unpacker and self._next_features):
            return {"_features": features}
        return observed(self._unpacker, features.map(torch.clone), self._next_features.to(self._actor.device))


def observed(unpacker: Unpacker, features: Features, next_features: Features) -> dict[str, Any]:
    """The fields of a `Rollout` that hold observations."""
    inputs, following = unpacker.inputs(features), unpacker.observation(next_features, 0)
    nested = {"inputs": inputs, "observations": inputs.observation, "next_observations": following}
    return {"_features": features, "_next_features": next_features, **nested}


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
