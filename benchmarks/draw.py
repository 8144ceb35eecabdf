"""Draws each picture in plots/ from the data file of its name: a row an episode, with its seed, step and return."""

import numpy as np
from matplotlib.figure import Figure

from a3c.plotting.curves import trailing_mean
from a3c.plotting.drawing import tidy
from benchmarks import measure

_TITLES = {
    "pong": "A3C on Pong",
    "breakout": "A3C on Breakout",
    "space-invaders": "A3C on SpaceInvaders",
    "half-cheetah-sac": "SAC on HalfCheetah",
}
_WINDOW = 20


def main() -> None:
    for name, title in _TITLES.items():
        seeds, steps, returns = np.loadtxt(measure.ROOT / f"plots/{name}.csv", delimiter=",", skiprows=1, unpack=True)
        runs = [(steps[seeds == seed], trailing_mean(returns[seeds == seed], _WINDOW)) for seed in np.unique(seeds)]
        x = np.linspace(steps.min(), steps.max(), 500)
        curves = np.stack([np.interp(x, *run) for run in runs])  # a run that has ended keeps its last value
        figure = Figure(figsize=(6.4, 4), layout="constrained")
        panel = figure.subplots()
        panel.plot(x, np.median(curves, 0), color="C0", linewidth=2, label=f"median of {len(runs)} seeds")
        if len(runs) > 1:
            panel.fill_between(x, curves.min(0), curves.max(0), color="C0", alpha=0.2, lw=0, label="worst to best")
            panel.legend(
                loc="lower right", frameon=False, title="a run that has ended keeps its score", title_fontsize=8
            )
        panel.set_title(title, loc="left")
        panel.set_ylabel(f"mean return of {_WINDOW} episodes")
        tidy(panel, "steps", bottom=True)
        figure.savefig(measure.ROOT / f"plots/{name}.png", dpi=120)


if __name__ == "__main__":
    main()
