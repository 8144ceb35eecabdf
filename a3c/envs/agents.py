"""PettingZoo's parallel envs as a batch, with a row for each possible agent of each env."""

import collections
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.envs.batch import Batch
from a3c.envs.compatibility import Kind
from a3c.envs.handle import EnvHandle, read_reward, tracked
from a3c.envs.observations import MASK_KEY, TimeStep
from a3c.envs.source import EnvSource
from a3c.envs.spaces import describe, difference
from a3c.errors import ConfigError, EnvError

Outcome = tuple[float, bool, bool]  # the reward, and whether the agent's part terminated or, if not, was truncated


class AgentsHandle(EnvHandle):
    """Agents go by their place in `possible_agents`."""

    kind: Kind = "agents"

    def __init__(self, source: EnvSource, index: int, seed: int | None, env: Any) -> None:
        super().__init__(source, index, seed, env)
        self._names = list(getattr(env, "possible_agents", ()))
        if not self._names:
            raise ConfigError("the env has no possible_agents. List there every agent that may ever take part.")
        self.rows, self._places = len(self._names), {name: place for place, name in enumerate(self._names)}
        self.playing: list[int] = []
        self.returns: dict[int, float] = {}  # of all who have played in this episode
        self._require_equal_spaces()

    def reset(self, seed: int | None = None) -> Any:
        """It returns the first agent's observation."""
        result = self.env.reset(seed=self._begin(seed))
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Mapping)):
            raise EnvError(f"reset returned {result!r:.60}. Return observations and infos, each a dict by agent.")
        self.observations, self.info, self.returns = dict(result[0]), result[1] or {}, {}
        self._admit(self.env.agents)
        if not self.playing:
            raise EnvError("no agent plays after the reset. List at least one in `agents`.")
        return self.observation(self.playing[0])

    def step_agents(self, actions: Mapping[int, Any]) -> dict[int, Outcome]:
        """An agent that is gone without a word has terminated."""
        self.length += 1
        result = self.env.step({self._names[place]: action for place, action in actions.items()})
        if not (isinstance(result, tuple) and len(result) == 5 and all(isinstance(each, Mapping) for each in result)):
            raise EnvError(f"step returned {result!r:.60}. Return five dicts by agent, as Gymnasium's five values.")
        observations, rewards, terminations, truncations, self.info = result
        self.observations.update(observations)  # one that has left may get none, and then keeps its last
        staying = [name for name in self.env.agents if not (terminations.get(name) or truncations.get(name))]
        self._admit(staying)
        paid = {self._place(name): read_reward(reward) for name, reward in rewards.items()}
        for place in paid.keys() & self.returns.keys():
            self.returns[place] += paid[place]
        outcomes = {}
        for place in actions:
            name = self._names[place]
            truncated = bool(truncations.get(name) and not terminations.get(name))
            outcomes[place] = paid.get(place, 0.0), name not in staying and not truncated, truncated
        return outcomes

    def observation(self, row: int) -> Any:
        return self.observations[self._names[row]]

    def info_of(self, place: int) -> Mapping[str, Any]:
        return self.info.get(self._names[place]) or {}

    def mask(self) -> Any:
        """Of the first agent that plays."""
        return self.masks_of(self.playing)[0] if self.playing else None

    def masks_of(self, rows: Sequence[int]) -> list[Any]:
        return [self.info_of(row).get(MASK_KEY) for row in rows]

    def name(self, place: int) -> str:
        return f"agent {self._names[place]!r}"

    def _admit(self, names: Sequence[Any]) -> None:
        self.playing = [self._place(name) for name in names]
        for place, name in zip(self.playing, names, strict=True):
            self.returns.setdefault(place, 0.0)
            if name not in self.observations:
                raise EnvError(f"{self.name(place)} plays, but has no observation. Give one to each in `agents`.")

    def _place(self, name: Any) -> int:
        if name not in self._places:
            raise EnvError(f"agent {name!r} is not among possible_agents. List it there.")
        return self._places[name]

    def spaces(self, place: int = 0) -> tuple[Any, Any]:
        return self.env.observation_space(self._names[place]), self.env.action_space(self._names[place])

    def _require_equal_spaces(self) -> None:
        for place in range(1, self.rows):
            for what, first, own in zip(("observation", "action"), self.spaces(), self.spaces(place), strict=True):
                if mismatch := difference(describe(first, what), describe(own, what), what):
                    raise ConfigError(
                        f"one policy plays every agent, but the spaces of {self.name(0)} and {self.name(place)} "
                        f"differ: {mismatch}. Make them equal, as "
                        "SuperSuit's pad_observations_v0 and pad_action_space_v0 do."
                    )


