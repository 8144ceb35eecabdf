"""What can play an env besides a `Policy`: random moves, and a function of the user's."""

import contextlib
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from a3c.envs.actions import ActionCodec
from a3c.envs.observations import MASK_KEY, TimeStep, observation_parts
from a3c.envs.spaces import EnvInterface
from a3c.errors import ConfigError
from a3c.user_code import signature


class Player(Protocol):
    greedy: bool  # whether it takes the likeliest actions, where nobody says otherwise

    def _start(self, count: int) -> tuple[TimeStep, Any]:
        """A blank time step for `count` episodes, and its memory at their start, with a row for each."""

    def _choose(
        self, timestep: TimeStep, memory: Any, random: np.random.Generator | None
    ) -> tuple[NDArray[np.float32], Any]:
        """Action vectors, the likeliest if `random` is None, and the memory after them."""


class RandomPlayer:
    """Its legal actions are all equally likely."""

    greedy = False

    def __init__(self, interface: EnvInterface) -> None:
        self.parts, self.codec = observation_parts(interface.observation, "auto"), ActionCodec(interface.action)

    def _start(self, count: int) -> tuple[TimeStep, Any]:
        return TimeStep.blank(self.parts, self.codec, count), np.zeros(count)

    def _choose(self, timestep: TimeStep, memory: Any, random: np.random.Generator | None) -> tuple[Any, Any]:
        codec, random = self.codec, random or np.random.default_rng(0)
        scores = np.where(timestep.mask, random.random(timestep.mask.shape), -1)
        choices = [piece.argmax(1) for piece in np.split(scores, codec.offsets[1:], 1)] if codec.choices else []
        return np.column_stack([*choices, random.uniform(-1, 1, (len(scores), codec.reals))]).astype(np.float32), memory


class FunctionPlayer(RandomPlayer):
    """Its function gets the env's own observation, and gives the env's own action."""

    def __init__(self, interface: EnvInterface, function: Callable[..., Any], role: str = "function") -> None:
        super().__init__(interface)
        self._function, self._role, self._takes_mask = function, role, False
        with contextlib.suppress(ValueError):  # some built-in functions have no signature
            self._takes_mask = "mask" in signature(function).parameters

    def act(self, observation: Any, mask: Any, timestep: TimeStep, row: int) -> Any:
        """`mask` is as the env gave it, outside its observation."""
        if mask is None and timestep.mask_parts:
            mask = observation[MASK_KEY]
        action = self._function(observation, mask=mask) if self._takes_mask else self._function(observation)
        if not self.codec.allows(action, timestep.mask[row]):
            raise ConfigError(
                f"the {self._role} chose {action!r:.60}, which is no legal action. Return a member of action_space "
                "and, if the env has masks, take an argument `mask` and follow it."
            )
        return action
