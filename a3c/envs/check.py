"""`a3c check`: a few random episodes, read as training would read them."""

import contextlib
import math
import time
import traceback
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.envs.compatibility import OLD_API_NOTE
from a3c.envs.episodes import Evaluation, Observer, play
from a3c.envs.handle import EnvHandle
from a3c.envs.observations import doubts, mask_parts, require_fitting_mask
from a3c.envs.opening import open_handle
from a3c.envs.players import RandomPlayer
from a3c.envs.source import EnvSource
from a3c.envs.spaces import summary
from a3c.errors import ConfigError, EnvError
from a3c.user_code import require_sendable

_MOST_SECONDS = 10.0
_SIZES = {
    "vector": "A vector env of {} envs, each with:",
    "agents": "Up to {} agents, each with:",
    "turns": "A turn-based game of {} seats, each with:",
}


@dataclass
class Report:
    facts: list[str] = field(default_factory=list)
    warnings: dict[str, str] = field(default_factory=dict)  # one of each kind
    errors: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        verdict = "This env cannot be trained as it is." if self.errors else "This env can be trained as it is."
        problems = [
            *(f"Warning: {text}" for text in self.warnings.values()),
            *(f"Error: {text}" for text in self.errors),
        ]
        return "\n".join([*self.facts, *problems, verdict])


def check_env(env: Any, kwargs: dict[str, Any], episodes: int) -> Report:
    if not isinstance(episodes, int) or episodes < 1:
        raise ConfigError(f"episodes must be a whole number, at least 1, not {episodes!r}.")
    source = EnvSource.of(env, kwargs).for_training()
    report = Report(list(source.notes))
    try:
        for what, value in source.code():
            require_sendable(value, what)
        handle = open_handle(source, 0, 0)
        with contextlib.closing(handle.env):
            _Inspection(handle, report).run(episodes)
    except (ConfigError, EnvError) as error:
        report.errors.append(str(error))
    except Exception:
        report.errors.append(f"the env raised.\n{traceback.format_exc().rstrip()}")
    return report


class _Inspection(Observer):
    def __init__(self, handle: EnvHandle, report: Report) -> None:
        self._handle, self._report, self._interface = handle, report, handle.interface()
        self._player = RandomPlayer(self._interface)
        self._parts, self._codec = self._player.parts, self._player.codec
        self._deadline = math.inf
        self._varies, self._seconds = False, 0.0
        self._rewards: list[float] = []
        self._first: list[Any] = []

    def run(self, episodes: int) -> None:
        handle, report = self._handle, self._report
        if handle.kind != "single":
            report.facts.append(_SIZES[handle.kind].format(handle.rows))
        for part in self._parts:
            reading = f", read as an image of {' x '.join(map(str, part.shape))}" if part.image else ""
            report.facts.append(f"{part.leaf.path}: {summary(part.leaf)}{reading}")
        report.warnings |= {text: text for text in doubts(self._parts, "auto")}
        report.facts += [f"{leaf.path}: {summary(leaf)}" for leaf in self._codec.leaves]

        handle.require_trainable()
        require_fitting_mask(self._parts, self._codec)
        with handle.locating():
            self._first = self._read(handle.reset(0))
            if not _equal(self._first, self._read(handle.reset(0))):
                text = "two resets with one seed differ, so runs cannot be repeated. Draw from self.np_random."
                self._warn("seed", text)
        if handle.mask() is not None or mask_parts(self._parts, self._codec):
            report.facts.append("Action masks: found, and followed here.")
        self._deadline = time.monotonic() + _MOST_SECONDS
        played = play(self._player, [handle], episodes, 0, greedy=False, observer=self)
        self._conclude(played)

    def saw(self, observation: Any) -> None:
        self._varies |= observation is not None and not _equal(self._first, self._read(observation))

    def stepped(self, rewards: NDArray[np.float64], seconds: float) -> None:
        self._rewards += rewards.tolist()
        self._seconds += seconds

    def interrupts(self) -> bool:
        return time.monotonic() > self._deadline

    def goes_on(self, capped: int) -> bool:
        return not capped

    def _read(self, observation: Any) -> list[Any]:
        arrays = [part.read(observation).copy() for part in self._parts]
        for part, array in zip(self._parts, arrays, strict=True):
            if fault := part.fault(array[None].astype(part.dtype)):
                raise EnvError(fault[1])
            leaf = part.leaf
            if leaf.kind == "Box" and array.dtype != leaf.dtype:
                self._warn(
                    f"dtype {leaf.path}",
                    f"{leaf.path} is {array.dtype}, not the declared {leaf.dtype}; it is converted.",
                )
            low, high = (leaf.low.min(), leaf.high.max()) if part.image else (leaf.low.ravel(), leaf.high.ravel())
            outside = (array.astype(part.dtype) < low) | (array.astype(part.dtype) > high)
            if outside.any():
                text = (
                    f"{leaf.path} holds {array[outside].flat[0]:g}, outside its declared bounds; it is used as it is."
                )
                self._warn(f"bounds {leaf.path}", text)
        return arrays

    def _conclude(self, played: Evaluation) -> None:
        finished = list(zip(played.returns, played.lengths, strict=True))[: len(played.returns) - played.capped]
        facts, rewards = self._report.facts, self._rewards
        if finished:
            facts.append(
                "Random episodes: " + ", ".join(f"return {total:.4g} in {length} steps" for total, length in finished)
            )
        if played.capped:
            which = f"episode {len(played.returns)} did not end" if finished else "no episode ended"
            remedy = "If one may go on for ever, add gymnasium.wrappers.TimeLimit."
            self._warn("end", f"{which} in {played.lengths[-1]:,} steps. {remedy}")
        facts.append(f"Rewards: from {min(rewards, default=0):g} to {max(rewards, default=0):g}")
        facts.append(f"Speed: {len(rewards) / max(self._seconds, 1e-9):,.0f} steps a second")
        if self._handle.old_api:
            self._warn("api", OLD_API_NOTE)
        if not any(rewards):
            self._warn("reward", "random play earned no reward at all, so learning may be slow to start.")
        if not self._varies:
            self._warn("constant", "the observation never changed.")

    def _warn(self, kind: str, text: str) -> None:
        self._report.warnings.setdefault(kind, text)


def _equal(ours: list[Any], theirs: list[Any]) -> bool:
    return all(np.array_equal(a, b) for a, b in zip(ours, theirs, strict=True))
