"""A trained model that acts on raw observations, one env at a time."""

from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from a3c.errors import ConfigError, EnvError
from a3c.experience.recipe import Recipe
from a3c.model.blueprint import Blueprint
from a3c.model.reflex import for_acting
from a3c.model.situation import Situation


@dataclass(frozen=True)
class State:
    """What a policy remembers within an episode. Acting makes a new one and leaves the old one as it was."""

    situation: Situation
    actions: Any
    core: Tensor


class Policy:
    """What `a3c.load` returns. It takes observations as the env gives them, and normalises them itself."""

    def __init__(self, blueprint: Blueprint, env: dict[str, Any], device: str = "cpu") -> None:
        self._blueprint, self._env, self._device = blueprint, env, torch.device(device)
        self._recipe: Recipe | None = None  # where the user has given the env again
        self._featurizer = blueprint.featurizer()
        with torch.random.fork_rng(devices=[]):  # the caller's random stream is not ours to advance
            self._model = blueprint.model().to(self._device)
        self._acting = for_acting(self._model)
        self._random = np.random.default_rng()

    def act(
        self, observation: Any, state: State | None = None, greedy: bool = True, *, reward: Any = None, mask: Any = None
    ) -> tuple[Any, State]:
        """The action, and the state to pass with the next observation.

        Args:
            observation: of one env, not a batch.
            state: None at the start of an episode.
            greedy: take the likeliest action, not a random draw.
            reward: the reward that came with `observation`, if the network takes `previous_reward`.
            mask: the legal actions, if the env has masks.
        """
        situation, core = self._situation(observation, state, reward, mask)
        outputs, core = self._outputs(situation, core)
        legal = None if mask is None else situation.mask
        actions = self._model.distribution.sample(outputs.numpy(), legal, None if greedy else self._random)
        return self._featurizer.actions.decode(actions)[0], State(situation, actions, core)

    def value(self, observation: Any, state: State | None = None, *, reward: Any = None, mask: Any = None) -> float:
        """The discounted return that the critic expects, in the env's units (clipped ones, if it learned
        from clipped rewards)."""
        situation, core = self._situation(observation, state, reward, mask, need_mask=False)
        legal = torch.from_numpy(situation.mask).to(self._device)
        with torch.no_grad():
            value = float(self._model.value(self._featurizer(situation).to(self._device), core, legal))
        return value * (self._featurizer.normalizer.return_size if self._blueprint.algorithm.rewards == "scale" else 1)

    def probabilities(
        self, observation: Any, state: State | None = None, *, reward: Any = None, mask: Any = None
    ) -> Any:
        """The probability of each option, nested as the action is: an array for a Discrete, a tuple of arrays
        for a MultiDiscrete or MultiBinary, None for a Box."""
        situation, core = self._situation(observation, state, reward, mask)
        outputs, distribution = self._outputs(situation, core)[0], self._model.distribution
        every = distribution.log_probabilities(outputs, torch.from_numpy(situation.mask))
        return self._featurizer.actions.by_leaf(distribution.unpadded(every).exp()[0].numpy())

    def make_env(self, **kwargs: Any) -> gym.Env[Any, Any]:
        """The env that the policy was trained on, with the same preprocessing; `kwargs` go to it too."""
        return self._env_recipe(None, kwargs).make()

    def _env_recipe(self, env: Any, kwargs: dict[str, Any] | None) -> Recipe:
        if env is not None or self._recipe is None:
            return Recipe.from_data(self._env, env, kwargs)
        return replace(self._recipe, kwargs={**self._recipe.kwargs, **(kwargs or {})})

    def _outputs(self, situation: Situation, core: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            outputs, _, core = self._acting.act(self._featurizer(situation).to(self._device), core)
        return outputs.cpu(), core

    def _situation(
        self, observation: Any, state: State | None, reward: Any, mask: Any, need_mask: bool = True
    ) -> tuple[Situation, Tensor]:
        featurizer = self._featurizer
        if state is None:
            situation, core = (featurizer.situation(1), torch.zeros(1, self._model.state_size, device=self._device))
        elif isinstance(state, State):
            situation, core = state.situation.take([0]), state.core
            situation.advance(state.actions)
            if self._blueprint.network.previous_reward:
                if reward is None:
                    raise ConfigError("this policy takes the previous reward: pass reward= after the first step.")
                situation.previous_reward[:] = reward
        else:
            raise ConfigError(f"state must be None or what `act` returned last, not {state!r:.60}.")
        situation.see(0, featurizer.parts, observation)
        if fault := situation.fault(featurizer.parts):
            raise EnvError(fault[1])
        if mask is None and need_mask and self._blueprint.interface.masked and featurizer.actions.choices:
            raise ConfigError(
                "this policy was trained with action masks, and may choose an illegal action without one. "
                "Pass mask=info['action_mask'] or mask=env.action_masks()."
            )
        situation.mask[:] = (
            True if mask is None or not featurizer.actions.choices else featurizer.actions.read_mask(mask)
        )
        return situation, core
