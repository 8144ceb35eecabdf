"""Networks that users bring, as an encoder or as a whole actor-critic, and the inputs that those get."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import gymnasium as gym
import torch
from torch import Tensor, nn

from a3c.envs.spaces import Description, box_space, leaves, nest
from a3c.errors import ConfigError
from a3c.networks.distributions import INITIAL_LOG_STD, ActionDistribution, with_log_std
from a3c.networks.encoders import Encoder, mlp
from a3c.networks.preprocessor import Features, Preprocessor
from a3c.user_code import signature


@dataclass(frozen=True)
class Inputs:
    """What a user's module sees: float32 tensors [B, ...] for a step, or [T, B, ...] for a rollout.

    Each `previous` one is None unless `Network` switches it on, and zero at the start of an episode.
    """

    observation: Any  # nested as the space is
    previous_action: Tensor | None  # [B, policy_size]; discrete parts one-hot, then the continuous ones
    previous_observation: Any
    previous_reward: Tensor | None  # [B, 1]


class Unpacker:
    """From the flat features back to the observation's own nesting."""

    def __init__(self, preprocessor: Preprocessor, space: Description) -> None:
        self._preprocessor, self._space = preprocessor, space
        self._empty = [leaf.size == 0 for leaf in leaves(space, "observation")]

    def space(self, age: int | None) -> gym.Space[Any]:
        """The space of what `observation` returns."""
        return box_space(
            self._space, [tuple(leaf.shape[1:]) for leaf in self._leaves(self._preprocessor.empty(1), age)]
        )

    def observation(self, features: Features, age: int | None) -> Any:
        """The present observation for an `age` of 0, the previous one for 1, and both concatenated for None."""
        return nest(self._space, iter(self._leaves(features, age)))

    def inputs(self, features: Features) -> Inputs:
        network, vector = self._preprocessor.network, features.vector
        return Inputs(
            self.observation(features, 0),
            vector[..., self._preprocessor.action_span].clone() if network.previous_action else None,
            self.observation(features, 1) if network.previous_observation else None,
            vector[..., -1:].clone() if network.previous_reward else None,
        )

    def _leaves(self, features: Features, age: int | None) -> list[Tensor]:
        """Copies, because a module may write into its input and the rollout is read again."""
        preprocessor, images = self._preprocessor, iter(features.images)
        tensors = []
        for index, part in enumerate(preprocessor.parts):
            tensor = next(images) if part.image else features.vector[..., preprocessor.spans[index]]
            ages = tensor.chunk(preprocessor.copies, -1)
            if part.image and age is None:
                tensors.append(tensor.movedim(-1, -3).contiguous())
            elif part.image and age is not None:
                tensors.append(ages[age].movedim(-1, -3).clone(memory_format=torch.contiguous_format))
            else:
                shape = part.leaf.shape if not part.one_hot and len(part.leaf.shape) > 1 else (-1,)
                wanted = ages if age is None else ages[age : age + 1]
                tensors.append(torch.cat([each.unflatten(-1, shape) for each in wanted], -1))
        filled = iter(tensors)
        return [features.vector[..., :0] if empty else next(filled) for empty in self._empty]


class _KeepsModes(nn.Module):
    """A part that the user's factory has put in evaluation mode stays in it."""

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in self.modules() if mode else ():
            part.training &= getattr(part, "_may_train", True)
        return self


class CustomEncoder(_KeepsModes, Encoder):
    """The user's encoder. The previous action and reward join its features afterwards, through one more layer."""

    def __init__(self, factory: Callable[..., Any], preprocessor: Preprocessor, space: Description) -> None:
        super().__init__()
        self._unpacker, self._extras_start = Unpacker(preprocessor, space), preprocessor.observation_width
        given, network = self._unpacker.space(None), preprocessor.network
        takes_space = any(
            parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL
            for parameter in signature(factory).parameters.values()
        )
        expected = (
            f"Its factory takes nothing, or the space {given}, and returns an nn.Module that maps a batch from that "
            "space to [batch, features]. "
        )
        with failing_as("encoder", expected):
            self.module = _built(factory(given) if takes_space else factory())
            with torch.no_grad():
                encoded = self.module(self._unpacker.observation(preprocessor.empty(2), None))
            if not isinstance(encoded, Tensor) or encoded.dim() < 2 or len(encoded) != 2:
                raise TypeError(f"for a batch of 2 it returned {getattr(encoded, 'shape', type(encoded))}")
        self.width = encoded[0].numel()
        self.join: nn.Module | None = None
        if extra := preprocessor.width - preprocessor.observation_width:
            self.join = mlp(self.width + extra, network.hidden_size, 1, network.activation)
            self.width = network.hidden_size

    def forward(self, inputs: Features) -> Tensor:
        encoded = self.module(self._unpacker.observation(inputs, None)).flatten(1)
        if self.join is None:
            return encoded
        return self.join(torch.cat([encoded, inputs.vector[:, self._extras_start :]], dim=1))


