"""`a3c.compare`: a table of runs, with a row for each group of seeds (Agarwal et al. 2021)."""

from __future__ import annotations  # or inspect.signature would fail on the types that are imported late

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from a3c.errors import ConfigError
from a3c.files import one_line, output_path, replacing, user_path
from a3c.loggers.csv import csv_lines
from a3c.plotting.curves import Curve, PathLike, Values, expanded, grouped
from a3c.storage.run_folder import RunFolder

if TYPE_CHECKING:
    import pandas as pd

_RESAMPLES, _FEW_SEEDS = 10_000, 10
_COLUMNS = [
    "group",
    "seeds",
    "steps",
    "seconds",
    "mean",
    "mean_low",
    "mean_high",
    "iqm",
    "iqm_low",
    "iqm_high",
    "beats_first",
    "score",
    "notes",
]
_SCORES = {
    "evaluation": "A run's score is that of its policy, on fresh episodes.",
    "training": "A run's score is the mean of its last 20 training episodes, since not all runs have an evaluation.",
}


def compare(paths: PathLike | Iterable[PathLike], output: PathLike | None = None) -> pd.DataFrame:
    """A row for each group of runs that differ only in their seed. Runs that did not end normally are left out of the
    figures, and named in the row's `notes`.

    Args:
        paths: run folders, or patterns such as "runs/*".
        output: a .md or .csv file to write.
    """
    import pandas as pd

    target = None if output is None else output_path(output, "table", (".md", ".csv"))
    folders = list({path.resolve(): path for path in map(user_path, expanded(paths))}.values())
    if not folders:
        raise ConfigError("there is nothing to compare. Give at least one run folder.")
    for stray in filter(Path.is_file, folders):
        raise ConfigError(f"{stray} is a file, and no run folder. A pattern such as runs/*/ leaves files out.")
    runs = {folder: _Run(folder) for folder in folders}
    basis = "evaluation" if all(run.counts("evaluation") for run in runs.values() if not run.left_out) else "training"
    rows, firsts = [], dict[str, Values]()
    for group in grouped([Curve.empty(folder) for folder in folders], separate=False):
        members = [runs[curve.folder] for curve in group.curves if curve.folder]
        counted = [run for run in members if run.counts(basis)]
        notes = Counter(note for run in members if (note := run.note(basis)))
        row: dict[str, Any] = {"group": group.label, "seeds": len(counted), "score": basis}
        row["notes"] = "; ".join(f"{count} {note}" for note, count in notes.items())
        if counted:
            scores = np.array([run.figures[basis] for run in counted], np.float64)
            row |= {name: float(np.mean([run.figures[name] for run in counted])) for name in ("steps", "seconds")}
            row |= estimate("mean", lambda each: each.mean(-1), scores) | estimate("iqm", interquartile_mean, scores)
            if (first := firsts.setdefault(members[0].env, scores)) is not scores:
                row["beats_first"] = probability_of_improvement(scores, first)
        rows.append(row)
    table = pd.DataFrame(rows, columns=_COLUMNS)
    if target:
        cells = table.astype(object).where(table.notna(), None).to_numpy().tolist()
        with replacing(target) as file:
            as_csv = target.suffix.lower() == ".csv"
            file.write(csv_lines([_COLUMNS, *cells]) if as_csv else as_text(table, markdown=True).encode() + b"\n")
    return table


def interquartile_mean(scores: Values) -> Values:
    """Along the last axis, the mean without the lowest and the highest quarter, rounded down."""
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(-1)


def probability_of_improvement(ours: Values, theirs: Values) -> float:
    """That a random one of our runs beats a random one of theirs. A tie counts half."""
    return float(np.sign(ours[:, None] - theirs).mean() + 1) / 2


def estimate(name: str, statistic: Callable[[Values], Values], scores: Values) -> dict[str, float]:
    """The statistic and, from two seeds on, its 95% percentile bootstrap interval."""
    found = {name: float(statistic(scores))}
    if len(scores) > 1:
        resampled = statistic(np.random.default_rng(0).choice(np.sort(scores), (_RESAMPLES, len(scores))))
        found[f"{name}_low"], found[f"{name}_high"] = np.percentile(resampled, [2.5, 97.5]).tolist()
    return found


class _Run:
    def __init__(self, folder: Path) -> None:
        config = RunFolder(folder).read_config()
        self.env = repr(
            config["env"] if config["env"]["id"] else (config["env"], config.get("identities", {}).get("env"))
        )
        self.reason, self.capped = "unfinished", False  # it is live, or was killed
        self.figures: dict[str, float] = {}  # its steps and seconds, and those of the scores that it has
        if (path := folder / "summary.json").exists():
            try:
                summary = json.loads(path.read_bytes())
                self.reason, evaluation = str(summary["stop_reason"]), summary.get("evaluation")
                self.figures = {name: float(summary[name]) for name in ("steps", "seconds")}
                if summary["mean_return"] is not None:
                    self.figures["training"] = float(summary["mean_return"])
                if evaluation:
                    self.figures["evaluation"], self.capped = float(evaluation["mean"]), int(evaluation["capped"]) > 0
            except OSError, ValueError, LookupError, TypeError:
                raise ConfigError(f"{path} is damaged. Resume the run, which writes it again.") from None
        self.left_out = {"error": "failed", "interrupted": self.reason, "unfinished": self.reason}.get(self.reason)

    def counts(self, basis: str) -> bool:
        return basis in self.figures and not self.left_out

    def note(self, basis: str) -> str | None:
        if not self.counts(basis):
            return f"{self.left_out or 'without an episode'}, left out"
        if self.reason == "stopped":
            return "stopped on request"
        return "with episodes cut short" if basis == "evaluation" and self.capped else None


def as_text(table: pd.DataFrame, markdown: bool = False) -> str:
    from tabulate import tabulate

    def text(value: str) -> str:
        line = one_line(value)
        return re.sub(r"([\\`*_|<>\[\]&~$])", r"\\\1", line) if markdown else line

    def shown(value: float, form: str) -> str:
        return "-" if np.isnan(value) else format(value, form)

    def with_interval(row: Any, name: str) -> str:
        value, low, high = (shown(row[name + end], ".5g") for end in ("", "_low", "_high"))
        return value if low == "-" else f"{value} ({low} to {high})"

    rows = [
        [
            *(text(row["group"]), row["seeds"], shown(row["steps"], ",.0f"), shown(row["seconds"], ",.1f")),
            *(with_interval(row, "mean"), with_interval(row, "iqm"), shown(row["beats_first"], ".0%"), row["notes"]),
        ]
        for row in table.to_dict("records")
    ]
    header = ["group", "seeds", "steps", "seconds", "mean", "interquartile mean", "beats the first", "notes"]
    key = _SCORES[table["score"].iloc[0]]
    if table["seeds"].max() > 1:
        key += " In brackets: 95% bootstrap intervals over the seeds."
    if table["seeds"].between(2, _FEW_SEEDS - 1).any():
        key += f" With fewer than {_FEW_SEEDS} seeds, they are too narrow."
    return f"{tabulate(rows, header, 'github' if markdown else 'plain', disable_numparse=True)}\n\n{key}"
