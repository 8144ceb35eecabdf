"""Frozen configs that check their own names, types and ranges."""

import annotationlib
import dataclasses
import functools
import math
import numbers
import os
import sys
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, cast

from a3c.errors import ConfigError, suggestion

# What Stable-Baselines3 and CleanRL call our settings. Nearness of spelling would mislead.
OTHER_NAMES = {
    **dict.fromkeys(("total_timesteps", "n_timesteps", "timesteps"), "steps"),
    **dict.fromkeys(("n_envs", "num_envs"), "envs_per_worker"),
    **{"verbose": "quiet", "progress_bar": "quiet", "tensorboard_log": "tensorboard", "callback": "callbacks"},
    **{"eval_freq": "eval_every", "n_eval_episodes": "eval_episodes", "policy_kwargs": "network"},
    **dict.fromkeys(("n_steps", "num_steps"), "rollout_length"),
    **dict.fromkeys(("n_epochs", "update_epochs"), "epochs"),
    **dict.fromkeys(("batch_size", "num_minibatches"), "minibatches"),
    **{"lr": "learning_rate", "ent_coef": "entropy_coefficient", "vf_coef": "value_coefficient"},
    **{"clip_coef": "clip_range", "normalize_advantage": "normalize_advantages"},
    **dict.fromkeys(("gradient_steps", "train_freq"), "updates_per_step"),
    **{"buffer_size": "replay_size", "learning_starts": "warmup_steps", "action_noise": "exploration_noise"},
    **{"target_update_interval": "target_interval", "exploration_final_eps": "final_epsilon"},
    **{"target_policy_noise": "target_noise", "net_arch": "hidden_size", "activation_fn": "activation"},
}
_TUPLE = "__tuple__"
_WORDS = {
    int: "a whole number",
    float: "a finite number",
    bool: "True or False",
    str: "text",
    dict: "a dict",
    tuple: "a list",
    types.NoneType: "None",
}


def setting(
    meaning: str,
    default: Any = None,
    *,
    least: float = -math.inf,
    above: float = -math.inf,
    most: float = math.inf,
    flag: bool = True,
) -> Any:
    """A config field. `meaning` is its help line; `flag=False` keeps it off the command line."""
    metadata = {"help": meaning, "least": least, "above": above, "most": most, "flag": flag}
    return dataclasses.field(default=default, metadata=metadata)


def setting_advice(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the setting that `name` may stand for."""
    names = list(valid)
    if (ours := OTHER_NAMES.get(name)) is None:
        return suggestion(name, names)
    return f"Here that is called {ours!r}{'' if ours in names else ', and belongs to another config or algorithm'}."


def check_names(given: Iterable[str], valid: Iterable[str], owner: str) -> None:
    names = list(valid)
    for name in given:
        if name not in names:
            raise ConfigError(f"{owner} has no setting {name!r}. {setting_advice(name, names)}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A field that still has its built-in default is unset, whatever its type says, and is filled before a run starts.

    A user's subclass may change defaults and add fields of plain data, with or without `@dataclass`.
    """

    def __init_subclass__(cls) -> None:
        """`gamma = 0.9` is a new default, which a dataclass would ignore for want of an annotation."""
        if bare := {name: field.type for name, field in cls.__dataclass_fields__.items() if name in vars(cls)}:
            cls.__annotations__ = bare | annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)

    def __new__(cls, *_: Any, **given: Any) -> Self:
        check_names(given, cls.names(), cls.__name__)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        built_in = self._built_in().__dataclass_fields__
        for name, value in self.values().items():
            if name not in built_in:
                self._check_own(name, value)
            else:
                value = _coerce(name, value, self.hints()[name])
                for item in value if isinstance(value, tuple) else (value,):
                    if isinstance(item, int | float):
                        _check_range(built_in[name], item)
                object.__setattr__(self, name, value)

    @classmethod
    def names(cls) -> list[str]:
        for each in reversed(cls.__mro__):
            if issubclass(each, Settings) and "__dataclass_fields__" not in vars(each):
                dataclasses.dataclass(frozen=True, kw_only=True)(each)
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    @functools.cache
    def hints(cls) -> dict[str, Any]:
        """What each built-in field may be given."""
        hints, fields = typing.get_type_hints(cls._built_in()), dataclasses.fields(cls._built_in())
        return {f.name: hints[f.name] | None if f.default is None else hints[f.name] for f in fields}

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.names()}

    def unset(self) -> set[str]:
        return {f.name for f in dataclasses.fields(self._built_in()) if getattr(self, f.name) == f.default}

    def given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.hints().keys() - self.unset()}

    def filled(self, defaults: Mapping[str, Any]) -> Self:
        """A copy whose unset fields are taken from `defaults`."""
        return dataclasses.replace(self, **{name: defaults[name] for name in self.unset() & defaults.keys()})

    def to_data(self) -> dict[str, Any]:
        """The built-in fields; and of a subclass, its name and its own fields."""
        own = self.values()
        data = {name: own.pop(name) for name in self.hints()}
        if type(self) is not self._built_in():
            data["subclass"] = {"name": type(self).__name__, "fields": to_plain(own)}
        return data

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        """A subclass is the one of its name and fields that this program defined last, or else a stand-in."""
        values = dict(data)
        if (subclass := values.pop("subclass", None)) is None:
            return cls(**values)
        name, own, family = subclass["name"], from_plain(subclass["fields"]), [cls]
        for each in family:
            family += each.__subclasses__()
        fitting = [each for each in family[1:] if each.__name__ == name and set(each.names()) == {*cls.names(), *own}]
        defined = [each for each in fitting if not hasattr(each, "_stands_in")]
        if not fitting:
            fields = {"__annotations__": dict.fromkeys(own, Any), "__module__": "__main__", "_stands_in": True}
            fitting.append(type(name, (cls,), fields))
        return (defined or fitting)[-1](**values, **own)

    @classmethod
    def _built_in(cls) -> type[Settings]:
        return next(each for each in cls.__mro__ if each.__module__.startswith("a3c."))

    def _check_own(self, name: str, value: Any) -> None:
        owner = type(self).__name__
        if hasattr(self._built_in(), name):
            raise ConfigError(f"{owner} has a field {name!r}, a name that its base class needs. Rename the field.")
        try:
            to_plain(value)
        except TypeError:
            raise ConfigError(
                f"{owner}.{name} is {value!r:.60}, which config.json cannot hold. Use Python's own numbers, text, "
                "None, lists, tuples and dicts, and keep other objects in your worker."
            ) from None


