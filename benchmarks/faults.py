"""Runs that are killed, and runs that last."""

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
import psutil

import a3c
from a3c.storage import checkpoints
from benchmarks import measure
from envs.memory import Memory


def _kill_workers(choose: random.Random) -> None:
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
    print(line)


def _kill_runs(choose: random.Random, kills: int) -> None:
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
    print(line)


def chaos(kills: int = 50, seed: int = 0) -> None:
    """Kills a worker every 5 s, and then the whole run at random moments."""
    with measure.scratch():
        _kill_workers(random.Random(seed))
        _kill_runs(random.Random(seed), kills)


def soak() -> None:
    """A million steps of two-step episodes: does any process grow, or the supervisor's work for each episode?"""
    samples = []
    trainer = a3c.Trainer(Memory, env_kwargs={"delay": 1}, workers=2, seed=0, steps=2_000_000, quiet=True)
    with measure.scratch(), trainer:
        for mark in (100_000, 300_000, 800_000, 1_000_000):
            while trainer.progress().steps < mark:
                time.sleep(0.25)
            processes = {"supervisor": psutil.Process(), **measure.children()}
            memory = {name: measure.megabytes(process) for name, process in processes.items()}
            cpu = {name: measure.cpu_seconds(process) for name, process in processes.items()}
            samples.append((trainer.progress().episodes, memory, cpu))
    for name, first in samples[0][1].items():
        print(f"{name}: {first:.0f} MB to {samples[-1][1][name]:.0f} MB")
    for (episodes, _, cpu), (later_episodes, _, later_cpu) in (samples[:2], samples[2:]):
        spent = later_cpu["supervisor"] - cpu["supervisor"]
        print(f"supervisor: {spent / (later_episodes - episodes) * 1e6:.1f} us an episode")


if __name__ == "__main__":
    measure.commands(chaos, soak)
