"""The sheet that shows why a run learns, or does not: a panel for each column of metrics.csv."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from a3c.errors import ConfigError
from a3c.experience.monitor import ACTIVITIES
from a3c.records.drawing import add_legend, draw_series, style, thinned, tidy
from a3c.records.groups import Group
from a3c.records.tables import Table
from a3c.records.text import printable

_COLUMNS = 3
_SHARES = [f"{activity}_share" for activity in ACTIVITIES]
_SHARE_COLOURS = ("#44546a", "#8fa3bf", "#d9a441", "#d9d9d9")


def draw_diagnostics(groups: list[Group], window: int, by: str) -> Figure:
    """Each group is a single run."""
    tables = []
    for group in groups:
        if (table := group.curves[0].log("metrics", ("step", "updates"))) is None:
            raise ConfigError(f"{group.label} has no rows in a metrics.csv. Diagnostics need a run folder with some.")
        tables.append(table)
    shown = dict.fromkeys(name for table in tables for name in table.cells)
    names = [name for name in shown if name not in ("step", "seconds", "updates", *_SHARES)]
    count = len(names) + 2
    rows = -(-count // _COLUMNS)
    figure = Figure(figsize=(12, 0.5 + 2.3 * rows), layout="constrained")
    first = figure.add_subplot(rows, _COLUMNS, 1)
    panels = [first, *(figure.add_subplot(rows, _COLUMNS, place, sharex=first) for place in range(2, count))]
    for number, (group, table) in enumerate(zip(groups, tables, strict=True)):
        draw_series(first, group, "return", window, style(number))
        x = group.curves[0].at(table.numbers("step"), table, by)
        for name, panel in zip(names, panels[1:], strict=True):
            if name in table.cells:
                values = table.numbers(name, required=False)
                known = np.flatnonzero(np.isfinite(values))
                known = known[thinned(len(known))]
                panel.plot(x[known], values[known], **style(number), linewidth=1, marker="." * (len(known) < 20))
    for place, (name, panel) in enumerate(zip(["return", *names], panels, strict=True)):
        panel.set_title(printable(name.replace("_", " ")), loc="left", fontsize=10, parse_math=False)
        tidy(panel, by, bottom=place >= count - _COLUMNS)
    _draw_shares(figure.add_subplot(rows, _COLUMNS, count), tables)
    add_legend(figure, groups)
    return figure


def _draw_shares(panel: Axes, tables: list[Table]) -> None:
    """A bar for each run, marked in its colour."""
    left, places = np.zeros(len(tables)), np.arange(len(tables))
    for activity, name, colour in zip(ACTIVITIES, _SHARES, _SHARE_COLOURS, strict=True):
        columns = [table.numbers(name, required=False) if name in table.cells else np.zeros(1) for table in tables]
        percent = np.array([100 * np.nan_to_num(column).mean() for column in columns])
        panel.barh(places, percent, 0.6, left, color=colour, label=activity)
        left += percent
    panel.set_yticks(places, ["\N{BLACK CIRCLE}"] * len(tables))
    for number, mark in enumerate(panel.get_yticklabels()):
        mark.set_color(style(number)["color"])
    panel.set(xlim=(0, 100), ylim=(len(tables) - 0.5, -0.5 - 0.3 * len(tables)), xlabel="%")
    panel.set_title("where the time went", loc="left", fontsize=10)
    panel.legend(loc="upper center", ncols=4, fontsize=8, frameon=False, columnspacing=1, handlelength=1)
    panel.spines[["top", "right"]].set_visible(False)
