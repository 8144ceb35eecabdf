"""Learning curves as data, from a run folder or another program's files, and which of them belong together."""

import glob
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.config.run import CODE, EPISODE_COLUMNS
from a3c.errors import ConfigError
from a3c.files import user_path
from a3c.plotting.tables import Table

PathLike = str | os.PathLike[str]
Values = NDArray[np.float64]
AXES = ("steps", "episodes", "time")
_OURS, _MONITOR = ("step", "return"), ("r", "l", "t")
_RLLIB = "env_runners/episode_return_mean", "env_runners/episode_reward_mean", "episode_reward_mean"
# Files whose values are means already: the column of steps, and those that may hold the time, returns and evaluations.
_MEANS = {
    "time/total_timesteps": ("time/time_elapsed", ("rollout/ep_rew_mean",), "eval/mean_reward"),  # Stable-Baselines3
    "num_env_steps_sampled_lifetime": ("time_total_s", _RLLIB, ""),
    "timesteps_total": ("time_total_s", _RLLIB, ""),
}
_CHART_AXES = ("global_step", "step")  # of a chart from TensorBoard or Weights & Biases
_NO_PART_OF_LEARNING = ("seed", "quiet", "checkpoint_every", "keep_checkpoints", "tensorboard")


class NoEpisode(ConfigError):
    pass


@dataclass(frozen=True)
class Curve:
    label: str
    steps: Values  # of each episode's end, in order
    x: Values  # the same moments on the axis that was asked for
    series: dict[str, Values]  # "return", then tracked info values, NaN where there is none
    folder: Path | None  # of a run
    averaged: bool = False  # each value is already the mean of many episodes
    evaluations: tuple[Values, Values] | None = None  # on the axis, where the curve's own file has some

    @classmethod
    def empty(cls, folder: Path) -> Curve:
        return cls(folder.absolute().name, np.empty(0), np.empty(0), {}, folder)

    def at(self, steps: Values, table: Table, by: str) -> Values:
        """Where the rows of another of the run's logs lie on the axis."""
        if by == "episodes":
            return self.steps.searchsorted(steps, "right").astype(np.float64)
        return _seconds(table) if by == "time" else steps

    def log(self, name: str, columns: tuple[str, ...]) -> Table | None:
        """Another of the run's logs, if it has rows."""
        if self.folder is None or not (path := self.folder / f"{name}.csv").is_file() or not path.stat().st_size:
            return None
        table = Table(path, columns)
        return table if table.rows else None

    def settings(self) -> dict[str, Any] | None:
        """All that shaped the run but its seed; None if that is not known."""
        try:
            config = json.loads((self.folder / "config.json").read_bytes()) if self.folder else {}
            env, model = config["env"], config["model"]
            found = {"env": env["name"], **(env["kwargs"] or {}), "eval_env": config["eval_env"]}
            found |= {"algorithm": model["algorithm"]["name"], **model["algorithm"], **model["network"]}
            found |= {**config["run"], "worker": model.get("worker")}
        except OSError, ValueError, LookupError, TypeError:
            return None
        own_code = found["worker"] or any(map(found.get, CODE)) or found["eval_env"]
        named = env["id"] and env["kwargs"] is not None and not env.get("copied") and not own_code
        if not all(identities := config.get("identities", {"by its id": named}).values()):
            return None  # its code may differ in ways that were not recorded
        found["code"] = hashlib.sha256(repr(list(identities)).encode()).hexdigest()[:6]
        return {name: value for name, value in found.items() if name not in ("name", *_NO_PART_OF_LEARNING)}


