"""A trained model that acts on raw observations; loading it, and scoring it."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray

from a3c.agents.base import agent_of
from a3c.config.base import Settings, setting
from a3c.envs.episodes import Evaluation, play
from a3c.envs.handle import EnvHandle
from a3c.envs.observations import TimeStep
from a3c.envs.opening import open_handle
from a3c.envs.players import FunctionPlayer, Player, RandomPlayer
from a3c.envs.registry import function_in_file
from a3c.envs.source import EnvSource
from a3c.envs.spaces import EnvInterface
from a3c.errors import ConfigError, EnvError
from a3c.files import output_path
from a3c.hogwild.state import SharedState
from a3c.hogwild.store import uncompiled
from a3c.networks.numpy_policy import for_acting
from a3c.networks.spec import ModelSpec
from a3c.storage import checkpoints

Memory = NDArray[np.float32]  # [N, state size]


@dataclass(frozen=True)
class State:
    """What a policy remembers within an episode. Acting makes a new one and leaves the old one as it was."""

    timestep: TimeStep
    actions: Any
    core: Memory


class Policy:
    """What `a3c.load` returns. It takes observations as the env gives them, and normalises them itself.

    `greedy` tells whether it takes the likeliest actions or draws them, wherever a call does not say.
    """

    def __init__(self, spec: ModelSpec, env: dict[str, Any], device: str = "cpu") -> None:
        self._spec, self._env, self._device = spec, env, torch.device(device)
        self._source: EnvSource | None = None  # where the user has given the env again
        self._preprocessor = spec.preprocessor()
        with torch.random.fork_rng(devices=[]):  # the caller's random stream is not ours to advance
            self._model = agent_of(spec).model().to(self._device)
        self._acting = for_acting(self._model)
        self._random, self._steps, self.greedy = np.random.default_rng(), 0, True

    def act(
        self,
        observation: Any,
        state: State | None = None,
        greedy: bool | None = None,
        *,
        reward: Any = None,
        mask: Any = None,
    ) -> tuple[Any, State]:
        """The action, and the state to pass with the next observation.

        Args:
            observation: of one env, not a batch.
            state: None at the start of an episode.
            greedy: take the likeliest action, not a random draw; by default, as the run chose.
            reward: the reward that came with `observation`, if the network takes `previous_reward`.
            mask: the legal actions, if the env has masks.
        """
        timestep, core = self._timestep(observation, state, reward, mask)
        actions, core = self._choose(timestep, core, None if self._is_greedy(greedy) else self._random)
        return self._preprocessor.actions.decode(actions)[0], State(timestep, actions, core)

    def act_batch(
        self,
        observations: Any,
        state: State | None = None,
        greedy: bool | None = None,
        *,
        first: Any = None,
        reward: Any = None,
        mask: Any = None,
    ) -> tuple[Any, State]:
        """As `act`, with a leading axis on everything, as a vector env gives and takes it.

        Args:
            first: a flag for each row whose observation is an episode's first, so that its memory is cleared.
        """
        count = self._preprocessor.parts[0].batch_size(observations)
        timestep, core = self._advanced(state, reward, count)
        if not count:
            nothing = np.zeros((0, timestep.codec.width), np.float32)
            return timestep.codec.decode_batch(nothing), State(timestep, nothing, core)
        if first is not None:
            if np.shape(first) != (count,):
                raise ConfigError(f"first has shape {np.shape(first)}. Give a flag for each of the {count} rows.")
            timestep.first |= np.asarray(first, bool)
            core = core * ~timestep.first[:, None]
        # A row that has just ended may allow nothing.
        flat = isinstance(mask, np.ndarray) and mask.dtype != object and mask.shape[:1] == (count,)
        timestep.see_batch(observations, mask, last=~mask.reshape(count, -1).any(1) if flat else mask is None)
        self._check(timestep, mask is None)
        actions, core = self._choose(timestep, core, None if self._is_greedy(greedy) else self._random)
        return self._preprocessor.actions.decode_batch(actions), State(timestep, actions, core)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a checkpoint for `a3c.load` or `init_from`."""
        checkpoints.write(
            output_path(path, "checkpoint", (".pt",)), checkpoints.serialise(self._checkpoint(self._steps))
        )

    def value(self, observation: Any, state: State | None = None, *, reward: Any = None, mask: Any = None) -> float:
        """The discounted return that the critic expects, in the env's units (clipped ones, if it learned
        from clipped rewards)."""
        timestep, core = self._timestep(observation, state, reward, mask, need_mask=False)
        legal = torch.from_numpy(timestep.mask).to(self._device)
        with torch.no_grad():
            value = float(self._model.value(*self._acting.tensors(self._preprocessor(timestep), core), legal))
        return value * (self._preprocessor.normalizer.return_size if self._spec.algorithm.rewards == "scale" else 1)

    def probabilities(
        self, observation: Any, state: State | None = None, *, reward: Any = None, mask: Any = None
    ) -> Any:
        """The probability of each option, nested as the action is: an array for a Discrete, a tuple of arrays
        for a MultiDiscrete or MultiBinary, None for a Box."""
        timestep, core = self._timestep(observation, state, reward, mask)
        outputs, distribution = self._acting.act(self._preprocessor(timestep), core)[0], self._model.distribution
        every = distribution.log_probabilities(torch.from_numpy(outputs), torch.from_numpy(timestep.mask))
        return self._preprocessor.actions.by_leaf(distribution.unpadded(every).exp()[0].numpy())

    def make_env(self, **kwargs: Any) -> gym.Env[Any, Any]:
        """The env that the policy was trained on, with the same preprocessing; `kwargs` go to it too."""
        return self._env_source(None, kwargs).make()

    def _is_greedy(self, asked: bool | None) -> bool:
        return self.greedy if asked is None else asked

    def _env_source(self, env: Any, kwargs: dict[str, Any] | None) -> EnvSource:
        if env is not None or self._source is None:
            return EnvSource.from_data(self._env, env, kwargs)
        return replace(self._source, kwargs={**self._source.kwargs, **(kwargs or {})}).checked()

    def _checkpoint(self, steps: int) -> checkpoints.Checkpoint:
        """All that `load` needs."""
        return {
            "env": self._env,
            "model": self._spec.to_data(),
            "weights": {name: tensor.detach().cpu().clone() for name, tensor in self._model.state_dict().items()},
            "normalizer": self._preprocessor.normalizer.state_dict(),
            "steps": steps,
            "greedy": self.greedy,
        }

    def _restore(self, checkpoint: checkpoints.Checkpoint, remedy: str = "") -> None:
        try:
            names = {uncompiled(name): name for name in self._model.state_dict()}
            self._model.load_state_dict({names.get(uncompiled(k), k): v for k, v in checkpoint["weights"].items()})
            self._preprocessor.normalizer.load_state_dict(checkpoint["normalizer"])
            self._steps, self.greedy = checkpoint["steps"], checkpoint.get("greedy", True)
        except (RuntimeError, KeyError, ValueError) as error:
            detail = str(error).splitlines()[-1].strip()[:300]
            raise ConfigError(f"the checkpoint does not fit this network: {detail} {remedy}") from None

    def _pull(self, shared: SharedState) -> None:
        """Takes on the present state of a run."""
        shared.store.pull(self._model)
        self._preprocessor.normalizer.set(shared.moments.merged())

    def _start(self, count: int) -> tuple[TimeStep, Memory]:
        return self._preprocessor.timestep(count), np.zeros((count, self._model.state_size), np.float32)

    def _choose(self, timestep: TimeStep, core: Memory, random: np.random.Generator | None) -> tuple[Any, Memory]:
        outputs, _, core = self._acting.act(self._preprocessor(timestep), core)
        return self._model.distribution.sample(outputs, timestep.mask if timestep.masked else None, random), core

    def _timestep(
        self, observation: Any, state: State | None, reward: Any, mask: Any, need_mask: bool = True
    ) -> tuple[TimeStep, Memory]:
        timestep, core = self._advanced(state, reward, 1)
        timestep.see(0, observation, mask)
        self._check(timestep, mask is None and need_mask)
        return timestep, core

    def _advanced(self, state: State | None, reward: Any, count: int) -> tuple[TimeStep, Memory]:
        """The time step whose observations are to be written next, and the memory."""
        if state is None:
            return self._start(count)
        if not isinstance(state, State):
            raise ConfigError(f"state must be None or what `act` returned last, not {state!r:.60}.")
        if len(state.actions) != count:
            raise ConfigError(f"state is for {len(state.actions)} envs, not {count}. Pass None to start afresh.")
        timestep = state.timestep.take(np.arange(count))
        timestep.advance(state.actions)
        if self._spec.network.previous_reward:
            if reward is None:
                raise ConfigError("this policy takes the previous reward: pass reward= after the first step.")
            timestep.previous_reward[:] = reward
        return timestep, state.core

    def _check(self, timestep: TimeStep, unmasked: bool) -> None:
        if fault := timestep.fault():
            raise EnvError(fault[1])
        if unmasked and self._spec.interface.masked and timestep.codec.choices and not timestep.mask_parts:
            raise ConfigError(
                "this policy was trained with action masks, and may choose an illegal action without one. "
                "Pass mask=info['action_mask'] or mask=env.action_masks()."
            )


