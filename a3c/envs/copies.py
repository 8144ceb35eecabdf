"""An env object as a factory of independent copies, and the trials that tell whether those are faithful."""

import contextlib
import copy
import io
import pickle
import random
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence as _alike  # it allows for rounding

from a3c import user_code
from a3c.envs.compatibility import kind_of, layers, modernised, without_window
from a3c.envs.observations import MASK_KEY
from a3c.errors import ConfigError

_AS_IT_IS: Any = object()
_TRIAL_STEPS, _TRIES = 30, 4  # a Box2D world that has been used does not always repeat an episode
_NO_STATE = ("env", "spec", "_cached_spec", "metadata", "render_mode", "_ezpickle_args", "_ezpickle_kwargs")
_WITH_TIMERS = ("MjData", "MujocoRenderer")  # which never come out equal; a reset clears the rest of them


class EnvCopies:
    """The env as it stands now. Later changes to the original reach no copy."""

    def __init__(self, env: Any) -> None:
        pickler = _Pickler(file := io.BytesIO())
        try:
            pickler.dump(env)
        except Exception:
            raise _refusal(env, pickler.refusal or user_code.unsendable(env) or "it cannot be pickled") from None
        self._content, self._aside = file.getvalue(), [kept for _, kept in pickler.aside.values()]
        self.opens_window = any(isinstance(layer, gym.wrappers.HumanRendering) for layer in layers(env))
        # This is the only case in which the original is stepped. Two copies that differ can prove nothing.
        seen = self._trial()[0] if pickler.doubt else None
        if seen and _alike(seen, self._trial()[0]) and not any(_alike(seen, _play(env)) for _ in range(_TRIES)):
            raise _refusal(env, f"a copy steps otherwise than the original, perhaps because {pickler.doubt}")

    def __call__(self, render_mode: str | None = _AS_IT_IS, seed: int | None = None) -> Any:
        """Given a `render_mode`, the copy has that and no window. Given a `seed`, its generators are its own."""
        unpickler, seeds = _Unpickler(io.BytesIO(self._content)), np.random.default_rng(seed)
        unpickler.aside = [
            kept if isinstance(kept, type) else copy.deepcopy(kept) if seed is None else _reseeded(kept, seeds)
            for kept in self._aside
        ]
        env = unpickler.load()
        return env if render_mode is _AS_IT_IS else without_window(env, render_mode)

    def are_like(self, build: Callable[[], Any]) -> bool:
        """Whether a copy and what `build` returns give the same from one seed, and then hold the same."""
        (seen, state), (theirs, their_state) = self._trial(), self._trial(build)
        return bool(seen) and _alike(seen, theirs) and state == their_state

    def _trial(self, build: Callable[[], Any] | None = None) -> tuple[list[Any], list[dict[str, Any]]]:
        with contextlib.suppress(Exception), contextlib.closing(build() if build else self(None)) as env:
            return _play(env), list(map(_state, layers(env)))
        return [], []  # the probe will tell what is wrong with it


def _state(layer: Any) -> dict[str, Any]:
    return {
        name: repr(value) if isinstance(value, gym.Space) else user_code.digest(value)
        for name, value in vars(layer).items()
        if name not in _NO_STATE and type(value).__name__ not in _WITH_TIMERS
    }


def _play(env: Any) -> list[Any]:
    """The observations and rewards of a few random steps, which are the same for every env."""
    seen, kind, states = list[Any](), kind_of(env), (random.getstate(), np.random.get_state())
    shown = [layer for layer in layers(env) if vars(layer).get("render_mode") == "human"]
    try:
        random.seed(0)
        np.random.seed(0)
        for layer in shown:
            layer.render_mode = None
        env = modernised(env)
        if kind == "turns":
            _take_turns(env, seen)
            return seen
        seen.append(copy.deepcopy(env.reset(seed=0)[0]))
        space = copy.deepcopy(env.action_space(env.agents[0]) if kind == "agents" else env.action_space)
        space.seed(0)
        for _ in range(_TRIAL_STEPS):
            result = env.step({name: space.sample() for name in env.agents} if kind == "agents" else space.sample())
            seen.append(copy.deepcopy((result[0], result[1] if kind == "agents" else np.array(result[1], float))))
            if not env.agents if kind == "agents" else np.any(result[2:-1]):
                break
    except Exception as error:  # a random action may be illegal
        seen.append(type(error).__name__)
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        for layer in shown:
            layer.render_mode = "human"
    return seen


