"""A million steps of two-step episodes: does any process grow, or the supervisor's work for each report?"""

import sys
import time

import psutil

import a3c
from benchmarks import measure
from envs.memory import Memory


def main() -> None:
    """The supervisor's work is its CPU time beside the workers' in the same interval, for the same episodes:
    a machine whose speed drifts changes both alike."""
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
    results = []
    for name, first in samples[0][1].items():
        last = samples[-1][1][name]
        line = f"{name}: {first:.0f} MB to {last:.0f} MB, {last / first - 1:+.1%} (at most 5%)"
        results.append(measure.verdict(line, last <= 1.05 * first))
    shares = []
    for (episodes, _, cpu), (later_episodes, _, later_cpu) in (samples[:2], samples[2:]):
        spent = {name: later_cpu[name] - cpu[name] for name in cpu}
        shares.append(spent["supervisor"] / (spent["a3c-0"] + spent["a3c-1"]))
        print(f"supervisor: {spent['supervisor'] / (later_episodes - episodes) * 1e6:.1f} us an episode")
    line = f"its work, as a share of the workers': {shares[0]:.1%} early and {shares[1]:.1%} late (within a fifth)"
    results.append(measure.verdict(line, shares[1] <= 1.2 * shares[0]))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
