"""Steps, seconds and cost to solve Pong, from the command's start to its exit."""

import json
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import tyro

import a3c
from a3c.settings.machine import usable_cores
from benchmarks import measure
from benchmarks.emulator import bare_emulators


def main(seeds: tuple[int, ...] = (101, 102, 103), command: str | None = None, keep: Path | None = None) -> None:
    """
    Args:
        command: in place of run_pong.py; an installed `a3c train PongNoFrameskip-v4`, say.
        keep: a folder that receives each seed's logs.
    """
    words = shlex.split(command) if command else [sys.executable, str(measure.ROOT / "run_pong.py")]
    keep, results = keep and keep.absolute(), []
    with measure.scratch(), bare_emulators(usable_cores()) as limit:
        for seed in seeds:
            folder, before, began = Path(f"seed-{seed}"), limit(3), time.monotonic()
            flags = ["--seed", str(seed), "--run-dir", str(folder), "--steps", "2e6", "--target-return", "18"]
            subprocess.run([*words, *flags], check=True)
            seconds, emulator = time.monotonic() - began, (before + limit(3)) / 2
            summary = json.loads((folder / "summary.json").read_text())
            reloaded = a3c.evaluate(folder, episodes=10).mean
            line = (
                f"seed {seed}: mean {summary['mean_return']:.2f} at {summary['steps']:,} steps, {seconds:.0f} s, "
                f"emulator {emulator:,.0f}/s, cost {seconds * emulator / 1e6:.2f}M; reloaded {reloaded:.1f}"
            )
            results.append(measure.verdict(line, summary["stop_reason"] == "target" and reloaded >= 16))
            if keep:
                (keep / folder).mkdir(parents=True, exist_ok=True)
                for name in ("episodes.csv", "evaluations.csv", "summary.json"):
                    shutil.copy(folder / name, keep / folder)
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
