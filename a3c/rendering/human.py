"""A person as the opponent, in the terminal."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from a3c.envs.compatibility import without_window
from a3c.envs.episodes import Evaluation, play
from a3c.envs.handle import EnvHandle
from a3c.envs.observations import MASK_KEY
from a3c.envs.opponents import require_seats
from a3c.envs.players import FunctionPlayer
from a3c.errors import ConfigError, Error
from a3c.files import printable
from a3c.policy import Episodes, Policy

_PIECES = "XO+#"  # for the planes of a board
_VERDICTS = {1: "You lost.", 0: "A draw.", -1: "You won."}  # by the policy's outcome


def play_a_person(policy: Policy, handle: EnvHandle, request: Episodes, greedy: bool) -> Evaluation:
    """The report is the policy's."""
    require_seats(handle.kind, handle.rows)
    person, games = _Person(handle, policy), []
    for seed in range(request.seed, request.seed + request.episodes):
        opponent = FunctionPlayer(handle.interface(), person.move)
        games.append(play(policy, [handle], 1, seed, greedy=greedy, max_steps=request.max_steps, opponent=opponent))
        person.show(handle.observation((seed + 1) % handle.rows))
        print(_VERDICTS[games[-1].outcomes[0]])
    returns, lengths, outcomes = zip(*(game.returns + game.lengths + game.outcomes for game in games), strict=True)
    return Evaluation(list(returns), list(lengths), sum(game.capped for game in games), {}, list(outcomes))


class _Person:
    def __init__(self, handle: EnvHandle, policy: Policy) -> None:
        self._handle, self._codec = handle, policy._preprocessor.actions
        if [leaf.kind for leaf in self._codec.leaves] != ["Discrete"] or self._codec.leaves[0].keys:
            raise ConfigError("a person types one number, so the action must be Discrete. Give a function as opponent.")
        self._numbers = np.arange(self._codec.options) + self._codec.leaves[0].low.item()
        self._draws_itself = "ansi" in getattr(handle.env, "metadata", {}).get("render_modes", ())
        without_window(handle.env, "ansi" if self._draws_itself else None)

    def move(self, observation: Any, mask: Any) -> int:
        self.show(observation)
        legal = list(map(str, self._numbers if mask is None else self._numbers[self._codec.read_mask(mask)]))
        try:
            while (typed := input(f"Your move ({' '.join(legal)}): ").strip()) not in legal:
                print("Type one of those numbers, or Ctrl-C to leave.")
        except EOFError:
            raise Error("the input ended before the game did.") from None
        return int(typed)

    def show(self, observation: Any) -> None:
        print("\n" + printable(str(self._handle.render()) if self._draws_itself else self._text(observation)))

    def _text(self, observation: Any) -> str:
        if isinstance(observation, Mapping):
            parts = {key: self._text(part) for key, part in observation.items() if key != MASK_KEY}
            return "\n".join(parts.values() if len(parts) == 1 else (f"{key}:\n{text}" for key, text in parts.items()))
        is_board = isinstance(observation, np.ndarray) and observation.ndim == 3
        if not (is_board and observation.shape[2] <= len(_PIECES) and np.isin(observation, (0, 1)).all()):
            return str(observation)
        # Where there is a move for each cell, or for each column, their numbers are shown there.
        numbers, (height, width, _) = self._numbers.astype(str), observation.shape
        empty = numbers.reshape(height, width) if len(numbers) == height * width else np.array(".")
        rows = np.where(observation.any(2), np.array(list(_PIECES))[observation.argmax(2)], empty).tolist()
        rows += [numbers.tolist()] if len(numbers) == width else []
        return "\n".join(" ".join(cell.rjust(len(numbers[-1])) for cell in row) for row in rows)
