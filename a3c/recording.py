"""`record`: the episodes of a function or a policy, in the form that `train` takes as demonstrations."""

import contextlib
import copy
import functools
import operator
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from a3c.envs.actions import ActionCodec
from a3c.envs.episodes import Observer, play
from a3c.envs.handle import EnvHandle
from a3c.envs.observations import MASK_KEY
from a3c.envs.spaces import Description, leaves, nest
from a3c.errors import ConfigError, EnvError
from a3c.files import output_path
from a3c.policy import Episodes, Policy, open_for_player, staying_in_place
from a3c.storage.episode_files import write_episodes


def record(
    policy: Policy | str | os.PathLike[str] | Callable[..., Any],
    env: Any = None,
    episodes: int = 20,
    seed: int = 10_000,
    *,
    greedy: bool | None = None,
    env_kwargs: dict[str, Any] | None = None,
    max_steps: int | None = None,
    output: str | os.PathLike[str] | None = None,
) -> list[dict[str, Any]]:
    """Plays as `evaluate` does, and returns a dict with Minari's fields for each episode.

    Args:
        seed: episode i is reset with `seed + i`. The default keeps clear of the episodes that `evaluate` plays.
        output: an .npz file to write them to as well, which `demonstrations=` takes too.
    """
    request = Episodes(episodes=episodes, seed=seed, max_steps=max_steps)
    path = None if output is None else output_path(output, "recording", (".npz",))
    with staying_in_place():
        player, handle = open_for_player(policy, env, env_kwargs, request.seed, "record")
        with contextlib.closing(handle.env):
            if handle.kind != "single":
                raise ConfigError(
                    "record takes a single Gymnasium env. Give it one; or write the episodes of each env or agent "
                    "yourself, as dicts."
                )
            recorder = _Recorder(handle)
            greedy = player.greedy if greedy is None else greedy
            play(player, [handle], greedy=greedy, observer=recorder, **request.values())
            recorder.end_episode()
    if path:
        write_episodes(path, recorder.episodes, handle.interface())
    return recorder.episodes


class _Recorder(Observer):
    """An observer is not shown the actions, so it also stands in for the handle's `step`."""

    def __init__(self, handle: EnvHandle) -> None:
        self._handle, self._interface = handle, handle.interface()
        self._codec, self._masked = ActionCodec(self._interface.action), False
        self.episodes: list[dict[str, Any]] = []
        self._observations: list[Any] = []
        self._masks: list[Any] = []
        self._steps: list[tuple[Any, float, bool, bool]] = []
        self._step, handle.step = handle.step, self._recorded_step  # type: ignore[method-assign]

    def _recorded_step(self, action: Any) -> tuple[Any, float, bool, bool]:
        kept, result = copy.deepcopy(action), self._step(action)  # an env may change the action, or reuse its arrays
        self._steps.append((kept, *result[1:]))
        return result

    def saw(self, observation: Any) -> None:
        if not self._handle.length:
            self.end_episode()
        self._observations.append(copy.deepcopy(observation))
        self._masks.append(self._legal())

    def _legal(self) -> Any:
        with contextlib.suppress(EnvError):  # only after the last step: elsewhere, playing has raised
            if (mask := self._handle.mask()) is not None and self._codec.choices:
                self._masked = True
                return self._codec.read_mask(mask)
        return np.ones(self._codec.options, bool)

    def end_episode(self) -> None:
        if not self._steps:
            return
        actions, rewards, terminations, truncations = zip(*self._steps, strict=True)
        episode = {
            "observations": _stacked(self._interface.observation, self._observations),
            "actions": _stacked(self._interface.action, actions),
            "rewards": np.array(rewards),
            "terminations": np.array(terminations),
            "truncations": np.array([*truncations[:-1], not terminations[-1]]),  # also where `max_steps` cut it short
        }
        self.episodes.append(episode | ({"infos": {MASK_KEY: np.array(self._masks)}} if self._masked else {}))
        self._observations, self._masks, self._steps = [], [], []


def _stacked(space: Description, values: Any) -> Any:
    """The space's own nesting, with an array [steps, ...] for each leaf."""
    columns = (
        np.array(
            [np.reshape(functools.reduce(operator.getitem, leaf.keys, value), leaf.shape) for value in values],
            leaf.dtype,
        )
        for leaf in leaves(space, "")
    )
    return nest(space, columns)
