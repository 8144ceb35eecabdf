"""A sweep from start to end: checks, trials, table and plot."""

import contextlib
import json
from pathlib import Path
from typing import Any

from tabulate import tabulate

import a3c
from a3c.backends import backend_of
from a3c.backends.ray.connection import connected
from a3c.backends.ray.user_files import UserFiles
from a3c.cli.trials import Sweep, Trial, ranked, trials_of
from a3c.config.algorithms import as_algorithm
from a3c.config.run import Run
from a3c.envs.source import EnvSource
from a3c.errors import ConfigError, require_extra
from a3c.files import printable, replacing
from a3c.loggers.csv import csv_lines
from a3c.plotting.curves import read_curves
from a3c.storage.run_folder import RunFolder


def run_sweep(sweep: Sweep, settings: dict[str, Any]) -> int:
    """Returns the exit status: 1 if a trial failed, 130 if some never ended."""
    require_extra("a sweep")
    base = dict(settings)
    address, quiet = base.pop("ray_address", None), base.pop("quiet", False)
    if not backend_of(Run(backend=base.pop("backend", "local"))).traits.concurrent or base.pop("run_dir", None):
        raise ConfigError("a sweep gives each trial a folder and processes of its own. Drop run_dir and backend.")
    trials = trials_of(sweep, Run(seed=base.get("seed", 1)).seed or 0)
    jobs = [_job(trial, base) for trial in trials]
    source = EnvSource.of(base["env"], jobs[0]["env_kwargs"])
    given = RunFolder(sweep.sweep_dir).path if sweep.sweep_dir else None
    if given and given.exists() and (not given.is_dir() or any(given.iterdir())):
        raise ConfigError(f"{given} is not an empty folder. Choose another --sweep-dir.")

    def say(text: str) -> None:
        if not quiet:
            print(printable(text), flush=True)

    errors: dict[int, str | None] = {}

    def ended(number: int, error: str | None) -> None:
        errors[number] = error
        if error:
            with replacing(folder / trials[number].name / "error.txt") as file:
                file.write(printable(error).encode() + b"\n")
        outcome = f"failed: {error.strip().splitlines()[0]}" if error else "ended"
        say(f"[{len(errors)}/{len(trials)}] {trials[number].name} {outcome}")

    with connected(address, quiet=True):
        from a3c.cli.tune import MARKER, run_trials

        folder = given or RunFolder.fresh(source.name, "sweep").path
        with replacing(folder / MARKER) as file:
            listed = {trial.name: {"seed": trial.seed, **trial.choice} for trial in trials}
            file.write(json.dumps({"format": 1, "trials": listed}, indent=2, default=repr).encode() + b"\n")
        say(f"Sweeping {len(trials)} trials on {source.name} in {folder}")
        jobs = [job | {"run_dir": str(folder / trial.name)} for job, trial in zip(jobs, trials, strict=True)]
        run_trials(jobs, UserFiles.pack(source), folder, sweep.stop_early and len(trials) > sweep.seeds, ended)
    _report(trials, folder, say)
    return 130 if len(errors) < len(trials) else int(any(errors.values()))


def _job(trial: Trial, base: dict[str, Any]) -> dict[str, Any]:
    """One worker, and one learner, unless told otherwise: the trials are what fills the cores."""
    job = {"workers": 1, **trial.settings(base), "quiet": True}
    if "learners" in as_algorithm(job.get("algorithm", "a3c")).names():
        job.setdefault("learners", 1)
    a3c.Trainer(**job)  # which checks all that it can without starting
    return job


def _report(trials: list[Trial], folder: Path, say: Any) -> None:
    curves = []
    for trial in trials:
        with contextlib.suppress(ConfigError):  # it failed, or finished no episode
            curves += read_curves(folder / trial.name)
    targets = {(curve.settings() or {}).get("target_return") for curve in curves}
    table = ranked(trials, folder, targets.pop() if len(targets) == 1 else None)
    with replacing(folder / "results.csv") as file:
        file.write(csv_lines(table))
    text = tabulate(table, "firstrow", "plain", missingval="-", disable_numparse=True)
    say(f"\n{text}\n\nTable: {folder / 'results.csv'}")
    if curves:
        a3c.plot([curve.folder for curve in curves if curve.folder], folder / "curves.png")
        say(f"Curves: {folder / 'curves.png'}")
