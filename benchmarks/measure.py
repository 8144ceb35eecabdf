"""What the benchmarks share."""

import contextlib
import csv
import itertools
import json
import multiprocessing
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import tyro

import a3c
from a3c.config.machine import usable_cores

ROOT = Path(__file__).parents[1]


@contextlib.contextmanager
def scratch() -> Iterator[None]:
    """Says what the machine is, and works in a folder that is removed afterwards."""
    print(f"a3c {a3c.__version__}, Python {platform.python_version()}, {platform.platform()}, {usable_cores()} cores")
    sys.path.insert(0, str(ROOT))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


def timed(*arguments: object, cwd: Path | None = None) -> tuple[float, str]:
    """The whole-process seconds of Python with these arguments, and what it printed."""
    command, began = [sys.executable, *map(str, arguments)], time.monotonic()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=cwd).stdout
    return time.monotonic() - began, output


def timed_task(task: str, algorithm: str, steps: int, seed: int, folder: Path, *flags: object) -> float:
    """The whole-process seconds of `a3c train` on one of the factories in tasks.py."""
    flags = ("--algorithm", algorithm, "--steps", steps, "--seed", seed, "--run-dir", folder.resolve(), *flags)
    return timed("-m", "a3c", "train", f"{ROOT / 'benchmarks/tasks.py'}:{task}", *flags, cwd=ROOT)[0]


def children() -> dict[str, psutil.Process]:
    """The processes of this process's run, by the names that a3c gives them: a3c-0, a3c-1 and so on."""
    found = {}
    for child in multiprocessing.active_children():
        with contextlib.suppress(psutil.Error, ValueError):
            found[child.name] = psutil.Process(child.pid)
    return found


def megabytes(process: psutil.Process) -> float:
    """Resident memory, which counts the libraries that processes share in each of them."""
    return process.memory_info().rss / 1e6


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def wait_for(trainer: a3c.Trainer, condition: Callable[[a3c.Progress], Any], seconds: float = 600) -> a3c.Progress:
    deadline = time.monotonic() + seconds
    while not condition(progress := trainer.progress()):
        if time.monotonic() > deadline:
            raise TimeoutError("the run did not get there")
        time.sleep(0.02)
    return progress


def speed(trainer: a3c.Trainer, seconds: float, count: str = "steps") -> float:
    """Steps, or updates, a second over the next `seconds`."""
    stale = trainer.progress().seconds
    first = wait_for(trainer, lambda progress: progress.seconds > stale)
    time.sleep(seconds)
    last = trainer.progress()
    return (getattr(last, count) - getattr(first, count)) / (last.seconds - first.seconds)


def episodes(run_dir: str | os.PathLike[str]) -> list[dict[str, float]]:
    with open(Path(run_dir, "episodes.csv"), newline="") as file:
        return [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]


def summary(run_dir: Path) -> dict[str, Any]:
    return dict(json.loads((run_dir / "summary.json").read_text()))


def evaluate_on_all_cores(run_dir: Path, episodes: int) -> float:
    """The mean return of the saved policy, reloaded in new processes, from the seeds 0, 1, 2 and so on."""
    count = min(usable_cores(), episodes)
    bounds = [episodes * share // count for share in range(count + 1)]
    command = [sys.executable, "-m", "a3c", "eval", str(run_dir), "--json"]
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1"}
    players = [
        subprocess.Popen(
            [*command, f"--seed={start}", f"--episodes={end - start}"], stdout=subprocess.PIPE, env=one_thread
        )
        for start, end in itertools.pairwise(bounds)
    ]
    return sum(sum(json.loads(player.communicate()[0])["returns"]) for player in players) / episodes


def keep_curve(run_dir: Path, seed: int, path: Path) -> None:
    """Adds a run to a data file, as plots/ has them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write("" if file.tell() else "seed,step,return\n")
        file.writelines(f"{seed},{row['step']:.0f},{row['return']:g}\n" for row in episodes(run_dir))


def keep_binned_curve(run_dir: Path, key: list[Any], path: Path, points: int = 25, column: str = "return") -> None:
    """Adds the mean of a column of episodes.csv in a few equal stretches of a run, after the `key`."""
    rows = np.array([(row["step"], row[column]) for row in episodes(run_dir)])
    stretches = np.minimum(rows[:, 0] * points // rows[-1, 0], points - 1)
    with path.open("a", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        if not file.tell():
            writer.writerow(["task", "algorithm", "seed", "step", "return"])
        for stretch in np.unique(stretches):
            step, mean = rows[stretches == stretch].mean(0)
            writer.writerow([*key, f"{step:.0f}", f"{mean:.4g}"])


def commands(*functions: Callable[..., None]) -> None:
    """A script's command line: each function is a subcommand."""
    tyro.extras.subcommand_cli_from_dict({each.__name__.replace("_", "-"): each for each in functions})
