"""Rollouts from envs that are not in lock-step."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from a3c.data.actor import Actor
from a3c.data.rollout import Rollout, observed
from a3c.networks.custom import Unpacker
from a3c.networks.numpy_policy import for_acting
from a3c.networks.preprocessor import Features
from a3c.networks.spec import OnPolicyModel


class SegmentCollector:
    """Each row fills a segment of T of its own steps, at its own pace. The first B that are full make a rollout.

    So a rollout has no gaps, and a loss needs no mask. A segment may span updates; it keeps the outputs that acted.
    """

    def __init__(self, actor: Actor, model: OnPolicyModel, length: int, unpacker: Unpacker | None) -> None:
        self._actor, self._model, self._length, self._unpacker = actor, model, length, unpacker
        self._acting = for_acting(model)
        codec, count = actor.preprocessor.actions, actor.envs.count
        shape = length, 3 * count  # one for each row, and fewer than two rollouts of full ones
        self._segments, self._times = np.arange(count), np.zeros(count, np.intp)  # where each row writes next
        self._full: list[int] = []
        self._free = list(range(count, 3 * count))
        self._state = torch.zeros(count, model.state_size, device=actor.device)
        self._states = np.zeros((length if model.traces else 1, shape[1], model.state_size), np.float32)
        self._features = actor.preprocessor.empty(*shape)
        self._next_features = actor.preprocessor.empty(*shape) if unpacker else None
        self._first, self._ends, self._truncated = np.zeros((3, *shape), bool)
        self._values, self._bootstrap = np.zeros((2, *shape), np.float32)
        self._rewards, self._valued = np.zeros(shape), False
        self._masks = np.ones((*shape, codec.options), bool)
        self._actions = np.zeros((*shape, codec.width), np.float32)
        self._outputs = np.zeros((*shape, codec.options + 2 * codec.reals), np.float32)

    @torch.no_grad()
    def collect(self, choose: Callable[[Tensor], Tensor]) -> Rollout | None:
        """None if the run stops first."""
        actor, count = self._actor, self._actor.envs.count
        while len(self._full) < count:
            if actor.monitor.stopping():
                return None
            rows = actor.gather()
            actor.step(self._act(rows, choose) if len(rows) else self._actions[0, :0])
            if len(actor.stepped):
                self._record(actor.stepped)
            actor.restart()
        taken, self._full = self._full[:count], self._full[count:]
        self._free += taken
        actor.exchange_statistics()
        return self._rollout(taken)

    def _act(self, rows: NDArray[np.intp], choose: Callable[[Tensor], Tensor]) -> NDArray[np.float32]:
        timestep, index = self._actor.timestep, torch.from_numpy(rows)
        at = times, segments = self._times[rows], self._segments[rows]
        features, state = self._actor.preprocessor(timestep), self._state[index]
        _write(self._features, at, features)
        kept = times < len(self._states)
        self._states[times[kept], segments[kept]] = state.cpu().numpy()[kept]
        outputs, values, self._state[index] = self._acting.act(features.to(self._actor.device), state)
        if values is not None:
            self._values[at], self._valued = values.cpu().numpy(), True
        self._outputs[at], self._first[at], self._masks[at] = outputs.cpu().numpy(), timestep.first, timestep.mask
        self._actions[at] = actions = choose(outputs).cpu().numpy()
        return actions

    def _record(self, rows: NDArray[np.intp]) -> None:
        actor, envs = self._actor, self._actor.envs
        at = times, segments = self._times[rows], self._segments[rows]
        ends = (envs.terminated[rows] | envs.life_lost[rows]) | (cut := envs.truncated[rows] & ~envs.life_lost[rows])
        full = times == self._length - 1
        self._rewards[at], self._ends[at], self._truncated[at], self._bootstrap[at] = envs.rewards[rows], ends, cut, 0
        if self._next_features:
            _write(self._next_features, at, actor.preprocessor(envs.timestep.take(rows)))
        if (wanted := cut | (full & ~ends)).any():
            final = actor.preprocessor(envs.timestep.take(rows[wanted])).to(actor.device)
            values = self._model.value(final, self._state[torch.from_numpy(rows[wanted])])
            self._bootstrap[times[wanted], segments[wanted]] = values.cpu().numpy()
        if actor.ended and self._model.state_size:
            self._state[torch.tensor(actor.ended)] = 0
        self._times[rows] = (times + 1) % self._length
        if filled := segments[full].tolist():
            self._full += filled
            self._segments[rows[full]], self._free = self._free[: len(filled)], self._free[len(filled) :]

    def _rollout(self, segments: list[int]) -> Rollout:
        actor, index = self._actor, torch.tensor(segments)

        def tensor(array: NDArray[Any]) -> Tensor:
            return torch.from_numpy(array).index_select(1, index).to(actor.device)

        def taken(features: Features) -> Features:
            return features.map(lambda each: each.index_select(1, index)).to(actor.device)

        features, states, ends = taken(self._features), tensor(self._states), tensor(self._ends)
        if self._model.traces:
            features = features._replace(traces=states)
        if self._valued:
            values = tensor(self._values)
        else:
            values = self._model.value(features.map(lambda each: each.flatten(0, 1)), states[0]).view(ends.shape)
        seen: dict[str, Any] = {"_features": features}
        if self._unpacker and self._next_features:
            seen = observed(self._unpacker, features, taken(self._next_features))
        scaled = actor.scaled(self._rewards[:, segments])
        return Rollout(
            **seen,
            state=states[0],
            first=tensor(self._first),
            masks=tensor(self._masks) if actor.envs.timestep.masked else None,
            actions=tensor(self._actions),
            outputs=tensor(self._outputs),
            rewards=torch.from_numpy(scaled.astype(np.float32, "C")).to(actor.device),
            discounts=actor.gamma * (~ends).float(),
            truncated=tensor(self._truncated),
            values=values,
            bootstrap_values=tensor(self._bootstrap),
            _exact_rewards=scaled,
        )


def _write(buffers: Features, at: tuple[NDArray[np.intp], NDArray[np.intp]], features: Features) -> None:
    for buffer, values in zip((buffers.vector, *buffers.images), (features.vector, *features.images), strict=True):
        buffer.numpy()[at] = values.numpy()
