"""Turn-based games for the tests."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import AECEnv


class Game(AECEnv):
    """The bookkeeping. A subclass has `begin`, `move` and `observe`."""

    metadata = {"name": "game"}  # noqa: RUF012
    possible_agents = (0, 1)

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.random = np.random.default_rng(seed) if seed is not None else self.random
        self.agents, self.agent_selection = list(self.possible_agents), 0
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}
        self.begin()

    def step(self, action):
        if self.terminations[self.agent_selection] or self.truncations[self.agent_selection]:
            self._was_dead_step(action)
            return
        self._cumulative_rewards[self.agent_selection] = 0
        self._clear_rewards()
        self.move(action)
        self._accumulate_rewards()
        self._deads_step_first()


class Nim(Game):
    """Take 1, 2 or 3 of 5 to 7 stones; the last stone wins. The first player wins by leaving 4."""

    def observation_space(self, agent):
        return Discrete(8)

    def begin(self):
        self.stones = int(self.random.integers(5, 8))
        self.mask()

    def mask(self):
        self.infos = {agent: {"action_mask": np.arange(3) < self.stones} for agent in self.agents}

    def observe(self, agent):
        return self.stones

    def move(self, action):
        assert action < self.stones
        self.stones -= action + 1
        mover, self.agent_selection = self.agent_selection, 1 - self.agent_selection
        self.mask()
        if not self.stones:
            self.rewards, self.terminations = {mover: 1, 1 - mover: -1}, dict.fromkeys(self.agents, True)


def best_at_nim(stones):
    return max(stones % 4, 1) - 1


class Free(Game):
    """Anyone may move next, any seat may be paid for any move, and seats drop out one by one.

    A seat sees its number, the move's, and the game's. `games` keeps what happened in each game.
    """

    games = []  # noqa: RUF012

    def __init__(self, seats=3):
        self.possible_agents = list(range(seats))

    def observation_space(self, agent):
        return Box(0, np.inf, (3,))

    def begin(self):
        self.number, self.log = len(self.games), []
        self.games.append(self.log)
        self.agent_selection = int(self.random.choice(self.agents))

    def observe(self, agent):
        return np.float32([agent, len(self.log), self.number])

    def move(self, action):
        self.rewards = {agent: int(self.random.integers(-2, 3)) for agent in self.agents}
        self.terminations = {agent: self.random.random() < 0.15 for agent in self.agents}
        self.truncations = dict.fromkeys(self.agents, self.random.random() < 0.05)
        self.log.append((self.agent_selection, *map(dict, (self.rewards, self.terminations, self.truncations))))
        staying = [agent for agent in self.agents if not self.terminations[agent]]
        self.agent_selection = int(self.random.choice(staying or self.agents))
