"""How long a user waits: for `--help`, for Pong's first update, and for a plot of a million episodes."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import tyro

from a3c.config.machine import usable_cores
from benchmarks import measure
from benchmarks.emulator import bare_emulators

_FIRST_UPDATE = """
import signal, sys, a3c.cli
raised = []
def note(progress):
    if progress.updates and not raised:
        raised.append(True)
        print(flush=True)
        signal.raise_signal(signal.SIGTERM)  # which spares the last evaluation
a3c.train("PongNoFrameskip-v4", sys.argv[1], callbacks=[note], quiet=True)
"""


def _seconds(*arguments: str) -> float:
    began = time.monotonic()
    subprocess.run([sys.executable, "-m", "a3c", *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began


def _first_update(algorithm: str) -> float:
    began = time.monotonic()
    with subprocess.Popen([sys.executable, "-c", _FIRST_UPDATE, algorithm], stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline()
        return time.monotonic() - began


def main(rounds: int = 9) -> None:
    with measure.scratch(), bare_emulators(usable_cores()) as emulator_speed:
        count, random = np.arange(1, 1_000_001), np.random.default_rng(0)
        columns = [count * 20, count / 500, count % 2, random.normal(count / 1e4, 10), np.full(len(count), 20)]
        header = "step,seconds,worker,return,length"
        np.savetxt(Path("episodes.csv"), np.stack(columns, 1), "%d,%.3f,%d,%.15g,%d", header=header, comments="")
        waits = [
            ("a3c --help", 1, lambda: _seconds("--help")),
            ("A3C's first update", None, lambda: _first_update("a3c")),
            ("PPO's first update", None, lambda: _first_update("ppo")),
            ("a plot of a million episodes", 10, lambda: _seconds("plot", "episodes.csv")),
        ]
        results = []
        for what, most, wait in waits:
            seconds, speeds = zip(*[(wait(), emulator_speed(0.5)) for _ in range(rounds)], strict=True)
            median = statistics.median(seconds)
            print(*(f"{each:.2f}" for each in seconds), f"s; the emulator: {statistics.fmean(speeds):,.0f} steps/s")
            if most is None:  # it follows the speed of the cores, so no goal would carry across machines
                print(f"{what} takes {median:.2f} s")
            else:
                results.append(measure.verdict(f"{what} takes {median:.2f} s (under {most})", median < most))
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