def load(
    path: str | os.PathLike[str],
    which: str = "best",
    *,
    env: Any = None,
    env_kwargs: dict[str, Any] | None = None,
    encoder: Callable[..., Any] | None = None,
    module: Callable[..., Any] | None = None,
) -> Policy:
    """The policy in a run folder or a checkpoint file. No code in the file is ever run.

    Args:
        which: "best" (else the latest) or "latest".
        env, env_kwargs: for `make_env`, if the run's env came from a factory. Its spaces are checked.
        encoder, module: the factory again, if the run used one of your own.
    """
    checkpoint = checkpoints.read(checkpoints.find(path, which))
    policy = policy_of(checkpoint, ModelSpec.from_data(checkpoint["model"], encoder=encoder, module=module))
    if env is not None or env_kwargs is not None:
        policy._source = EnvSource.from_data(checkpoint["env"], env, env_kwargs)
        with staying_in_place():
            open_env(policy, policy._source, None).env.close()
    return policy


def policy_of(checkpoint: checkpoints.Checkpoint, spec: ModelSpec, source: EnvSource | None = None) -> Policy:
    """`source` is the env as the user gave it, in the process that ran the training."""
    policy = Policy(spec, checkpoint["env"])
    policy._restore(checkpoint, "Pass the encoder or module that the run used.")
    policy._source = source
    return policy


