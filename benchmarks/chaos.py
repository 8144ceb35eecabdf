"""Killing things: a worker every 5 s, and the whole run at random moments."""

import contextlib
import itertools
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import tyro

import a3c
from a3c.storage import checkpoints
from benchmarks import measure


def _kill_workers(choose: random.Random) -> bool:
    """It runs for 40 s, far past the target, so that there are kills on both sides of it."""
    kills = 0
    with a3c.Trainer("CartPole-v1", workers=2, seed=0, seconds=1e6, max_restarts=100, quiet=True) as trainer:
        for moment in range(1, 40, 5):
            time.sleep(max(0, moment - measure.wait_for(trainer, lambda progress: progress.steps).seconds))
            measure.children()[f"a3c-{choose.randrange(2)}"].kill()
            kills += 1
        time.sleep(4)
    result, rows = trainer.wait(), measure.episodes(trainer.run_dir)
    means = np.convolve([row["return"] for row in rows], np.ones(20) / 20, "valid")
    when = f"at {rows[int(np.argmax(means >= 475)) + 19]['seconds']:.1f} s" if means.max() >= 475 else "never"
    line = f"{kills} kills, {result.restarts} restarts: CartPole reached 475 {when}, and ended at {result.mean_return}"
    return measure.verdict(line, bool(means.max() >= 475) and result.restarts == kills)


def _kill_runs(choose: random.Random, kills: int) -> bool:
    command, log = [sys.executable, "-m", "a3c"], Path("run/episodes.csv")
    settings = ["--run-dir", "run", "--checkpoint-every", "0.1", "--seconds", "1e6", "--quiet"]
    # Episodes of 8 steps keep the log busy, so that some kills land in its writes.
    start = [*command, "train", "CartPole-v1", "--env-kwargs", "max_episode_steps=8", *settings]
    environment = {**os.environ, "PYTHONPATH": str(measure.ROOT)}
    failures, while_training, start_up = 0, 0, 0.0
    for number in range(kills):
        began, words = time.monotonic(), [*command, "resume", "run", "--quiet"] if number else start
        with subprocess.Popen(words, start_new_session=True, env=environment) as process:
            if number % 4 == 3:  # during start-up, which is when a resume rewrites the folder
                time.sleep(choose.uniform(0.3, 1) * start_up)
            else:
                size = log.stat().st_size if log.exists() else 100
                while process.poll() is None and not (log.exists() and log.stat().st_size > size):
                    time.sleep(0.02)
                start_up, while_training = time.monotonic() - began, while_training + 1
                time.sleep(choose.uniform(0, 0.7))
            failures += process.poll() is not None
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    saved = checkpoints.read(checkpoints.find("run", "latest"))
    result, rows = a3c.resume("run", steps=saved["steps"] + 5000, quiet=True), measure.episodes("run")
    ordered = all(a["step"] <= b["step"] for a, b in itertools.pairwise(rows))
    accounted = len(rows) == result.episodes and sum(row["length"] for row in rows) <= result.steps
    line = (
        f"{kills} kills, {while_training} of them while training: {failures} resumes failed; {len(rows):,} rows over "
        f"{result.steps:,} steps, in order: {ordered}, none twice: {accounted}"
    )
    return measure.verdict(line, not failures and ordered and accounted)


def main(kills: int = 50, seed: int = 0) -> None:
    with measure.scratch():
        results = [_kill_workers(random.Random(seed)), _kill_runs(random.Random(seed), kills)]
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
