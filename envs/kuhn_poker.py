"""Kuhn poker: the smallest game that needs bluffing, and how far a policy can be exploited in it.

Each of two players pays 1 and gets one of three cards. They pass or bet 1 in turn, and the higher card wins unless a
bet is left uncalled. It needs the `pettingzoo` extra.
"""

import itertools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv

import a3c

PASS, BET = 0, 1
Moves = tuple[int, ...]
_SITUATIONS: list[Moves] = [(), (PASS,), (BET,), (PASS, BET)]  # the moves after which someone must act


def first_players_gain(cards: tuple[int, ...], moves: Moves) -> int:
    """In a hand that is over."""
    if moves[-2:] == (BET, PASS):
        return 1 if len(moves) == 2 else -1
    return (2 if BET in moves else 1) * (1 if cards[0] > cards[1] else -1)


def observation(card: int, moves: Moves) -> dict[str, int]:
    return {"card": card, "situation": [*_SITUATIONS, moves].index(moves)}  # the last stands for a hand that is over


class KuhnPoker(AECEnv[str, dict[str, int], int]):
    metadata = {"name": "kuhn_poker"}  # noqa: RUF012

    def __init__(self) -> None:
        self.possible_agents, self._random = ["first", "second"], np.random.default_rng()
        self._seen = gym.spaces.Dict(card=gym.spaces.Discrete(3), situation=gym.spaces.Discrete(5))
        self._actions = gym.spaces.Discrete(2)

    def observation_space(self, agent: str) -> gym.Space[Any]:
        return self._seen

    def action_space(self, agent: str) -> gym.Space[Any]:
        return self._actions

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._random = self._random if seed is None else np.random.default_rng(seed)
        self._cards = tuple(self._random.permutation(3)[:2].tolist())
        self._moves: Moves = ()
        self.agents, self.agent_selection = list(self.possible_agents), "first"
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}

    def observe(self, agent: str) -> dict[str, int]:
        return observation(self._cards[self.possible_agents.index(agent)], self._moves)

    def step(self, action: int) -> None:
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        self._moves += (int(action),)
        self.agent_selection = self.possible_agents[len(self._moves) % 2]
        if self._moves not in _SITUATIONS:
            gain = first_players_gain(self._cards, self._moves)
            self.rewards, self.terminations = {"first": gain, "second": -gain}, dict.fromkeys(self.agents, True)
            self._accumulate_rewards()


def exploitability(bet_chance: Callable[[int, Moves], float]) -> float:
    """What the best response wins a hand, over both seats. It is 0 at an equilibrium, and 11/24 for random play."""
    chances = {(card, moves): bet_chance(card, moves) for card in range(3) for moves in _SITUATIONS}

    def best(seat: int, card: int, moves: Moves, reach: dict[int, float]) -> float:
        """`reach` is the chance of each card of the other player's, together with its moves so far."""
        if moves not in _SITUATIONS:
            sign = -1 if seat else 1
            return sum(sign * first_players_gain((card, other)[::sign], moves) * p for other, p in reach.items())
        if len(moves) % 2 == seat:
            return max(best(seat, card, (*moves, move), reach) for move in (PASS, BET))
        betting = {other: p * chances[other, moves] for other, p in reach.items()}
        passing = {other: p - betting[other] for other, p in reach.items()}
        return best(seat, card, (*moves, BET), betting) + best(seat, card, (*moves, PASS), passing)

    deals = itertools.product(range(2), range(3))
    return sum(best(seat, card, (), {other: 1 / 6 for other in range(3) if other != card}) for seat, card in deals) / 2


def exploitability_of(policy: a3c.Policy) -> float:
    """When its actions are sampled."""

    def bet_chance(card: int, moves: Moves) -> float:
        state = None
        if moves == (PASS, BET):  # its second turn, in which it remembers the first
            state = policy.act(observation(card, ()), mask=[1, 0])[1]
        return float(policy.probabilities(observation(card, moves), state)[BET])

    return exploitability(bet_chance)