class AgentsBatch(Batch):
    """A row is ready while its agent plays. One that joins, or comes back, starts with no memory."""

    lockstep = False

    def __init__(self, timestep: TimeStep, info_keys: Sequence[str], beat: Callable[[], None]) -> None:
        super().__init__(timestep, info_keys, beat)
        self._sent: dict[int, dict[int, Any]] = collections.defaultdict(dict)  # actions by env and place
        self._tracked: dict[int, dict[int, dict[str, Any]]] = {}

    @property
    def _agents(self) -> int:
        return self.handles[0].rows

    def ready(self) -> NDArray[np.intp]:
        rows = [env * self._agents + place for env, handle in self.handles.items() for place in handle.playing]
        return np.array(sorted(rows), np.intp)

    def begin(self, seed: int | None = None) -> None:
        self._each(lambda env: self._reset(env, None if seed is None else seed + env), range(len(self.handles)))

    def submit(self, actions: Sequence[Any], rows: Any) -> None:
        for row, action in zip(rows, actions, strict=True):
            env, place = divmod(int(row), self._agents)
            self._sent[env][place] = action

    def receive(self) -> list[int]:
        stepped = []
        for env, handle in self.handles.items():
            actions = self._sent.pop(env, {})
            with handle.locating():
                outcomes = handle.step_agents(actions)
                for place, outcome in outcomes.items():
                    stepped.append(row := env * self._agents + place)
                    self.rewards[row], self.terminated[row], self.truncated[row] = outcome
                    self._see(env, place, first=False, last=any(outcome[1:]))
                for place in handle.playing:
                    if place not in outcomes:
                        self._see(env, place, first=True)
            self._beat()
        return stepped

    def reset(self, rows: Sequence[int]) -> None:
        self._each(self._reset, self.finished(rows))

    def finished(self, rows: Sequence[int]) -> Sequence[int]:
        return [env for env, handle in self.handles.items() if not handle.playing]

    def episode(self, env: int) -> tuple[float, int, dict[str, Any]]:
        """Means over its agents; of text, the last agent's."""
        handle, info = self.handles[env], {}
        for key in self._info_keys:
            if values := [each[key] for each in self._tracked[env].values() if key in each]:
                info[key] = statistics.fmean(values) if all(type(each) is float for each in values) else values[-1]
        return statistics.fmean(handle.returns.values()), handle.length, info

    def _located(self, row: int, fault: object) -> EnvError:
        handle = self.handles[row // self._agents]
        return handle.located(f"for {handle.name(row % self._agents)}, {fault}")

    def _reset(self, env: int, seed: int | None = None) -> None:
        handle, self._tracked[env] = self.handles[env], {}
        with handle.locating():
            handle.reset(seed)
            for place in handle.playing:
                self._see(env, place, first=True)

    def _see(self, env: int, place: int, first: bool, last: bool = False) -> None:
        handle, row = self.handles[env], env * self._agents + place
        info = handle.info_of(place)
        self.timestep.first[row] = first
        try:
            self.timestep.see(row, handle.observation(place), info.get(MASK_KEY), last)
        except EnvError as error:
            raise EnvError(f"for {handle.name(place)}, {error}") from None
        if self._info_keys:
            self._tracked[env].setdefault(place, {}).update(tracked(info, self._info_keys))
