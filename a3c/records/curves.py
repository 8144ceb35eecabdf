"""Learning curves."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from a3c.errors import ConfigError
from a3c.records.files import replacing, writing
from a3c.records.tables import read_table
from a3c.records.text import printable
from a3c.settings.run import EPISODE_COLUMNS, TARGET_WINDOW

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PathLike = str | os.PathLike[str]
_FORMATS = ("png", "svg", "pdf")
_MOST_POINTS, _MOST_PANELS = 4000, 8


@dataclass(frozen=True)
class Curve:
    label: str
    steps: NDArray[np.float64]
    series: dict[str, NDArray[np.float64]]  # "return", then tracked info values, NaN where there is none
    evaluations: tuple[NDArray[np.float64], NDArray[np.float64]] | None  # steps and mean returns


def read_curve(source: PathLike) -> Curve:
    path = Path(source).expanduser()
    table = read_table(path / "episodes.csv" if path.is_dir() else path, ("step", "return"))
    if not table.lines:
        raise ConfigError(f"{path} has no finished episode yet, so there is no curve. Try again later.")
    steps = table.numbers("step")
    order = np.argsort(steps, kind="stable")
    series = {"return": table.numbers("return")[order]}
    for name in table.cells:
        if name not in EPISODE_COLUMNS and np.isfinite(values := table.numbers(name, required=False)).any():
            series[table.titles[name]] = values[order]
    evaluations = None
    if (path / "evaluations.csv").is_file() and (path / "evaluations.csv").stat().st_size:
        scores = read_table(path / "evaluations.csv", ("step", "mean_return"))
        evaluations = scores.numbers("step"), scores.numbers("mean_return")
    whole = path.absolute()
    label = whole.name if path.is_dir() else whole.parent.name if path.name == "episodes.csv" else path.stem
    return Curve(label, steps[order], series, evaluations)


def trailing_mean(values: NDArray[np.float64], window: int) -> NDArray[np.float64]:
    """The mean of each value and the `window - 1` before it, or as many as there are."""
    sums = np.concatenate([[0], np.cumsum(values)])
    ends = np.arange(1, len(sums))
    starts = np.maximum(ends - window, 0)
    return (sums[ends] - sums[starts]) / (ends - starts)


def plot(
    paths: PathLike | Iterable[PathLike], output: PathLike | None = None, *, window: int = TARGET_WINDOW
) -> "Figure":
    """Draws return against steps, and a panel for each tracked `info` value. It needs no display.

    Args:
        paths: run folders (live, finished or killed) or CSV files.
        output: a .png, .svg or .pdf file to write.
        window: episodes in the smoothed line.
    """
    if not isinstance(window, int | np.integer) or window < 1:
        raise ConfigError(f"window must be a whole number of episodes, at least 1, not {window!r}.")
    target = None if output is None else Path(output).expanduser()
    if target and target.suffix[1:].lower() not in _FORMATS:
        raise ConfigError(f"{target} is no picture's name. End it in .png, .svg or .pdf.")
    curves = [read_curve(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not curves:
        raise ConfigError("there is nothing to plot. Give at least one run folder or CSV file.")
    figure = _draw(curves, window)
    if target:
        with writing(target):
            target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as file:
            figure.savefig(file, format=target.suffix[1:].lower(), dpi=120)
    return figure


def _draw(curves: list[Curve], window: int) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    names = list(dict.fromkeys(name for curve in curves for name in curve.series))[:_MOST_PANELS]
    figure = Figure(figsize=(8, 2.4 + 2.1 * len(names)))
    figure.subplots_adjust(0.11, 0.55 / figure.get_figheight(), 0.97, 1 - 0.4 / figure.get_figheight(), hspace=0.1)
    grid = figure.subplots(len(names), sharex=True, squeeze=False, height_ratios=[2] + [1] * (len(names) - 1))
    panels: dict[str, Any] = dict(zip(names, grid[:, 0], strict=True))
    lines: list[Any] = []
    for number, curve in enumerate(curves):
        colour = f"C{number % 10}"
        for name in panels.keys() & curve.series.keys():
            known = np.isfinite(curve.series[name])
            steps, values = curve.steps[known], curve.series[name][known]
            shown = np.linspace(0, len(steps) - 1, min(len(steps), _MOST_POINTS)).round().astype(int)
            panels[name].plot(steps[shown], values[shown], ".", color=colour, alpha=0.2, markersize=3, mew=0)
            drawn = panels[name].plot(steps[shown], trailing_mean(values, window)[shown], color=colour)
            lines += drawn if name == "return" else []
        if curve.evaluations:
            panels["return"].plot(*curve.evaluations, "D", color=colour, markersize=4, markerfacecolor="white")
    for name, panel in panels.items():
        panel.set_ylabel(printable(name), parse_math=False)
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
    grid[-1, 0].set_xlabel("steps")
    grid[-1, 0].xaxis.set_major_formatter(EngFormatter(sep=""))
    marks = "; diamonds: evaluations" if any(curve.evaluations for curve in curves) else ""
    grid[0, 0].set_title(f"Line: mean of {window} episodes; dots: episodes{marks}", loc="left", fontsize=9, color="0.4")
    legend = grid[0, 0].legend(lines, ["run"] * len(lines), loc="lower right", fontsize=9)
    for text, curve in zip(legend.get_texts(), curves, strict=True):
        text.set(text=printable(curve.label), parse_math=False)  # set late: a leading _ would hide the entry
    return figure