def to_plain(value: Any) -> Any:
    """Raises TypeError for what would not come back as it is: an enum, say, or NumPy's float64."""
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: to_plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        items = [to_plain(item) for item in value]
        return {_TUPLE: items} if type(value) is tuple else items
    if value is None or type(value) in (str, int, float, bool):
        return value
    raise TypeError


def from_plain(value: Any) -> Any:
    if isinstance(value, dict):
        items = {key: from_plain(item) for key, item in value.items()}
        return tuple(items[_TUPLE]) if _TUPLE in items else items
    return [from_plain(item) for item in value] if isinstance(value, list) else value


def options_of(hint: Any) -> tuple[Any, ...]:
    """The members of a union, or the type alone."""
    return typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)


def _coerce(name: str, value: Any, hint: Any) -> Any:
    """`value` as plain data of the hinted type: 1e6 counts as an int, a list as a tuple, a path as text."""
    is_number = (
        isinstance(value, numbers.Real)
        and not isinstance(value, bool)
        and -sys.float_info.max <= cast(float, value) <= sys.float_info.max
    )
    choices: list[str] = []
    words: list[str] = []
    for option in options_of(hint):
        kind = typing.get_origin(option) or option
        if kind is Any:
            return value
        if kind is Literal:
            choices += typing.get_args(option)
            if isinstance(value, str) and value in choices:
                return value
            continue
        words.append(_WORDS.get(kind, f"a {kind.__name__}"))
        if kind is float or kind is int:
            if is_number and (kind is float or value == int(value)):
                return kind(value)
        elif kind is str and isinstance(value, os.PathLike):
            return os.fspath(value)
        elif kind is tuple and value is not None:
            items = value if isinstance(value, list | tuple) else [value]
            return tuple(_coerce(name, item, typing.get_args(option)[0]) for item in items)
        elif kind is dict and isinstance(value, Mapping):
            return dict(value)
        elif isinstance(value, kind):
            return value
    allowed = " or ".join([*map(repr, choices), *words])
    advice = f" {suggestion(value, choices)}" if len(choices) > 1 and isinstance(value, str) else ""
    raise ConfigError(f"{name} must be {allowed}, not {value!r}.{advice}")


def _check_range(field: dataclasses.Field[Any], value: float) -> None:
    limits = field.metadata
    for broken, rule in (
        (value < limits["least"], f"at least {limits['least']}"),
        (value <= limits["above"], f"above {limits['above']}"),
        (value > limits["most"], f"at most {limits['most']:,}"),
    ):
        if broken:
            raise ConfigError(f"{field.name} must be {rule}, not {value}.")


def code_name(factory: Any) -> str | None:
    """All that a run folder keeps of a user's class or function."""
    return None if factory is None else getattr(factory, "__qualname__", type(factory).__name__)


def require_code(kind: str, stored: str | None, given: Any) -> None:
    """Raises unless the user's `kind` of code is given again exactly if the run used some."""
    if stored is not None and given is None:
        flag = "" if kind == "worker" else f" (to a3c eval, play or export, as --{kind} file.py:name)"
        raise ConfigError(
            f"this run used your own {kind} ({stored}), and a run folder holds no code. "
            f"Pass it again, as {kind}={flag}."
        )
    if stored is None and given is not None:
        raise ConfigError(f"this run used the built-in {kind}: leave out {kind}=.")
