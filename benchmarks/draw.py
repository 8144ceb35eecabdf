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
from benchmarks.atari import REFERENCES
from benchmarks.learning import SUITE

_WINDOW = 20


def _median_and_band(
    panel: Axes, x: NDArray[Any], runs: Sequence[Any], color: str, label: str, band_label: str | None = None
) -> None:
    """Each run is its steps and its returns. One that has ended keeps its last value."""
    curves = np.stack([np.interp(x, *run) for run in runs])
    panel.plot(x, np.median(curves, 0), color=color, linewidth=2, label=label)
    panel.fill_between(x, curves.min(0), curves.max(0), color=color, alpha=0.2, lw=0, label=band_label)


def _binned_curves(name: str) -> dict[tuple[str, str], list[NDArray[Any]]]:
    """Each seed's steps and returns, by task and algorithm."""
    runs: dict[tuple[str, str], dict[str, list[tuple[float, float]]]] = {}
    with (measure.ROOT / f"plots/{name}.csv").open() as file:
        for row in csv.DictReader(file):
            points = runs.setdefault((row["task"], row["algorithm"]), {}).setdefault(row["seed"], [])
            points.append((float(row["step"]), float(row["return"])))
    return {key: [np.array(points).T for points in seeds.values()] for key, seeds in runs.items()}


def _smoothed_curves(name: str) -> list[NDArray[Any]]:
    seeds, steps, returns = np.loadtxt(measure.ROOT / f"plots/{name}.csv", delimiter=",", skiprows=1, unpack=True)
    return [
        np.stack([steps[seeds == seed], trailing_mean(returns[seeds == seed], _WINDOW)]) for seed in np.unique(seeds)
    ]


def _draw_plain() -> None:
    runs = _binned_curves("plain") | {("pong a3c", "default"): _smoothed_curves("pong")}
    titles = {"cartpole a3c": "A3C on CartPole", "cartpole ppo": "PPO on CartPole", "pong a3c": "A3C on Pong"}
    figure = Figure(figsize=(9, 3), layout="constrained")
    for panel, (task, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for name, color in (("default", "C0"), ("plain", "C1")):
            seeds = runs[task, name]
            x = np.linspace(max(steps[0] for steps, _ in seeds), max(steps[-1] for steps, _ in seeds), 200)
            _median_and_band(panel, x, seeds, color, f"{name}, {len(seeds)} seed{'s' * (len(seeds) > 1)}")
        panel.set_title(title, loc="left", fontsize=10)
        panel.legend(loc="lower right", frameon=False, fontsize=8)
        tidy(panel, "steps", bottom=True)
    figure.supylabel("training return", fontsize=10)
    figure.savefig(measure.ROOT / "plots/plain.png", dpi=110)


def _draw_suite() -> None:
    runs = _binned_curves("suite")
    figure = Figure(figsize=(9, 6.4), layout="constrained")
    panels = figure.subplots(3, 3).ravel()
    for number, (panel, (name, task)) in enumerate(zip(panels, SUITE.items(), strict=True)):
        for algorithm, color in (("a3c", "C0"), ("ppo", "C1")):
            seeds = runs[name, algorithm]
            x = np.linspace(max(steps[0] for steps, _ in seeds), min(steps[-1] for steps, _ in seeds), 100)
            _median_and_band(panel, x, seeds, color, algorithm.upper())
        panel.set_title(task.title, loc="left", fontsize=10)
        tidy(panel, "steps", bottom=number >= 6)
    panels[0].legend(loc="lower right", frameon=False)
    figure.supylabel("training return: the median seed, and worst to best", fontsize=10)
    figure.savefig(measure.ROOT / "plots/suite.png", dpi=110)


def _draw_atari() -> None:
    runs = _binned_curves("atari")
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    panels = figure.subplots(2, 3).ravel()
    for number, (panel, (name, (_, reference))) in enumerate(zip(panels, REFERENCES.items(), strict=True)):
        for algorithm, color in (("a3c", "C0"), ("ppo", "C1")):
            for steps, returns in runs.get((name, algorithm), ()):
                panel.plot(steps, returns, color=color, linewidth=2, label=algorithm.upper())
        panel.axhline(reference, color="0.5", linestyle="--", linewidth=1, label="published PPO at 2.5M")
        panel.set_title(name, loc="left", fontsize=10)
        tidy(panel, "steps", bottom=number >= 3)
    panels[0].legend(loc="lower right", frameon=False, fontsize=8)
    figure.supylabel("training return, one seed", fontsize=10)
    figure.savefig(measure.ROOT / "plots/atari.png", dpi=110)


def _draw_pong() -> None:
    runs = _smoothed_curves("pong")
    x = np.linspace(min(steps[0] for steps, _ in runs), max(steps[-1] for steps, _ in runs), 500)
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    panel = figure.subplots()
    _median_and_band(panel, x, runs, "C0", f"median of {len(runs)} seeds", "worst to best")
    panel.legend(loc="lower right", frameon=False, title="a run that has ended keeps its score", title_fontsize=8)
    panel.set_title("A3C on Pong", loc="left")
    panel.set_ylabel(f"mean return of {_WINDOW} episodes")
    tidy(panel, "steps", bottom=True)
    figure.savefig(measure.ROOT / "plots/pong.png", dpi=120)


def _draw_games() -> None:
    runs = _binned_curves("games")["connect_four", "ppo"]
    x = np.linspace(max(steps[0] for steps, _ in runs), min(steps[-1] for steps, _ in runs), 200)
    figure = Figure(figsize=(6.4, 3), layout="constrained")
    panel = figure.subplots()
    _median_and_band(panel, x, runs, "C0", "one seed" if len(runs) == 1 else f"median of {len(runs)} seeds")
    panel.legend(loc="lower right", frameon=False)
    panel.set_title("PPO on Connect Four, by self-play", loc="left")
    panel.set_ylabel("share won against random moves")
    tidy(panel, "steps", bottom=True)
    figure.savefig(measure.ROOT / "plots/games.png", dpi=110)


def main() -> None:
    _draw_plain()
    _draw_suite()
    _draw_atari()
    _draw_pong()
    _draw_games()


if __name__ == "__main__":
    main()
