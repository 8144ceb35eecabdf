"""Rollouts for the on-policy algorithms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from a3c.experience.actor import Actor
from a3c.model.actor_critic import ActorCritic
from a3c.model.inputs import Inputs
from a3c.model.reflex import Reflex, for_acting


@dataclass(frozen=True)
class Rollout:
    """T steps of B envs. Its tensors are overwritten by the next rollout."""

    inputs: Inputs  # [T, B, ...]
    state: Tensor  # [B, state_size], before the first step
    first: Tensor  # [T, B], set where an episode starts
    masks: Tensor | None  # [T, B, options]
    actions: Tensor  # [T, B, width]
    outputs: Tensor  # [T, B, ...], of the policy that acted
    values: Tensor  # [T + 1, B], on the CPU, as are the next two
    rewards: Tensor  # [T, B], in the learner's units; at a time limit, plus gamma * V(final observation)
    discounts: Tensor  # [T, B]; gamma, or 0 where an episode ended


class Collector:
    def __init__(self, actor: Actor, model: ActorCritic, length: int, keep_maps: bool) -> None:
        """`keep_maps` is for those who learn from a rollout with the very weights that acted."""
        self._actor, self._model, self._length = actor, model, length
        self._acting = for_acting(model)
        codec, shape = actor.featurizer.actions, (length, actor.envs.count)
        self._state = torch.zeros(actor.envs.count, model.state_size, device=actor.device)
        self._inputs = actor.featurizer.empty(length + 1, actor.envs.count)
        if keep_maps and isinstance(self._acting, Reflex):
            self._inputs = self._inputs._replace(maps=self._acting.empty_maps(length + 1, actor.envs.count))
        self._inputs_at = [self._inputs.at(time) for time in range(length + 1)]
        self._first = np.zeros(shape, bool)
        self._masks = np.ones((*shape, codec.options), bool)
        self._actions = np.zeros((*shape, codec.width), np.float32)
        self._outputs = np.zeros((*shape, codec.options + 2 * codec.reals), np.float32)

    @torch.no_grad()
    def collect(self) -> Rollout | None:
        """The next rollout of the model as it is now; None if the run stops first."""
        actor, model, envs, length = self._actor, self._model, self._actor.envs, self._length
        situation, device = envs.situation, actor.device
        start = state = self._state
        rewards, final_values, ends = np.zeros((3, length, envs.count))
        values: list[Any] = []
        for time in range(length):
            if actor.monitor.stopping():
                return None
            inputs = actor.featurizer(situation, self._inputs_at[time]).to(device)
            outputs, value, state = self._acting.act(inputs, state)
            values.append(value)
            self._outputs[time] = outputs.cpu().numpy()
            self._first[time], self._masks[time] = situation.first, situation.mask
            self._actions[time] = actor.choose(model.distribution, self._outputs[time])
            actor.step(self._actions[time])
            rewards[time], ends[time] = envs.rewards, envs.life_lost
            if envs.ended:
                if cut := [row for row in envs.ended if envs.truncated[row] and not envs.life_lost[row]]:
                    final = actor.featurizer(situation.take(cut)).to(device)
                    final_values[time, cut] = model.value(final, state[cut]).cpu().numpy()
                ends[time, envs.ended] = 1
                if model.state_size:
                    state[envs.ended] = 0
                envs.restart()
        self._state = state

        last = actor.featurizer(situation, self._inputs_at[length]).to(device)
        inputs = self._inputs.to(device)
        if values[0] is None:
            stacked = model.value(inputs.map(lambda tensor: tensor.flatten(0, 1)), state).view(length + 1, -1)
        else:
            stacked = torch.stack([*values, self._acting.value(last, state)])
        actor.exchange_statistics()
        return Rollout(
            inputs=inputs.at(slice(length)),
            state=start,
            first=torch.from_numpy(self._first).to(device),
            masks=torch.from_numpy(self._masks).to(device) if envs.masked else None,
            actions=torch.from_numpy(self._actions).to(device),
            outputs=torch.from_numpy(self._outputs).to(device),
            values=stacked.cpu(),
            rewards=torch.from_numpy(actor.scaled(rewards) + actor.gamma * final_values).float(),
            discounts=torch.from_numpy(actor.gamma * (1 - ends)).float(),
        )
