"""Steps, seconds and cost to solve Pong, from the command's start to its exit."""

import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path

import tyro

from a3c.config.machine import usable_cores
from benchmarks import measure
from benchmarks.emulator import bare_emulators

_MOST_COST = {"a3c": 0.6, "ppo": 1.0}  # millions
_A3C_MEDIAN_STEPS, _A3C_WORST_STEPS = 270_000, 600_000


def main(
    algorithm: str = "a3c",
    seeds: tuple[int, ...] = tuple(range(3601, 3606)),
    workers: int | None = None,
    sticky: bool = False,
    command: str | None = None,
    keep: Path | None = None,
) -> None:
    """
    Args:
        sticky: play ALE/Pong-v5, where a quarter of the frames repeat the action before.
        command: in place of run_pong.py; an installed `a3c train PongNoFrameskip-v4`, say.
        keep: a CSV file that receives each seed's curve.
    """
    words = [sys.executable, str(measure.ROOT / "run_pong.py")]
    if sticky or command:
        words = shlex.split(command) if command else [sys.executable, "-m", "a3c", "train", "ALE/Pong-v5"]
    words += ["--algorithm", algorithm, "--steps", "3e6", "--target-return", "18"]
    words += ["--workers", str(workers)] if workers else []
    keep, results, costs, steps = keep and keep.absolute(), [], [], []
    with measure.scratch(), bare_emulators(usable_cores()) as limit:
        for seed in seeds:
            folder, before, began = Path(f"seed-{seed}"), limit(3), time.monotonic()
            subprocess.run([*words, "--seed", str(seed), "--run-dir", str(folder)], check=True)
            seconds, emulator = time.monotonic() - began, (before + limit(3)) / 2
            costs.append(seconds * emulator / 1e6)
            summary = measure.summary(folder)
            steps.append(summary["steps"])
            reloaded = measure.evaluate_on_all_cores(folder, episodes=10)
            line = (
                f"seed {seed}: mean {summary['mean_return']:.2f} at {summary['steps']:,} steps, {seconds:.0f} s, "
                f"emulator {emulator:,.0f}/s, cost {costs[-1]:.2f}M; reloaded {reloaded:.1f}"
            )
            results.append(measure.verdict(line, summary["stop_reason"] == "target" and reloaded >= 16))
            if keep:
                measure.keep_curve(folder, seed, keep)
    if not (workers or sticky):
        median, most = statistics.median(costs), _MOST_COST[algorithm]
        results.append(measure.verdict(f"the median cost is {median:.2f}M (at most {most}M)", median <= most))
        if algorithm == "a3c":
            for name, found, goal in (
                ("median", statistics.median(steps), _A3C_MEDIAN_STEPS),
                ("worst", max(steps), _A3C_WORST_STEPS),
            ):
                results.append(
                    measure.verdict(f"the {name} run took {found:,.0f} steps (at most {goal:,})", found <= goal)
                )
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
