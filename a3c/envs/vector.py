"""A Gymnasium vector env as a batch. Only rows whose episodes end are ever visited one by one."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from a3c.envs.actions import row_of
from a3c.envs.batch import Batch
from a3c.envs.compatibility import layers, without_window
from a3c.envs.handle import EnvHandle, call_method, plain
from a3c.envs.observations import LARGEST, MASK_KEY, TimeStep
from a3c.envs.source import EnvSource
from a3c.errors import ConfigError, EnvError


class VectorHandle(EnvHandle):
    kind = "vector"

    def __init__(self, source: EnvSource, index: int, seed: int | None, env: Any) -> None:
        innermost = layers(env)[-1]
        self._remote = isinstance(innermost, gym.vector.AsyncVectorEnv)
        self._envs = [layers(each) for each in getattr(innermost, "envs", ())]
        if windows := self._remote and source.headless and innermost.render_mode == "human":
            _restart_without_windows(innermost)
        super().__init__(source, index, seed, env)
        self.kept_from_window |= windows
        self.rows, self.mode = int(env.num_envs), _autoreset_mode(self.layers)
        self._masks: Callable[[], Any] | None = None

    def reset(self, seed: int | None = None) -> Any:
        """Every row. It returns the first one's observation."""
        self.observations, info = self.env.reset(seed=self._begin(seed))
        self.take_info(info)
        if self.episodes == 1:
            self._masks = self._mask_method()
        return self.observation(0)

    def take_info(self, info: Any) -> None:
        """A list, with an info for each env, becomes Gymnasium's dict of arrays."""
        if not isinstance(info, list | tuple):
            self.info = info
            return
        self.info = {}
        for row, each in enumerate(info):
            each = {"final_obs" if key == "terminal_observation" else key: value for key, value in each.items()}
            self.info = self.layers[-1]._add_info(self.info, each, row)

    def observation(self, row: int) -> Any:
        return row_of(self.observations, row)

    def mask(self) -> Any:
        """Of all rows."""
        if MASK_KEY in self.info or self._masks is None:
            return masks_in(self.info)
        return self._masks()

    def masks_of(self, rows: Sequence[int]) -> list[Any]:
        masks = self.mask()
        return [row_of(masks, row) for row in rows]

    def call(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """That of the vector env, or else of each env in it."""
        if self._owner(name) or not (self._envs or self._in_each(name)):
            super().call(name, args, kwargs)
        elif self._remote:
            self.layers[-1].call(name, *args, **kwargs)
        else:
            for each in self._envs:
                call_method(each, name, args, kwargs)

    def render(self) -> Any:
        pictures = self.env.render()
        return None if pictures is None else pictures[0]

    def located(self, fault: object) -> EnvError:
        return EnvError(f"the vector env at index {self.index}, after {self.length} steps: {fault}")

    def spaces(self) -> tuple[Any, Any]:
        if _is_supersuits(self.layers[-1]):
            return self.env.observation_space, self.env.action_space
        return self.env.single_observation_space, self.env.single_action_space

    def _limits(self) -> list[Any]:
        return [*super()._limits(), getattr(self.layers[-1], "max_episode_steps", None)]

    def _attributes(self, name: str) -> list[Any]:
        inside = self.layers[-1].call(name) if self._remote and self._in_each(name) else ()
        return [*super()._attributes(name), *inside]

    def _members(self) -> list[Any]:
        return [*self.layers, *(layer for env in self._envs for layer in env)]

    def _owner(self, name: str) -> Any:
        return next((layer for layer in self.layers if hasattr(layer, name)), None)

    def _in_each(self, name: str) -> bool:
        if self._remote:
            return all(self.layers[-1].call("has_wrapper_attr", name))
        return bool(self._envs) and any(hasattr(layer, name) for layer in self._envs[0])

    def _mask_method(self) -> Callable[[], Any] | None:
        name = "action_masks"
        if (owner := self._owner(name)) is not None:
            return lambda: np.asarray(masks() if callable(masks := getattr(owner, name)) else masks)
        return (lambda: list(self.layers[-1].call(name))) if self._in_each(name) else None


def _restart_without_windows(env: gym.vector.AsyncVectorEnv) -> None:
    """Nothing can set an attribute under the wrappers of an env in another process."""
    factories = [functools.partial(lambda make: without_window(make()), make) for make in env.env_fns]
    names = ("shared_memory", "copy", "context", "daemon", "worker", "observation_mode", "autoreset_mode")
    env.close()
    env.closed = False
    gym.vector.AsyncVectorEnv.__init__(env, factories, **{name: getattr(env, name) for name in names})


def _is_supersuits(env: Any) -> bool:
    """Those follow Stable-Baselines3's conventions: the spaces are one env's, and an end resets at once."""
    return type(env).__module__.startswith("supersuit.")


def _autoreset_mode(layers: list[Any]) -> AutoresetMode:
    """The outermost layer that declares one decides.

    Gymnasium's wrappers only repeat it. Its own envs may write it into metadata that all envs of a class share, so
    their attribute comes first.
    """
    if _is_supersuits(layers[-1]):
        return AutoresetMode.SAME_STEP
    wrappers = [each for each in layers[:-1] if not type(each).__module__.startswith("gymnasium.")]
    declared = []
    for layer in (*wrappers, layers[-1]):
        declared += [getattr(layer, "autoreset_mode", None), layer.metadata.get("autoreset_mode")]
    try:
        return AutoresetMode(next(filter(None, declared), None))
    except ValueError:
        raise ConfigError(
            "the vector env does not say how it resets. Set its metadata['autoreset_mode'] to one of "
            "gymnasium.vector.AutoresetMode's NEXT_STEP, SAME_STEP and DISABLED."
        ) from None


def masks_in(info: Mapping[str, Any]) -> Any:
    """Gymnasium fills in zeros for a row that gave none, but that allows every action."""
    masks, given = info.get(MASK_KEY), info.get(f"_{MASK_KEY}")
    if isinstance(masks, np.ndarray) and masks.dtype != object and given is not None and not given.all():
        masks = masks.copy()
        masks[~given] = 1
    return masks


class VectorBatch(Batch):
    """Where the next step does the resetting, a row sits that step out: it is neither ready nor received."""

    def __init__(self, timestep: TimeStep, info_keys: Sequence[str], beat: Callable[[], None]) -> None:
        super().__init__(timestep, info_keys, beat)
        self._returns, self._lengths = np.zeros(self.count), np.zeros(self.count, np.int64)
        self._idle = np.zeros(self.count, bool)
        self._tracked = {key: np.full(self.count, _UNSEEN, object) for key in info_keys}
        self._actions: Any = None

    def ready(self) -> NDArray[np.intp]:
        return np.flatnonzero(~self._idle)

    def begin(self, seed: int | None = None) -> None:
        self._handle: VectorHandle = self.handles[0]
        self.lockstep = self._handle.mode is not AutoresetMode.NEXT_STEP
        with self._handle.locating():
            self._handle.reset(seed)
            self._idle[:] = False
            self._start(np.arange(self.count))

    def send(self, actions: NDArray[np.float32], rows: Any = None) -> None:
        self.timestep.advance(actions, slice(None) if rows is None else rows)
        self._actions = self.timestep.codec.decode_batch(self.timestep.previous_action)

    def submit(self, actions: Sequence[Any], rows: Any) -> None:
        space, given = self._handle.spaces()[1], dict(zip(rows, actions, strict=True))
        every = [given[row] if row in given else space.sample() for row in range(self.count)]
        empty: Any = gym.vector.utils.create_empty_array(space, self.count)
        self._actions = gym.vector.utils.concatenate(space, every, empty)

    def receive(self) -> NDArray[np.intp]:
        handle, idle = self._handle, self._idle
        handle.length += 1
        with handle.locating():
            handle.observations, rewards, terminated, truncated, info = handle.env.step(self._actions)
            handle.take_info(info)
            self.rewards[:] = np.where(idle, 0, self._column("rewards", rewards))
            if not np.abs(self.rewards).max() < LARGEST:
                row = int(np.argmin(np.abs(self.rewards) < LARGEST))
                raise EnvError(f"the reward of row {row} is {self.rewards[row]}. Return finite numbers.")
            self.terminated[:] = np.logical_and(self._column("terminations", terminated), ~idle)
            self.truncated[:] = np.logical_and(self._column("truncations", truncated), ~(idle | self.terminated))
            ended = self.terminated | self.truncated
            self._returns += self.rewards
            self._lengths += 1
            self.timestep.see_batch(handle.observations, handle.mask(), last=ended)
            if handle.mode is AutoresetMode.SAME_STEP and ended.any():
                self._track(handle.info, ~ended)
                self._see_the_ends(ended)
            else:
                self._track(handle.info, ~idle)
            stepped = self.ready()
            if idle.any():
                self._start(np.flatnonzero(idle), seen=True)
                idle[:] = False
        self._beat()
        return stepped

    def reset(self, rows: Sequence[int]) -> None:
        handle = self._handle
        if handle.mode is AutoresetMode.NEXT_STEP:
            self._idle[rows] = True
            return
        with handle.locating():
            if handle.mode is AutoresetMode.DISABLED:
                handle.observations, info = handle.env.reset(options={"reset_mask": self._flags(rows)})
                handle.take_info(info)
            self._start(np.asarray(rows, np.intp))

    def episode(self, env: int) -> tuple[float, int, dict[str, Any]]:
        info = {key: plain(values[env]) for key, values in self._tracked.items() if values[env] is not _UNSEEN}
        return self._returns.item(env), self._lengths.item(env), info

    def _located(self, row: int, fault: object) -> EnvError:
        return self._handle.located(f"in row {row}, {fault}")

    def _start(self, rows: NDArray[np.intp], seen: bool = False) -> None:
        """The handle holds these rows' first observations."""
        handle = self._handle
        if not seen:
            self.timestep.see_batch(handle.observations, handle.mask(), rows)
        self.timestep.first[rows], self._returns[rows], self._lengths[rows] = True, 0, 0
        if self._tracked:
            for values in self._tracked.values():
                values[rows] = _UNSEEN
            self._track(handle.info, self._flags(rows))

    def _see_the_ends(self, ended: NDArray[np.bool_]) -> None:
        """The env has given these rows' next first observations, and their last ones in its info."""
        info = self._handle.info
        if (observations := info.get("final_obs")) is None:
            raise EnvError("an episode ended, but info has no 'final_obs'. In SAME_STEP mode, give it.")
        final = info.get("final_info")
        final = final if isinstance(final, Mapping) else {}
        masks = masks_in(final)
        for row in np.flatnonzero(ended).tolist():
            self.timestep.see(row, row_of(observations, row), row_of(masks, row), last=True)
        self._track(final, ended)

    def _track(self, info: Mapping[str, Any], rows: NDArray[np.bool_]) -> None:
        for key, values in self._tracked.items():
            if key in info:
                given = np.flatnonzero(rows & info.get(f"_{key}", True))
                if isinstance(info[key], np.ndarray) and info[key].shape == (self.count,):
                    values[given] = info[key][given]
                else:
                    for row in given.tolist():
                        values[row] = info[key] if np.isscalar(info[key]) else row_of(info[key], row)

    def _flags(self, rows: Any) -> NDArray[np.bool_]:
        flags = np.zeros(self.count, bool)
        flags[rows] = True
        return flags

    def _column(self, name: str, values: Any) -> NDArray[Any]:
        if (column := np.asarray(values)).size != self.count or column.dtype.kind not in "biuf":
            raise EnvError(f"the {name} are {values!r:.60}. Return a number for each of the {self.count} envs.")
        return column.reshape(self.count)


_UNSEEN = object()
