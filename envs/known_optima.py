"""Small tasks whose best policy is known, each with a trap for a learner.

Each has `tempting`, the expected return of the policy that the trap leads to, and `optimum`, that of the best one.
`info["expected_return"]` is the episode's return with the luck taken out, where that is possible, so that a few
episodes give an exact score.
"""

from typing import Any

import gymnasium as gym
import numpy as np

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class KnownOptimum(gym.Env[Any, Any]):
    """A subclass gives `begin`, `move` and `observe`. A time limit of `limit` steps truncates an episode."""

    tempting: float
    optimum: float
    limit: float

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.time, self.expected_return = 0, 0.0
        self.begin()
        return self.observe(), {}

    def step(self, action: Any) -> Step:
        reward, expected, terminated = self.move(int(action))
        self.time, self.expected_return = self.time + 1, self.expected_return + expected
        return self.observe(), reward, terminated, self.time >= self.limit, {"expected_return": self.expected_return}

    def begin(self) -> None:
        """Sets the first state."""

    def move(self, action: int) -> tuple[float, float, bool]:
        """The reward, the same with the luck taken out, and whether the task has ended."""
        raise NotImplementedError

    def observe(self) -> Any:
        return 0


class Gamble(KnownOptimum):
    """Action 0 pays `safe`. Action 1 pays `usual`, but `rare` once in `odds` times."""

    def __init__(self, safe: float, usual: float, rare: float, odds: int, limit: int) -> None:
        self.observation_space, self.action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
        self._safe, self._usual, self._rare, self._odds, self.limit = safe, usual, rare, odds, limit
        self._mean = usual + (rare - usual) / odds
        self.tempting, self.optimum = sorted([safe * limit, self._mean * limit])

    def move(self, action: int) -> tuple[float, float, bool]:
        if action == 0:
            return self._safe, self._safe, False
        return self._rare if self.np_random.integers(self._odds) == 0 else self._usual, self._mean, False


def jackpot(prize: float = 1000, odds: int = 200) -> Gamble:
    """A learner that clips or screens large rewards takes the safe 1."""
    return Gamble(safe=1, usual=0, rare=prize, odds=odds, limit=50)


def catastrophe(cost: float = 1000, odds: int = 200) -> Gamble:
    """A learner that shrinks large costs takes the risky 1."""
    return Gamble(safe=0, usual=1, rare=-cost, odds=odds, limit=50)


def rare_catastrophe() -> Gamble:
    return catastrophe(10_000, 2000)


def lucky_snapshot() -> Gamble:
    """The risky policy often wins an evaluation of ten episodes."""
    return Gamble(safe=0, usual=1, rare=-90, odds=50, limit=10)


class NoisyChain(KnownOptimum):
    """A walk from the third of some cells. Only the right end pays, and the first two cells show noise."""

    tempting, optimum = 0.0, 1.0

    def __init__(self, cells: int = 20, noise: int = 8, limit: int = 60) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (cells + noise,), np.float32)
        self.action_space = gym.spaces.Discrete(2)
        self._cells, self._noise, self.limit = cells, noise, limit

    def begin(self) -> None:
        self._cell = 2

    def move(self, action: int) -> tuple[float, float, bool]:
        self._cell = max(0, self._cell + 2 * action - 1)
        arrived = self._cell == self._cells - 1
        return float(arrived), float(arrived), arrived

    def observe(self) -> Any:
        noise = self.np_random.standard_normal(self._noise) * (self._cell < 2)
        return np.concatenate([np.arange(self._cells) == self._cell, noise]).astype(np.float32)


class OneShortEpisode(KnownOptimum):
    """Every 6 steps, action 0 pays 1 at once and action 1 pays 3 five steps later. Scores are for 600 steps.

    It never ends, but its first episode is cut after 3 steps, which must not make a learner short-sighted for good.
    """

    tempting, optimum = 100.0, 300.0

    def __init__(self, first_limit: float = 3, limit: float = np.inf) -> None:
        self.observation_space, self.action_space = gym.spaces.MultiDiscrete([6, 2]), gym.spaces.Discrete(2)
        self._next_limit, self._usual_limit = first_limit, limit

    def begin(self) -> None:
        self.limit, self._next_limit, self._waiting = self._next_limit, self._usual_limit, 0

    def move(self, action: int) -> tuple[float, float, bool]:
        reward = 0.0
        if self.time % 6 == 0:
            reward, self._waiting = 1.0 - action, action
        elif self.time % 6 == 5:
            reward, self._waiting = 3.0 * self._waiting, 0
        return reward, reward, False

    def observe(self) -> Any:
        return np.array([self.time % 6, self._waiting])


class ShortCorridor(KnownOptimum):
    """Example 13.1 of Sutton and Barto (2018): three cells that look alike, with the actions swapped in the second.

    Without memory, the best policy goes right 59% of the time, and one that always does the same never arrives.
    """

    tempting, optimum, limit = -100.0, -11.66, 100

    def __init__(self) -> None:
        self.observation_space, self.action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def begin(self) -> None:
        self._cell = 0

    def move(self, action: int) -> tuple[float, float, bool]:
        self._cell = max(0, self._cell + (2 * action - 1) * (-1 if self._cell == 1 else 1))
        return -1.0, -1.0, self._cell == 3


class RandomMDP(KnownOptimum):
    """A random table, solved by value iteration.

    Each action leads to one of two states. Rewards are log-normal, on a scale between a thousandth and a thousand.
    It has no designed trap, so `tempting` is the return of random play. `myopic` is that of always taking the largest
    immediate reward, which in some tables is nearly the optimum.
    """

    def __init__(self, table: int = 0, states: int = 24, actions: int = 3, limit: int = 100) -> None:
        """`table` is the seed of the table."""
        self.observation_space, self.action_space = gym.spaces.Discrete(states), gym.spaces.Discrete(actions)
        random, self.limit = np.random.default_rng(table), limit
        self._successors = random.integers(states, size=(states, actions, 2))
        self._rewards = random.lognormal(size=(states, actions)) * 10 ** random.uniform(-3, 3)
        (best, myopic, uniform), regrets = np.zeros((3, states)), []
        for _ in range(limit):  # backwards from the last step
            action_values = self._rewards + best[self._successors].mean(-1)
            best = action_values.max(1)
            regrets.append(best[:, None] - action_values)
            myopic = (self._rewards + myopic[self._successors].mean(-1))[range(states), self._rewards.argmax(1)]
            uniform = (self._rewards + uniform[self._successors].mean(-1)).mean(1)
        self._regrets, self.optimum = regrets[::-1], float(best[0])
        self.tempting, self.myopic = float(uniform[0]), float(myopic[0])

    def begin(self) -> None:
        self._state, self.expected_return = 0, self.optimum  # less the regret of each action, as it is taken

    def move(self, action: int) -> tuple[float, float, bool]:
        reward, regret = self._rewards[self._state, action], self._regrets[self.time][self._state, action]
        self._state = int(self._successors[self._state, action, self.np_random.integers(2)])
        return float(reward), -float(regret), False

    def observe(self) -> Any:
        return self._state
