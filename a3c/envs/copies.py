"""An env object as a factory of independent copies."""

import io
import pickle
from typing import Any

import gymnasium as gym

from a3c import user_code
from a3c.envs.compatibility import kind_of, layers
from a3c.errors import ConfigError

_AS_IT_IS: Any = object()


class EnvCopies:
    """The env as it stands now. Later changes to the original reach no copy."""

    def __init__(self, env: Any) -> None:
        name = type(env).__name__
        pickler = _Pickler(file := io.BytesIO())
        try:
            pickler.dump(env)
        except Exception:
            cause = pickler.refusal or user_code.unsendable(env) or "it cannot be pickled"
            raise ConfigError(
                f"this {name} cannot be copied faithfully: {cause}. "
                f"Pass a function that builds it, as in lambda: {_call_that_builds(env)}."
            ) from None
        self._content, self._classes = file.getvalue(), list(pickler.classes)
        self.notes = pickler.notes
        self.opens_window = any(isinstance(layer, gym.wrappers.HumanRendering) for layer in layers(env))

    def __call__(self, render_mode: str | None = _AS_IT_IS) -> Any:
        """Given a `render_mode`, the copy has that one, and no wrapper that opens a window."""
        unpickler = _Unpickler(io.BytesIO(self._content))
        unpickler.classes = self._classes
        env = unpickler.load()
        if render_mode is _AS_IT_IS:
            return env
        env = _without_window(env)
        *wrappers, innermost = layers(env)
        for layer in (*(each for each in wrappers if "render_mode" in vars(each)), innermost):
            vars(layer)["render_mode"] = render_mode
        return env


def _call_that_builds(env: Any) -> str:
    if kind_of(env) == "agents":
        return "parallel_env(...)"
    *wrappers, innermost = (type(layer).__name__ for layer in layers(env))
    return f"{wrappers[0]}({innermost}(...))" if wrappers else f"{innermost}(...)"


def _without_window(env: Any) -> Any:
    if isinstance(env, gym.Wrapper):
        env.env = _without_window(env.env)
    return env.env if isinstance(env, gym.wrappers.HumanRendering) else env


class _Pickler(user_code.Pickler):
    """Classes are set aside: unpickling one of a script's in the same process would overwrite its attributes.

    `EzPickle` keeps only the constructor's arguments, so it is passed by. A registered env may still need it for
    what its constructor builds outside Python, such as a Box2D world; a note then names what is not copied.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.classes: dict[type, int] = {}
        self.notes: list[str] = []
        self.refusal = ""

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, type) and (
            getattr(value, "__module__", "") == "__main__" or "<locals>" in value.__qualname__
        ):
            return self.classes.setdefault(value, len(self.classes))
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
        self.notes.append(
            f"{kind.__name__}'s {', '.join(causes)} cannot be copied, so each copy has what its constructor builds. "
            "If you have changed any of those, pass a function that builds the env and changes it."
        )
        kept = {name: each for name, each in state.items() if name not in causes}
        return _constructed, (kind, value._ezpickle_args, value._ezpickle_kwargs), kept, None, None, _set_attributes


def _constructed(kind: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return kind(*args, **kwargs)


def _set_attributes(target: Any, state: dict[str, Any]) -> None:
    vars(target).update(state)


class _Unpickler(pickle.Unpickler):
    classes: list[type]

    def persistent_load(self, index: int) -> type:
        return self.classes[index]