def read_curves(source: str | os.PathLike[str], by: str = "steps") -> list[Curve]:
    """One, unless the file is a chart with several lines."""
    path = user_path(source)
    files = [path]
    if path.is_dir():
        found = (sorted(path.glob(pattern)) for pattern in ("episodes.csv", "*monitor.csv", "progress.csv"))
        files = next(filter(None, found), [path / "episodes.csv"])
    layouts = _OURS, _MONITOR, *((name,) for name in (*_MEANS, *_CHART_AXES))
    if not (tables := [table for file in files if (table := Table(file, *layouts)).rows]):
        raise NoEpisode(f"{path} has no finished episode yet, so there is no curve. Try again later.")
    whole, names = Path(os.path.abspath(path)), tables[0].columns.keys()
    in_its_folder = path.name in ("episodes.csv", "monitor.csv", "progress.csv")
    label = whole.name if path.is_dir() else whole.parent.name if in_its_folder else path.stem
    if not (ours := names >= set(_OURS)) and not names >= set(_MONITOR):
        return [_means(tables[0], label, by)] if names & _MEANS.keys() else _chart(tables[0], label, by)
    steps, seconds, series = _episodes(tables[0], by) if ours else _monitors(tables)
    x = np.arange(1.0, len(steps) + 1) if by == "episodes" else seconds if by == "time" else steps
    return [Curve(label, steps, x, series, path if ours and path.is_dir() else None)]


def expanded(paths: PathLike | Iterable[PathLike]) -> Iterator[PathLike]:
    """One path or several, with what a pattern such as `runs/*` matches: Windows' shells leave that to the program."""
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        matches = [] if user_path(path).exists() else sorted(glob.glob(os.path.expanduser(path)))
        yield from matches or (path,)


def trailing_mean(values: Values, window: int, at: Iterable[int] | None = None) -> Values:
    """The mean of each value, or of those `at` some places, and the `window - 1` before it, or as many as there are.

    Each is summed anew: a running sum would keep the rounding error of one huge value for ever.
    """
    return np.array(
        [values[max(0, end + 1 - window) : end + 1].mean() for end in (range(len(values)) if at is None else at)]
    )


def _episodes(table: Table, by: str) -> tuple[Values, Values, dict[str, Values]]:
    steps = table.numbers("step")
    order = slice(None) if (steps[1:] >= steps[:-1]).all() else np.argsort(steps, kind="stable")
    seconds = np.maximum.accumulate(_seconds(table)[order]) if by == "time" else steps[:0]
    series = {"return": table.numbers("return"), **_tracked(table, EPISODE_COLUMNS)}
    return steps[order], seconds, {name: values[order] for name, values in series.items()}


def _means(table: Table, label: str, by: str) -> Curve:
    """The progress.csv of Stable-Baselines3 or RLlib, whose rows each leave some columns empty."""
    step = next(filter(table.columns.__contains__, _MEANS))
    clock, returns, evaluations = _MEANS[step]
    steps = x = _continued(table.numbers(step, gaps=True))
    if by != "steps":
        seconds = _continued(_clock(table, clock, by))
        timed = np.isfinite(seconds + steps)
        x = np.interp(steps, steps[timed], seconds[timed])
    columns = (table.numbers(name, gaps=True) for name in (*returns, evaluations) if name in table.columns)
    found = [(known, values[known]) for values in columns if (known := np.isfinite(values + steps)).any()]
    if not found:
        raise ConfigError(f"{table.path} holds no returns. Wrap the env in a Monitor, or plot its monitor.csv.")
    (rows, values), (last_rows, last) = found[0], found[-1]
    diamonds = (x[last_rows], last) if len(found) > 1 and evaluations in table.columns else None
    return Curve(label, steps[rows], x[rows], {"return": values}, None, True, diamonds)


def _chart(table: Table, label: str, by: str) -> list[Curve]:
    """TensorBoard calls its line "Value". Weights & Biases has a column "run - metric" for each of its lines."""
    steps = table.numbers(next(filter(table.columns.__contains__, _CHART_AXES)))
    if "wall time" in table.columns:
        table.numbers("wall time")  # where a spreadsheet's row of totals has its label
    x = steps if by == "steps" else (seconds := _clock(table, "wall time", by)) - seconds.min()
    lines = {name: title for name, title in table.titles.items() if re.fullmatch(r".+ - (?!_step).+(?<!__m..)", name)}
    curves, order = [], np.argsort(steps, kind="stable")
    for name, title in ({"value": label} if "value" in table.columns else lines).items():
        values = table.numbers(name, gaps=True)
        rows = order[np.isfinite(values[order])]
        curves += [Curve(title, steps[rows], x[rows], {"return": values[rows]}, None, True)] * bool(len(rows))
    if not curves:
        raise ConfigError(f"{table.path} has a step column, but no return column. Give a run's episodes.csv.")
    return curves


