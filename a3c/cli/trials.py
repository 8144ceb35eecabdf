"""A sweep's trials: from its flags to their settings, and from their summaries to its table."""

import itertools
import json
import math
import random
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c.config.base import Settings, options_of, setting, setting_advice
from a3c.config.file import HINTS, from_word, literal
from a3c.errors import ConfigError

_NOT_SWEPT = ("env", "env_kwargs", "seed", "run_dir", "info_keys", "backend", "ray_address", "quiet")
_ENV_KWARG = "env_kwargs."
_MOST_TRIALS = 10_000


@dataclass(frozen=True, kw_only=True)
class Sweep(Settings):
    seeds: int = setting("Runs of each combination, with seeds that count up from --seed.", 1, least=1)
    grid: tuple[str, ...] = setting("NAME=A,B,C: every combination of these values.", ())
    search: tuple[str, ...] = setting("NAME=LOW:HIGH, NAME=LOW:HIGH:log or NAME=A,B,C: drawn at random.", ())
    draws: int = setting("How many draws of --search to try.", 8, least=1)
    stop_early: bool = setting("Stop a trial that is in the worse half after a quarter, or half, of its limit.", False)
    sweep_dir: str | None = setting("The folder for the trials; by default a new one under runs/.")


@dataclass(frozen=True)
class Trial:
    name: str
    choice: dict[str, Any]  # the swept settings
    seed: int

    def settings(self, base: dict[str, Any]) -> dict[str, Any]:
        own = {name: value for name, value in self.choice.items() if not name.startswith(_ENV_KWARG)}
        kwargs = {name.removeprefix(_ENV_KWARG): value for name, value in self.choice.items() if name not in own}
        return base | own | {"seed": self.seed, "env_kwargs": {**(base.get("env_kwargs") or {}), **kwargs}}


def trials_of(sweep: Sweep, first_seed: int) -> list[Trial]:
    """A seed of every combination comes before any second seed, so that early stopping compares settings."""
    grid, search = _pairs("--grid", sweep.grid), _pairs("--search", sweep.search)
    for name in grid.keys() & search.keys():
        raise ConfigError(f"{name} is in both --grid and --search. Keep it in one.")
    values = {name: _listed(name, text) for name, text in grid.items()}
    draws = sweep.draws if search else 1
    if (count := math.prod(map(len, values.values())) * draws * sweep.seeds) > _MOST_TRIALS:
        raise ConfigError(f"this sweep has {count:,} trials, and {_MOST_TRIALS:,} are the most. Split it.")
    dice, choices = random.Random(first_seed), []
    for _ in range(draws):
        drawn = {name: _draw(name, text, dice) for name, text in search.items()}
        choices += [dict(zip(values, point, strict=True)) | drawn for point in itertools.product(*values.values())]
    distinct = {repr(choice): choice for choice in choices}.values()
    return [
        Trial(f"{number:0{len(str(len(distinct)))}}-seed-{seed}", choice, seed)
        for seed in range(first_seed, first_seed + sweep.seeds)
        for number, choice in enumerate(distinct, 1)
    ]


def _pairs(flag: str, items: Sequence[str]) -> dict[str, str]:
    valid, pairs = [name for name in HINTS if name not in _NOT_SWEPT], {}
    for item in items:
        name, _, text = item.partition("=")
        name = name.replace("-", "_")
        if not text:
            raise ConfigError(f"{flag} takes NAME=VALUES pairs after the env, as in gamma=0.9,0.99; not {item!r}.")
        if name not in valid and not re.fullmatch(re.escape(_ENV_KWARG) + r"\w+", name):
            advice = "Give a number of them with --seeds." if name == "seed" else setting_advice(name, valid)
            raise ConfigError(f"{flag} cannot vary {name!r}. {advice}")
        if name in pairs:
            raise ConfigError(f"{flag} has {name} twice. List its values once, with commas.")
        pairs[name] = text
    return pairs


def _listed(name: str, text: str) -> list[Any]:
    return [from_word(word.strip(), HINTS.get(name, float)) for word in text.split(",")]


def _draw(name: str, text: str, dice: random.Random) -> Any:
    if ":" not in text:
        return dice.choice(_listed(name, text))
    low, high, *scale = map(literal, text.split(":"))
    numbers = all(type(bound) in (int, float) and math.isfinite(bound) for bound in (low, high))
    if not numbers or low >= high or scale not in ([], ["log"]) or (scale and low <= 0):
        raise ConfigError(f"--search {name}={text} is no range. Write LOW:HIGH, or LOW:HIGH:log with 0 < LOW < HIGH.")
    value = math.exp(dice.uniform(math.log(low), math.log(high))) if scale else dice.uniform(low, high)
    whole = int in options_of(HINTS[name]) if name in HINTS else type(low) is type(high) is int
    return round(value) if whole else min(max(float(f"{value:.4g}"), low), high)


def ranked(trials: list[Trial], folder: Path, target: float | None) -> list[list[Any]]:
    """A header, then a row for each combination, the best first.

    Returns count up to the target, past which the fewer steps win. Only seeds that ran to their end count,
    and a row with one that was stopped, or has failed, comes after those without.
    """
    combinations: dict[str, list[Trial]] = {}
    for trial in trials:
        combinations.setdefault(trial.name.partition("-")[0], []).append(trial)
    entries = []
    for number, seeds in combinations.items():
        ended = [summary for trial in seeds if (summary := _summary(folder / trial.name))]
        summaries = [summary for summary in ended if summary["stop_reason"] not in ("stopped", "interrupted")]
        returns = [summary["mean_return"] for summary in summaries if summary["mean_return"] is not None]
        steps = round(statistics.fmean(summary["steps"] for summary in summaries)) if summaries else None
        stopped, failed = len(ended) - len(summaries), len(seeds) - len(ended)
        score = statistics.fmean(min(each, math.inf if target is None else target) for each in returns or [-math.inf])
        figures = [float(f"{pick(returns):.5g}") if returns else None for pick in (statistics.fmean, min, max)]
        choice = [str(value) if value is None else value for value in seeds[0].choice.values()]
        row = [f"{number}-seed-*", *choice, *figures, steps, len(seeds), stopped, failed]
        entries.append(((failed > 0, stopped, -score, steps or 0), row))
    entries.sort(key=lambda entry: entry[0])
    header = ["rank", "folders", *trials[0].choice, "return", "worst", "best", "steps", "seeds", "stopped", "failed"]
    return [header, *([rank, *row] for rank, (_, row) in enumerate(entries, 1))]


def _summary(run: Path) -> dict[str, Any] | None:
    try:
        summary = json.loads((run / "summary.json").read_bytes())
    except OSError, ValueError:
        return None
    return None if summary["stop_reason"] == "error" else summary
