"""A sweep's table, from the summaries in its run folders."""

import json
import math
import statistics
from pathlib import Path
from typing import Any

from a3c.records.text import printable
from a3c.sweeps.space import Trial


def ranked(trials: list[Trial], folder: Path, target: float | None) -> list[list[Any]]:
    """A header, then a row for each combination, the best first.

    Returns count up to the target, past which the fewer steps win. A failed seed puts its row below all others.
    """
    combinations: dict[str, list[Trial]] = {}
    for trial in trials:
        combinations.setdefault(trial.name.partition("-")[0], []).append(trial)
    entries = []
    for number, seeds in combinations.items():
        summaries = [summary for trial in seeds if (summary := _summary(folder / trial.name))]
        returns = [summary["mean_return"] for summary in summaries if summary["mean_return"] is not None]
        steps = round(statistics.fmean(summary["steps"] for summary in summaries)) if summaries else None
        stopped = sum(summary["stop_reason"] in ("stopped", "interrupted") for summary in summaries)
        failed = len(seeds) - len(summaries)
        score = statistics.fmean(min(each, math.inf if target is None else target) for each in returns or [-math.inf])
        figures = [float(f"{pick(returns):.5g}") if returns else None for pick in (statistics.fmean, min, max)]
        choice = [str(value) if value is None else value for value in seeds[0].choice.values()]
        row = [f"{number}-seed-*", *choice, *figures, steps, len(seeds), stopped, failed]
        entries.append(((failed > 0, -score, steps or 0), row))
    entries.sort(key=lambda entry: entry[0])
    header = ["rank", "folders", *trials[0].choice, "return", "worst", "best", "steps", "seeds", "stopped", "failed"]
    return [header, *([rank, *row] for rank, (_, row) in enumerate(entries, 1))]


def as_text(table: list[list[Any]]) -> str:
    cells = [["-" if value is None else printable(str(value)) for value in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in cells)


def _summary(run: Path) -> dict[str, Any] | None:
    try:
        summary = json.loads((run / "summary.json").read_bytes())
    except (OSError, ValueError):
        return None
    return None if summary["stop_reason"] == "error" else summary
