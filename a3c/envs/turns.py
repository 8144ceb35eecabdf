"""A turn-based game, which PettingZoo calls an `AECEnv`, as an env with several agents of which one acts at a time."""

from collections.abc import Mapping
from typing import Any

from a3c.envs.agents import AgentsHandle, Outcome
from a3c.envs.handle import read_reward
from a3c.errors import EnvError


class TurnsHandle(AgentsHandle):
    """A seat's step lasts from its move until its next turn or the end, and its reward is all that it got meanwhile.

    So `step_agents` returns the outcomes of the seats whose turn has come again, and seldom that of the one that moved.
    """

    kind = "turns"

    def reset(self, seed: int | None = None) -> Any:
        """It returns the observation of the seat that moves first."""
        self.env.reset(seed=self._begin(seed))
        self.observations, self._infos = {}, dict[Any, Any]()
        self.info, self.returns = self._infos, dict.fromkeys(map(self._place, self.env.agents), 0.0)
        self._earned: dict[int, float] = {}  # by each seat since its last move
        self._next_turn()
        if not self.playing:
            raise EnvError("no agent plays after the reset. List at least one in `agents`.")
        return self.observation(self.playing[0])

    def step_agents(self, actions: Mapping[int, Any]) -> dict[int, Outcome]:
        ((mover, action),) = actions.items()
        self.length += 1
        self.env.step(action)
        self._earned[mover] = 0.0
        for name, given in self.env.rewards.items():
            if reward := read_reward(given):
                place = self._place(name)
                self.returns[place] = self.returns.get(place, 0.0) + reward
                if place in self._earned:
                    self._earned[place] += reward
        return self._next_turn()

    def _next_turn(self) -> dict[int, Outcome]:
        """Goes on to the next seat that must move. One whose game is over has a last turn, without an action."""
        env, outcomes, left = self.env, dict[int, Outcome](), set[int]()
        self.playing = []
        while env.agents:
            if (place := self._place(name := env.agent_selection)) in left:
                raise EnvError(f"{self.name(place)} has ended, but keeps its turn. Call _was_dead_step for it in step.")
            terminated, truncated = bool(env.terminations[name]), bool(env.truncations[name])
            self.observations[name], self._infos[name] = env.observe(name), env.infos.get(name)
            self.returns.setdefault(place, 0.0)
            if place in self._earned:
                outcomes[place] = self._earned.pop(place), terminated, truncated and not terminated
            if not (terminated or truncated):
                self.playing = [place]
                break
            left.add(place)
            env.step(None)
        present = env.agents
        for place in [place for place in self._earned if self._names[place] not in present]:  # gone without a turn
            outcomes[place] = self._earned.pop(place), True, False
        return outcomes
