"""Learning curves as data, from a run folder or another program's files, and which of them belong together."""

import glob
import json
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.config.run import EPISODE_COLUMNS
from a3c.errors import ConfigError
from a3c.files import user_path
from a3c.plotting.tables import Table, read_table

Values = NDArray[np.float64]
AXES = ("steps", "episodes", "time")
_OURS, _MONITOR, _TENSORBOARD = ("step", "return"), ("r", "l", "t"), ("step", "value", "wall time")
_PROGRESS = ("time/total_timesteps",)  # Stable-Baselines3's progress.csv
_NO_PART_OF_LEARNING = ("seed", "quiet", "checkpoint_every", "keep_checkpoints", "tensorboard")


@dataclass(frozen=True)
class Curve:
    label: str
    steps: Values  # of each episode's end, in order
    x: Values  # the same moments on the axis that was asked for
    series: dict[str, Values]  # "return", then tracked info values, NaN where there is none
    folder: Path | None  # of a run
    averaged: bool = False  # each value is already the mean of many episodes
    evaluations: tuple[Values, Values] | None = None  # on the axis, where the curve's own file has some

    def at(self, steps: Values, table: Table, by: str) -> Values:
        """Where the rows of another of the run's logs lie on the axis."""
        if by == "episodes":
            return self.steps.searchsorted(steps, "right").astype(np.float64)
        return _seconds(table) if by == "time" else steps

    def log(self, name: str, columns: tuple[str, ...]) -> Table | None:
        """Another of the run's logs, if it has rows."""
        if self.folder is None or not (path := self.folder / f"{name}.csv").is_file() or not path.stat().st_size:
            return None
        table = read_table(path, columns)
        return table if table.rows else None

    def settings(self) -> dict[str, Any] | None:
        """All that shaped the run but its seed; None if that is not known."""
        try:
            config = json.loads((self.folder / "config.json").read_bytes()) if self.folder else {}
            env, model = config["env"], config["model"]
            found = {"env": env["name"], **(env["kwargs"] or {}), "eval_env": config["eval_env"]}
            found |= {"algorithm": model["algorithm"]["name"], **model["algorithm"], **model["network"]}
            found |= {**config["run"], "worker": model.get("worker")}
        except (OSError, ValueError, LookupError, TypeError):
            return None
        if env["kwargs"] is None:  # they may differ in ways that were not recorded
            return None
        return {name: value for name, value in found.items() if name not in ("name", *_NO_PART_OF_LEARNING)}


def read_curve(source: str | os.PathLike[str], by: str = "steps") -> Curve:
    path = user_path(source)
    files = [path]
    if path.is_dir():
        found = (sorted(path.glob(pattern)) for pattern in ("episodes.csv", "*monitor.csv", "progress.csv"))
        files = next(filter(None, found), [path / "episodes.csv"])
    unwanted = ("worker", "length") if by == "time" else ("worker", "length", "seconds")
    tables = [read_table(file, _OURS, _MONITOR, _TENSORBOARD, _PROGRESS, unwanted=unwanted) for file in files]
    if not (tables := [table for table in tables if table.rows]):
        raise ConfigError(f"{path} has no finished episode yet, so there is no curve. Try again later.")
    whole, names = Path(os.path.abspath(path)), tables[0].columns.keys()
    in_its_folder = path.name in ("episodes.csv", "monitor.csv", "progress.csv")
    label = whole.name if path.is_dir() else whole.parent.name if in_its_folder else path.stem
    if not (ours := names >= set(_OURS)) and not names >= set(_MONITOR):
        return _means(tables[0], label, by)
    steps, seconds, series = _episodes(tables[0], by) if ours else _monitors(tables)
    x = np.arange(1.0, len(steps) + 1) if by == "episodes" else seconds if by == "time" else steps
    return Curve(label, steps, x, series, path if ours and path.is_dir() else None)


def expanded(path: str | os.PathLike[str]) -> list[str | os.PathLike[str]]:
    """What a pattern such as `runs/*` matches, since Windows' shells leave that to the program."""
    place = user_path(path)
    return [path] if place.exists() else [*sorted(glob.glob(str(place)))] or [path]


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
    """A download from TensorBoard, or Stable-Baselines3's progress.csv, whose rows each leave some columns empty."""
    downloaded = "wall time" in table.columns
    step, clock = ("step", "wall time") if downloaded else (_PROGRESS[0], "time/time_elapsed")
    if by == "episodes" or (by == "time" and clock not in table.columns):
        raise ConfigError(f"{table.path} has no {by} to be drawn by. Plot it by steps.")
    steps = x = table.numbers(step, gaps=True)
    seconds = table.numbers(clock, gaps=True) if clock in table.columns else steps  # a row of totals fails here
    if by == "time":
        timed = np.isfinite(seconds + steps)
        x = seconds - seconds[0] if downloaded else np.interp(steps, steps[timed], seconds[timed])
    found = []
    for name in filter(
        table.columns.__contains__, ["value"] if downloaded else ["rollout/ep_rew_mean", "eval/mean_reward"]
    ):
        values = table.numbers(name, gaps=True)
        rows = np.flatnonzero(np.isfinite(values + steps))
        if len(rows := rows[np.argsort(steps[rows], kind="stable")]):
            found.append((rows, values[rows]))
    if not found:
        raise ConfigError(f"{table.path} holds no returns. Wrap the env in a Monitor, or plot its monitor.csv.")
    (rows, values), *rest = found
    evaluations = (x[rest[0][0]], rest[0][1]) if rest else None
    return Curve(label, steps[rows], x[rows], {"return": values}, None, True, evaluations)


def _monitors(tables: list[Table]) -> tuple[Values, Values, dict[str, Values]]:
    """A file an env. An episode's step is the sum of the lengths so far, as Stable-Baselines3 itself plots it."""
    starts = [re.search(r"t_start\W+([\d.]+)", table.preamble) for table in tables]
    offsets = np.array([float(start[1]) if start and all(starts) else 0 for start in starts])
    moments = [table.numbers("t") + offset for table, offset in zip(tables, offsets - offsets.min(), strict=True)]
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
            label = f"{' '.join(words)} ({len(seeds)} seeds)"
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
