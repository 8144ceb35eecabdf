"""`a3c check`: a few random episodes, read as training would read them."""

import contextlib
import time
import traceback
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from a3c.errors import ConfigError, EnvError
from a3c.experience.compatibility import OLD_API_NOTE
from a3c.experience.handle import EnvHandle
from a3c.experience.recipe import Recipe
from a3c.model.actions import ActionCodec
from a3c.model.observations import layout_is_ambiguous, observation_parts
from a3c.model.spaces import summary

_MOST_STEPS, _MOST_SECONDS = 10_000, 10.0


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
    recipe = Recipe.of(env, kwargs)
    report = Report(list(recipe.notes))
    try:
        recipe.require_sendable()
        handle = EnvHandle(recipe, 0, 0)
        with contextlib.closing(handle.env), handle.locating():
            _Inspection(handle, report).run(episodes)
    except (ConfigError, EnvError) as error:
        report.errors.append(str(error))
    except Exception:
        report.errors.append(f"the env raised.\n{traceback.format_exc().rstrip()}")
    return report


class _Inspection:
    def __init__(self, handle: EnvHandle, report: Report) -> None:
        self._handle, self._report, self._interface = handle, report, handle.interface()
        self._parts = observation_parts(self._interface.observation, "auto")
        self._codec = ActionCodec(self._interface.action)
        self._random = np.random.default_rng(0)
        self._rewards: list[float] = []
        self._env_seconds = 0.0
        self._varies = False
        self._first: list[Any] = []

    def run(self, episodes: int) -> None:
        handle, report = self._handle, self._report
        for part in self._parts:
            reading = f", read as an image of {' x '.join(map(str, part.shape))}" if part.image else ""
            report.facts.append(f"{part.leaf.path}: {summary(part.leaf)}{reading}")
            if part.image and layout_is_ambiguous(part.leaf):
                self._warn("layout", f"{part.leaf.path} could be channels-first. If it is, set image_layout.")
        report.facts += [f"{leaf.path}: {summary(leaf)}" for leaf in self._codec.leaves]

        self._first = self._read(handle.reset(0))
        if not _equal(self._first, self._read(handle.reset(0))):
            self._warn("seed", "two resets with one seed differ, so runs cannot be repeated. Draw from self.np_random.")
        if handle.mask() is not None:
            report.facts.append("Action masks: found, and followed here.")
        deadline = time.monotonic() + _MOST_SECONDS
        finished: list[tuple[float, int]] = []
        while len(finished) < episodes and self._play(deadline):
            finished.append((handle.total_reward, handle.length))
            self._read(handle.reset())
        self._conclude(finished)

    def _play(self, deadline: float) -> bool:
        """False if the episode had to be cut short."""
        handle = self._handle
        while handle.length < (self._interface.time_limit or _MOST_STEPS):
            action = self._codec.decode(self._random_action())[0]
            began = time.perf_counter()
            observation, reward, terminated, truncated = handle.step(action)
            self._env_seconds += time.perf_counter() - began
            self._rewards.append(reward)
            self._varies |= not _equal(self._first, self._read(observation))
            if terminated or truncated:
                return True
            if time.monotonic() > deadline:
                break
        return False

    def _random_action(self) -> Any:
        codec, mask = self._codec, self._handle.mask()
        scores = self._random.random(codec.options)
        if mask is not None and codec.choices:
            scores = np.where(codec.read_mask(mask), scores, -1)
        choices = [piece.argmax() for piece in np.split(scores, codec.offsets[1:])] if codec.choices else []
        return np.array([[*choices, *self._random.uniform(-1, 1, codec.reals)]], np.float32)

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

    def _conclude(self, finished: list[tuple[float, int]]) -> None:
        facts, rewards = self._report.facts, self._rewards
        if finished:
            facts.append(
                "Random episodes: " + ", ".join(f"return {total:.4g} in {length} steps" for total, length in finished)
            )
        else:
            self._warn(
                "end",
                f"no episode ended in {len(rewards):,} steps. If none ever does, add gymnasium.wrappers.TimeLimit.",
            )
        facts.append(f"Rewards: from {min(rewards):g} to {max(rewards):g}")
        facts.append(f"Speed: {len(rewards) / max(self._env_seconds, 1e-9):,.0f} steps a second")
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
