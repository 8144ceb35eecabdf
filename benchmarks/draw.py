"""Draws each picture in plots/ from the data file of its name: rows of a seed, a step and a return."""

import csv
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from a3c.plotting.curves import trailing_mean
from a3c.plotting.drawing import tidy
from benchmarks import measure
from benchmarks.suite import TASKS

_TITLES = {
    "pong": "A3C on Pong",
    "breakout": "A3C on Breakout",
    "space-invaders": "A3C on SpaceInvaders",
}
_WINDOW = 20


def _median_and_band(
    panel: Axes, x: NDArray[Any], runs: Sequence[Any], color: str, label: str, band_label: str | None = None
) -> None:
    """Each run is its steps and its returns. One that has ended keeps its last value."""
    curves = np.stack([np.interp(x, *run) for run in runs])
    panel.plot(x, np.median(curves, 0), color=color, linewidth=2, label=label)
    panel.fill_between(x, curves.min(0), curves.max(0), color=color, alpha=0.2, lw=0, label=band_label)


def _draw_suite() -> None:
    with (measure.ROOT / "plots/suite.csv").open() as file:
        runs: dict[tuple[str, str], dict[str, list[tuple[float, float]]]] = {}
        for row in csv.DictReader(file):
            points = runs.setdefault((row["task"], row["algorithm"]), {}).setdefault(row["seed"], [])
            points.append((float(row["step"]), float(row["return"])))
    figure = Figure(figsize=(9, 6.4), layout="constrained")
    panels = figure.subplots(3, 3).ravel()
    for number, (panel, (name, task)) in enumerate(zip(panels, TASKS.items(), strict=True)):
        for algorithm, color in (("a3c", "C0"), ("ppo", "C1")):
            seeds = [np.array(points).T for points in runs[name, algorithm].values()]
            x = np.linspace(max(steps[0] for steps, _ in seeds), min(steps[-1] for steps, _ in seeds), 100)
            _median_and_band(panel, x, seeds, color, algorithm.upper())
        panel.set_title(task.title, loc="left", fontsize=10)
        tidy(panel, "steps", bottom=number >= 6)
    panels[0].legend(loc="lower right", frameon=False)
    figure.supylabel("training return: the median seed, and worst to best", fontsize=10)
    figure.savefig(measure.ROOT / "plots/suite.png", dpi=110)


def main() -> None:
    _draw_suite()
    for name, title in _TITLES.items():
        seeds, steps, returns = np.loadtxt(measure.ROOT / f"plots/{name}.csv", delimiter=",", skiprows=1, unpack=True)
        runs = [(steps[seeds == seed], trailing_mean(returns[seeds == seed], _WINDOW)) for seed in np.unique(seeds)]
        x = np.linspace(steps.min(), steps.max(), 500)
        figure = Figure(figsize=(6.4, 4), layout="constrained")
        panel = figure.subplots()
        _median_and_band(panel, x, runs, "C0", f"median of {len(runs)} seeds", "worst to best")
        if len(runs) > 1:
            panel.legend(
                loc="lower right", frameon=False, title="a run that has ended keeps its score", title_fontsize=8
            )
        panel.set_title(title, loc="left")
        panel.set_ylabel(f"mean return of {_WINDOW} episodes")
        tidy(panel, "steps", bottom=True)
        figure.savefig(measure.ROOT / f"plots/{name}.png", dpi=120)


if __name__ == "__main__":
    main()