class CustomActorCritic(_KeepsModes):
    """The user's module behind the methods of `ActorCritic`. It adds the Gaussians' log standard deviations."""

    def __init__(self, factory: Callable[..., Any], preprocessor: Preprocessor, space: Description) -> None:
        super().__init__()
        codec = preprocessor.actions
        self.distribution, self.parts, self.traces = ActionDistribution(codec), ["actor"], None
        self.has_modes = True
        self._unpacker, self._policy_size = Unpacker(preprocessor, space), codec.options + codec.reals
        given = self._unpacker.space(0)
        expected = (
            f"It is built as module(observation_space, policy_size), here with {given} and {self._policy_size}, "
            "and its forward(inputs, state) returns policy [B, policy_size], value [B] and state [B, state_size]. "
        )
        with failing_as("module", expected):
            self.actor = nn.ModuleDict({"module": _built(factory(given, self._policy_size))})
            self.state_size: int = getattr(self.module, "state_size", 0)
            if not isinstance(self.state_size, Integral) or self.state_size < 0:
                raise TypeError(f"state_size is {self.state_size!r:.60}, not a whole number")
            self.state_size = int(self.state_size)
            if codec.reals:
                self.actor.register_parameter("log_std", nn.Parameter(torch.full((codec.reals,), INITIAL_LOG_STD)))
            self._try_out(preprocessor)

    @property
    def module(self) -> Any:
        return self.actor["module"]

    def set_training(self, training: bool) -> None:
        self.train(training)

    def act(self, features: Features, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        policy, value, state = self._step(features, state)
        return self._outputs(policy), value, state

    def value(self, features: Features, state: Tensor, mask: Tensor | None = None) -> Tensor:
        return self._step(features, state)[1]

    def unroll(self, features: Features, state: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
        policy, value = (self._at_once if hasattr(self.module, "unroll") else self._by_steps)(features, state, first)
        return self._outputs(policy), value

    def _step(self, features: Features, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The state is copied both ways, since the engine and the module may each write into theirs."""
        result = self.module(self._unpacker.inputs(features), state.clone())
        count = len(state)
        if not self.state_size and isinstance(result, tuple) and len(result) == 3 and result[2] is None:
            result = *result[:2], state
        shapes = {"policy": (count, self._policy_size), "value": (count,), "state": (count, self.state_size)}
        policy, value, state = _checked("forward", result, shapes)
        return policy, value, state.clone()

    def _by_steps(self, features: Features, state: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
        if not self.state_size:
            flat = features.map(lambda tensor: tensor.flatten(0, 1))
            policy, value, _ = self._step(flat, state.new_zeros(first.numel(), 0))
            return policy.unflatten(0, first.shape), value.unflatten(0, first.shape)
        policies, values = [], []
        for time, starts in enumerate(first):
            policy, value, state = self._step(features.at(time), state * ~starts[:, None])
            policies.append(policy)
            values.append(value)
        return torch.stack(policies), torch.stack(values)

    def _at_once(self, features: Features, state: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
        result = self.module.unroll(self._unpacker.inputs(features), state.clone(), first)
        policy, value = _checked(
            "unroll", result, {"policy": (*first.shape, self._policy_size), "value": (*first.shape,)}
        )
        return policy, value

    def _outputs(self, policy: Tensor) -> Tensor:
        return with_log_std(policy, self.actor.get_parameter("log_std")) if self.distribution.reals else policy

    @torch.no_grad()
    def _try_out(self, preprocessor: Preprocessor) -> None:
        """Runs batches of 3 and of 1, which a stray `squeeze()` would break, and compares `unroll` with `forward`."""
        random = torch.Generator().manual_seed(0)
        features = preprocessor.empty(4, 3).map(lambda tensor: tensor.uniform_(generator=random))
        state, first = torch.rand(3, self.state_size, generator=random), torch.arange(12).view(4, 3) % 5 == 2
        for count in (3, 1):
            self._step(features.at((0, slice(count))), state[:count])
        if not hasattr(self.module, "unroll"):
            return
        state[first[0]] = 0  # as the engine leaves it
        once, again, whole = (way(features, state, first) for way in (self._by_steps, self._by_steps, self._at_once))
        if _close(once, again) and not _close(once, whole):  # a module that draws noise cannot be compared
            raise ConfigError(
                "your module's unroll(inputs, state, first) gives other results than its forward does step by step. "
                "It must zero an env's state before each step at which `first` [T, B] is set."
            )


def _close(ours: tuple[Tensor, ...], theirs: tuple[Tensor, ...]) -> bool:
    return all(torch.allclose(a, b, rtol=1e-3, atol=1e-4) for a, b in zip(ours, theirs, strict=True))


def _checked(method: str, result: Any, shapes: dict[str, tuple[int, ...]]) -> list[Tensor]:
    """[B, 1] for [B] would broadcast silently."""
    if not isinstance(result, tuple | list) or len(result) != len(shapes):
        found = f"{len(result)} values" if isinstance(result, tuple | list) else f"one {type(result).__name__}"
        wanted = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
        raise ConfigError(f"your module's {method} returned {found}. Return {len(shapes)}: {wanted}.")
    for tensor, (name, shape) in zip(result, shapes.items(), strict=True):
        if not isinstance(tensor, Tensor) or tensor.shape != shape or tensor.dtype != torch.float32:
            found = f"{tensor.dtype} {list(tensor.shape)}" if isinstance(tensor, Tensor) else type(tensor).__name__
            axes = {"policy": ", policy_size", "value": "", "state": ", state_size"}[name]
            raise ConfigError(
                f"your module's {method} returned a {name} of {found}. Return one float32 tensor of shape "
                f"[{'B' if method == 'forward' else 'T, B'}{axes}], here {list(shape)}."
            )
    return list(result)


def _built(module: Any) -> nn.Module:
    if not isinstance(module, nn.Module):
        raise TypeError(f"the factory returned {module!r:.60}")
    for part in module.modules():
        vars(part).setdefault("_may_train", part.training)
    return module.cpu().eval()


@contextlib.contextmanager
def failing_as(kind: str, expected: str = "") -> Iterator[None]:
    try:
        yield
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(
            f"the {kind} failed its trial: {type(error).__name__}: {error}\n{expected}Its inputs are float32, and a "
            "Box is standardised. For an nn.Embedding's indices, set normalize_observations=False and call .long()."
        ) from error
