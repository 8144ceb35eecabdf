"""Learning curves: `a3c.plot`, reading them, and drawing them."""

from __future__ import annotations  # or inspect.signature would fail on the types that are imported late

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from a3c.errors import ConfigError, suggestion
from a3c.files import output_path, replacing, user_path
from a3c.plotting.curves import AXES, Curve, NoEpisode, PathLike, expanded, grouped, read_curves

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot(
    paths: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    window: int | None = None,
    by: str = "steps",
    separate: bool = False,
    diagnostics: bool = False,
) -> Figure:
    """Draws the return, and a panel for each tracked `info` value. It needs no display.

    Args:
        paths: run folders (live, finished or killed), CSV files, or Stable-Baselines3's files or folders.
        output: a .png, .svg or .pdf file to write.
        window: episodes in the smoothed line; by default, it suits their number.
        by: "steps", "episodes" or "time".
        separate: a line for each run, even where runs differ only in their seed.
        diagnostics: a sheet of losses, entropy, lag, speed and where the time went, for run folders.
    """
    if window is not None and (isinstance(window, bool) or not isinstance(window, int | np.integer) or window < 1):
        raise ConfigError(f"window must be a whole number of episodes, at least 1, not {window!r}.")
    if by not in AXES:
        raise ConfigError(f"a curve cannot be drawn by {by!r}. {suggestion(str(by), AXES)}")
    target = None if output is None else output_path(output, "picture", (".png", ".svg", ".pdf"))
    curves = []
    for path in expanded(paths):
        try:
            curves += read_curves(path, by)
        except NoEpisode:
            if not diagnostics:
                raise
            curves.append(Curve.empty(user_path(path)))
    if not curves:
        raise ConfigError("there is nothing to plot. Give at least one run folder or CSV file.")
    from a3c.plotting.drawing import draw_curves, draw_diagnostics

    figure = (draw_diagnostics if diagnostics else draw_curves)(grouped(curves, separate or diagnostics), window, by)
    figure.find_fonts()
    if target:
        with replacing(target) as file:
            figure.savefig(file, format=target.suffix[1:].lower(), dpi=120)
    return figure