@dataclass(frozen=True, kw_only=True)
class Episodes(Settings):
    episodes: int = setting("", least=1, most=10_000_000)
    seed: int = setting("", least=0)
    max_steps: int | None = setting("", least=1)
    info_keys: tuple[str, ...] = setting("", ())


@contextlib.contextmanager
def staying_in_place() -> Iterator[None]:
    """An env may change the working folder."""
    with contextlib.chdir("."):
        yield


@staying_in_place()
def evaluate(
    policy: Policy | str | os.PathLike[str] | Callable[..., Any],
    env: Any = None,
    episodes: int = 10,
    seed: int = 0,
    *,
    greedy: bool | None = None,
    env_kwargs: dict[str, Any] | None = None,
    max_steps: int | None = None,
    info_keys: Sequence[str] = (),
    opponent: Any = None,
) -> Evaluation:
    """Plays whole episodes, with the preprocessing that the policy was trained on.

    Args:
        policy: a policy, a path for `load`, or a function from an observation to an action. If that takes `mask`,
            it gets the env's action mask.
        env: anything that `train` takes; by default, the env of the policy's run.
        seed: episode i is reset with `seed + i`.
        greedy: take the likeliest actions, not random draws; by default, as the policy's run chose.
        max_steps: cut an episode short here; by default at the env's time limit, else at 10,000 steps.
        info_keys: keys of `info` whose last value in each episode to report.
        opponent: who has the other seats of a game, while `policy` takes each in turn: a function, a policy, a path
            for `load`, or "random", which is the default for a turn-based game.
    """
    request = Episodes(episodes=episodes, seed=seed, max_steps=max_steps, info_keys=cast(Any, info_keys))
    player, handle = open_for_player(policy, env, env_kwargs, request.seed, "evaluate")
    with contextlib.closing(handle.env):
        greedy = player.greedy if greedy is None else greedy
        return play(player, [handle], greedy=greedy, opponent=opponent_in(handle, opponent), **request.values())


def open_for_player(
    policy: object, env: Any, env_kwargs: dict[str, Any] | None, seed: int, taker: str
) -> tuple[Player, EnvHandle]:
    """A policy, a path or a function as a player, and its env, which the caller must close."""
    if not callable(policy):
        policy = as_policy(policy, taker)
        return policy, open_env(policy, policy._env_source(env, env_kwargs), seed)
    if env is None:
        raise ConfigError(f"a function has no env of its own. Give one: {taker}(function, env).")
    handle = open_handle(EnvSource.of(env, env_kwargs), 0, seed)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(handle.env.close)
        player = FunctionPlayer(handle.interface(), policy)
        on_failure.pop_all()
    return player, handle


def as_policy(policy: object, taker: str) -> Policy:
    if isinstance(policy, str | os.PathLike):
        return load(policy)
    if not isinstance(policy, Policy):
        raise ConfigError(f"{taker} takes a policy or a run folder, not {policy!r:.60}. Pass result.policy.")
    return policy


def as_opponent(given: object) -> object:
    """What the user gave as `opponent`, with a path loaded: None, "random", a function or a `Policy`."""
    if isinstance(given, str | os.PathLike) and given != "random":
        return function_in_file(os.fspath(given)) or load(given)
    if not (given is None or callable(given) or isinstance(given, str | Policy)):
        raise ConfigError(f"opponent must be a function, a policy, a run folder or 'random', not {given!r:.60}.")
    return given


def opponent_player(given: object, interface: EnvInterface) -> Player | None:
    if isinstance(opponent := as_opponent(given), Policy):
        opponent._spec.interface.require(interface, "this env", "Give an opponent that was trained on its spaces.")
        return opponent
    if callable(opponent):
        return FunctionPlayer(interface, opponent, "opponent")
    return None if opponent is None else RandomPlayer(interface)


def opponent_in(handle: EnvHandle, given: object) -> Player | None:
    """For playing episodes: a turn-based game has one even if none is given."""
    needed = given is None and handle.kind == "turns" and handle.rows > 1
    return opponent_player("random" if needed else given, handle.interface())


def open_env(policy: Policy, source: EnvSource, seed: int | None) -> EnvHandle:
    handle = open_handle(source, 0, seed)
    try:
        policy._spec.interface.require(handle.interface(), "the env", "Use the env that it was trained on.")
    except BaseException:
        handle.env.close()
        raise
    return handle