def _take_turns(env: Any, seen: list[Any]) -> None:
    env.reset(seed=0)
    space = copy.deepcopy(env.action_space(env.agent_selection))
    space.seed(0)
    for _ in env.agent_iter(_TRIAL_STEPS):
        observation, reward, terminated, truncated, info = env.last()
        seen.append(copy.deepcopy((observation, reward)))
        mask = (observation if isinstance(observation, dict) else {}).get(MASK_KEY, info.get(MASK_KEY))
        env.step(None if terminated or truncated else space.sample(None if mask is None else np.int8(mask)))


def _reseeded(generator: Any, seeds: np.random.Generator) -> Any:
    seed, kind = int(seeds.integers(2**32)), type(generator)
    if isinstance(generator, np.random.Generator):
        return np.random.Generator(type(generator.bit_generator)(seed))
    return kind(generator.device).manual_seed(seed) if hasattr(generator, "manual_seed") else kind(seed)


def _refusal(env: Any, cause: str) -> ConfigError:
    *wrappers, innermost = (type(layer).__name__ for layer in layers(env))
    call = f"{wrappers[0]}({innermost}(...))" if wrappers else f"{innermost}(...)"
    if spec := getattr(layers(env)[-1], "spec", None):
        call = f"gymnasium.make({spec.id!r})"
    call = {"agents": "parallel_env(...)", "turns": "env(...)"}.get(kind_of(env), call)
    return ConfigError(
        f"this {type(env).__name__} cannot be copied faithfully: {cause}. Pass a function that builds it and makes any "
        f"changes to it, as in lambda: {call}."
    )


class _Pickler(user_code.Pickler):
    """Generators are set aside, to be seeded. So are a script's classes: unpickling one in the same process would
    overwrite its attributes.

    `EzPickle` keeps only the constructor's arguments, so it is passed by. A registered env may still need it for
    what its constructor builds outside Python, such as a Box2D world.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.aside: dict[int, tuple[int, Any]] = {}
        self.doubt = self.refusal = ""  # why a copy may not be faithful, and why there can be none

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, np.ndarray) and value.base is not None and not isinstance(value.base, bytes):
            self.doubt = self.doubt or "it keeps a view of other memory, which a copy holds as an array of its own"
        own = isinstance(value, type) and (
            getattr(value, "__module__", "") == "__main__" or "<locals>" in value.__qualname__
        )
        if own or user_code.is_generator(value):
            return self.aside.setdefault(id(value), (len(self.aside), copy.deepcopy(value)))[0]
        return None

    def reducer_override(self, value: Any) -> Any:
        if not any(kind.__name__ == "EzPickle" for kind in type(value).__mro__):
            return super().reducer_override(value)
        kind, state = type(value), vars(value)
        causes = {name: cause for name, each in state.items() if (cause := user_code.unsendable({name: each}))}
        if not causes:
            return object.__new__, (kind,), state, None, None, _set_attributes
        if getattr(value, "spec", None) is None:
            self.refusal = f"{next(iter(causes.values()))}, and EzPickle would drop its state"
            raise pickle.PicklingError
        self.doubt = f"its {', '.join(causes)} cannot be copied, and is built anew"
        kept = {name: each for name, each in state.items() if name not in causes}
        return _constructed, (kind, value._ezpickle_args, value._ezpickle_kwargs), kept, None, None, _set_attributes


def _constructed(kind: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return kind(*args, **kwargs | ({"render_mode": None} if kwargs.get("render_mode") == "human" else {}))


def _set_attributes(target: Any, state: dict[str, Any]) -> None:
    vars(target).update(state)


class _Unpickler(pickle.Unpickler):
    aside: list[Any]

    def persistent_load(self, index: int) -> Any:
        return self.aside[index]