def _clock(table: Table, name: str, by: str) -> Values:
    if by == "episodes" or name not in table.columns:
        raise ConfigError(f"{table.path} has no {by} to be drawn by. Plot it by steps.")
    return table.numbers(name, gaps=True)


def _continued(counts: Values) -> Values:
    """Where a later run was appended to the file and counted from 0 again, the count goes on."""
    counts, known = counts.copy(), np.isfinite(counts)
    before, after = counts[known][:-1], counts[known][1:]
    counts[known] += np.concatenate([[0], np.where(after < before, before, 0).cumsum()])[: known.sum()]
    return counts


def _monitors(tables: list[Table]) -> tuple[Values, Values, dict[str, Values]]:
    """A file an env. An episode's step is the sum of the lengths so far, as Stable-Baselines3 itself plots it."""
    starts = [re.search(r"t_start\W+([\d.]+)", table.preamble) for table in tables]
    offsets = np.array([float(start[1]) if start and all(starts) else 0 for start in starts])
    moments = [_continued(table.numbers("t")) + at for table, at in zip(tables, offsets - offsets.min(), strict=True)]
    seconds = np.concatenate(moments)
    order = np.argsort(seconds, kind="stable")
    each = [{"return": table.numbers("r"), **_tracked(table, _MONITOR)} for table in tables]
    names = [name for name in each[0] if all(name in series for series in each)]
    steps = np.concatenate([table.numbers("l") for table in tables])[order].cumsum()
    return steps, seconds[order], {name: np.concatenate([series[name] for series in each])[order] for name in names}


def _tracked(table: Table, known: tuple[str, ...]) -> dict[str, Values]:
    """The other columns that hold numbers, less the row numbers that pandas adds."""
    names = [name for name in table.columns if name not in (*known, "index") and not name.startswith("unnamed: ")]
    columns = {table.titles[name]: table.numbers(name, required=False) for name in names}
    return {name: values for name, values in columns.items() if np.isfinite(values).any()}


def _seconds(table: Table) -> Values:
    if "seconds" not in table.columns:
        raise ConfigError(f"{table.path} has no seconds column. Plot it by steps or episodes.")
    return table.numbers("seconds")


_MOST_NAMED_SETTINGS = 3


@dataclass
class Group:
    label: str
    curves: list[Curve]


def grouped(curves: list[Curve], separate: bool) -> list[Group]:
    members: dict[int | str, list[Curve]] = {}
    settings: dict[int | str, dict[str, Any]] = {}
    for number, curve in enumerate(curves):
        found = None if separate else curve.settings()
        key = number if found is None else json.dumps(found, sort_keys=True)
        members.setdefault(key, []).append(curve)
        if found:
            settings[key] = found
    telling, uses = _telling(list(settings.values())), Counter(curve.label for curve in curves)
    groups = []
    for key, seeds in members.items():
        label, folder = seeds[0].label, seeds[0].folder
        if len(seeds) > 1:
            own = settings[key]
            words = [own["env"], own["algorithm"].upper(), *(f"{name}={own.get(name)}" for name in telling)]
            label = " ".join(words)
        elif uses[label] > 1 and folder:
            label = f"{folder.absolute().parent.name}/{label}"
        groups.append(Group(label, seeds))
    return groups


def _telling(every: list[dict[str, Any]]) -> list[str]:
    """A few settings, each of which tells more of the groups apart than env, algorithm and those before it."""

    def told_apart(names: list[str]) -> int:
        return len({repr([settings.get(name) for name in ("env", "algorithm", *names)]) for settings in every})

    names: list[str] = []
    for name in dict.fromkeys(name for settings in every for name in settings):
        if len(names) < _MOST_NAMED_SETTINGS and told_apart([*names, name]) > told_apart(names):
            names.append(name)
    return names
