"""The pictures: learning curves, and the sheet of diagnostics."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

from a3c.config.run import ACTIVITIES
from a3c.errors import ConfigError
from a3c.files import printable
from a3c.plotting.curves import Curve, Group, trailing_mean
from a3c.plotting.sheet import Sheet
from a3c.plotting.tables import Table

_MOST_POINTS, _MOST_PANELS, _BAND_POINTS = 4000, 8, 500
_LONGEST_LABEL, _LEGEND_WIDTH = 90, 95  # in characters


def draw_curves(groups: list[Group], window: int | None, by: str) -> Sheet:
    curves = [curve for group in groups for curve in group.curves]
    names = list(dict.fromkeys(name for curve in curves for name in curve.series))[:_MOST_PANELS]
    figure = Sheet(figsize=(8, 2.6 + 2.1 * len(names)), layout="constrained")
    grid = figure.subplots(len(names), sharex=True, squeeze=False, height_ratios=[2] + [1] * (len(names) - 1))
    evaluated = False
    for number, group in enumerate(groups):
        for name, panel in zip(names, grid[:, 0], strict=True):
            draw_series(panel, group, name, window, style(number))
        for curve in group.curves:
            points = curve.evaluations
            if scores := curve.log("evaluations", ("step", "mean_return")):
                points = curve.at(scores.numbers("step"), scores, by), scores.numbers("mean_return")
            if points:
                grid[0, 0].plot(*points, "D", color=style(number)["color"], markersize=4, markerfacecolor="white")
                evaluated = True
    for name, panel in zip(names, grid[:, 0], strict=True):
        panel.set_ylabel(printable(name), parse_math=False)
        tidy(panel, by, bottom=panel is grid[-1, 0])
    averaged = sum(curve.averaged for curve in curves)
    windows = sorted({window or usual_window(curve) for curve in curves if not curve.averaged})
    span = " to ".join(f"{each:,}" for each in dict.fromkeys(windows[:1] + windows[-1:]))
    key = [f"Line: mean of {span} episodes" + ", or a file's own" * bool(averaged), "dots: episodes"]
    key = (["Line: the file's own values"] if averaged == len(curves) else key) + ["diamonds: evaluations"] * evaluated
    key += ["band: worst to best seed, as far as all got"] * (len(curves) > len(groups))
    grid[0, 0].set_title("; ".join(key), loc="left", fontsize=9, color="0.4")
    add_legend(figure, groups)
    return figure


def usual_window(curve: Curve) -> int:
    """A fiftieth of the episodes, but at least 20. A run of under 100 gets a fifth of them, but at least 5."""
    episodes = len(curve.x)
    return max(5, int(float(f"{episodes / 50:.1g}")), min(20, episodes // 5))


def draw_series(panel: Axes, group: Group, name: str, window: int | None, look: dict[str, Any]) -> None:
    """Several seeds have a mean and a band as far as all of them got; past that, each has a thin line."""
    lines = []
    for curve in group.curves:
        if name in curve.series:
            x, values = curve.x, curve.series[name]
            if not (known := np.isfinite(values)).all():
                x, values = x[known], values[known]
            dots = thinned(len(x), _MOST_POINTS // len(group.curves))
            panel.plot(x[dots], values[dots], ".", color=look["color"], alpha=0.2, markersize=3, mew=0)
            span, shown = 1 if curve.averaged else window or usual_window(curve), thinned(len(x))
            shown = shown[shown >= min(span, len(x) // 5) - 1]  # a mean of the first few episodes is mostly noise
            lines.append((x[shown], trailing_mean(values, span, shown)))
    start, end = max((x[0] for x, _ in lines), default=0), min((x[-1] for x, _ in lines), default=0)
    if banded := len(lines) > 1 and start < end:
        common = np.linspace(start, end, _BAND_POINTS)
        seeds = np.stack([np.interp(common, *line) for line in lines])
        panel.plot(common, seeds.mean(0), **look)
        panel.fill_between(common, seeds.min(0), seeds.max(0), color=look["color"], alpha=0.2, linewidth=0)
    for x, smooth in lines:
        first = int(x.searchsorted(end)) if banded else 0
        panel.plot(x[first:], smooth[first:], **look, linewidth=0.7 if banded else 1.5, marker="." * (len(x) == 1))


def thinned(count: int, most: int = _MOST_POINTS) -> NDArray[Any]:
    """Evenly spaced indices, the first and the last among them."""
    return np.linspace(0, count - 1, min(count, max(most, 2))).round().astype(int)


def style(number: int) -> dict[str, Any]:
    return {"color": f"C{number % 10}", "linestyle": ("-", "--", ":", "-.")[number // 10 % 4]}


def tidy(panel: Axes, by: str, bottom: bool) -> None:
    panel.grid(alpha=0.25)
    panel.spines[["top", "right"]].set_visible(False)
    if by != "time":
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    if bottom:
        panel.set_xlabel("seconds" if by == "time" else by)


def add_legend(figure: Figure, groups: list[Group]) -> None:
    """Under the panels, where it hides no curve; the figure grows to make room."""
    seeds = [f" ({len(group.curves)} seeds)" if len(group.curves) > 1 else "" for group in groups]
    labels = [printable(group.label)[:_LONGEST_LABEL] + count for group, count in zip(groups, seeds, strict=True)]
    columns = max(1, min(len(labels), _LEGEND_WIDTH // (max(map(len, labels)) + 8)))
    figure.set_figheight(figure.get_figheight() + 0.2 * (-(-len(labels) // columns) - 1))
    handles = [Line2D([], [], **style(number)) for number in range(len(groups))]
    legend = figure.legend(
        handles, ["run"] * len(groups), loc="outside lower center", ncols=columns, fontsize=9, frameon=False
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)  # set late: a leading _ would hide the entry


_SHEET_COLUMNS = 3
_SHARES = [f"{activity}_share" for activity in ACTIVITIES]
_SHARE_COLOURS = ("#44546a", "#8fa3bf", "#d9a441", "#d9d9d9")


def draw_diagnostics(groups: list[Group], window: int | None, by: str) -> Sheet:
    """Each group is a single run."""
    tables = []
    for group in groups:
        if (table := group.curves[0].log("metrics", ("step", "updates", "seconds"))) is None:
            raise ConfigError(f"{group.label} has no rows in a metrics.csv. Diagnostics need a run folder with some.")
        tables.append(table)
    shown = dict.fromkeys(name for table in tables for name in table.columns)
    names = [name for name in shown if name not in ("step", "seconds", "updates", *_SHARES)]
    count = len(names) + 2
    rows = -(-count // _SHEET_COLUMNS)
    figure = Sheet(figsize=(12, 0.5 + 2.3 * rows), layout="constrained")
    first = figure.add_subplot(rows, _SHEET_COLUMNS, 1)
    panels = [first, *(figure.add_subplot(rows, _SHEET_COLUMNS, place, sharex=first) for place in range(2, count))]
    for number, (group, table) in enumerate(zip(groups, tables, strict=True)):
        draw_series(first, group, "return", window, style(number))
        x = group.curves[0].at(table.numbers("step"), table, by)
        for name, panel in zip(names, panels[1:], strict=True):
            if name in table.columns:
                values = table.numbers(name, required=False)
                known = np.flatnonzero(np.isfinite(values))
                known = known[thinned(len(known))]
                panel.plot(x[known], values[known], **style(number), linewidth=1, marker="." * (len(known) < 20))
    for place, (name, panel) in enumerate(zip(["return", *names], panels, strict=True)):
        panel.set_title(printable(name.replace("_", " ")), loc="left", fontsize=10, parse_math=False)
        if panel is not first:
            _scale(panel, name)
        tidy(panel, by, bottom=place >= count - _SHEET_COLUMNS)
    _draw_shares(figure.add_subplot(rows, _SHEET_COLUMNS, count), tables)
    add_legend(figure, groups)
    return figure


def _scale(panel: Axes, name: str) -> None:
    """An axis includes 0, so that a flat curve looks flat. It is logarithmic for a loss or norm that spans decades."""
    low, high = panel.dataLim.intervaly
    if name in ("value_loss", "gradient_norm") and 0 < 100 * low < high:
        panel.set_yscale("log")
    elif low <= high:
        low, high = min(low, 0), max(high, 0, name == "explained_variance")
        margin = 0.05 * (high - low or 1)
        panel.set_ylim(low - margin, high + margin)


def _draw_shares(panel: Axes, tables: list[Table]) -> None:
    """A bar for each run, marked in its colour."""
    left, places = np.zeros(len(tables)), np.arange(len(tables))
    spans = [np.abs(np.diff(table.numbers("seconds"), prepend=0)) + 1e-9 for table in tables]
    parts = [span / span.sum() for span in spans]  # of the run's time, for each row
    for activity, name, colour in zip(ACTIVITIES, _SHARES, _SHARE_COLOURS, strict=True):
        columns = [table.numbers(name, required=False) if name in table.columns else np.zeros(1) for table in tables]
        percent = np.array(
            [100 * (np.nan_to_num(each) * part).sum() for each, part in zip(columns, parts, strict=True)]
        )
        panel.barh(places, percent, 0.6, left, color=colour, label=activity)
        left += percent
    panel.set_yticks(places, ["\N{BLACK CIRCLE}"] * len(tables))
    for number, mark in enumerate(panel.get_yticklabels()):
        mark.set_color(style(number)["color"])
    panel.set(xlim=(0, 100), ylim=(len(tables) - 0.5, -0.5 - 0.3 * len(tables)), xlabel="%")
    panel.set_title("where the time went", loc="left", fontsize=10)
    panel.legend(loc="upper center", ncols=4, fontsize=8, frameon=False, columnspacing=1, handlelength=1)
    panel.spines[["top", "right"]].set_visible(False)
