"""Pong's training steps a second beside the bare emulator, with each worker's memory and the evaluator's share.

The two take turns, the run being suspended for the emulator's, so a machine whose speed drifts slows both alike.
"""

import statistics
import sys

import tyro

import a3c
from a3c.config.machine import usable_cores
from benchmarks import measure
from benchmarks.emulator import bare_emulators


def main(rounds: int = 10, seconds: float = 8, workers: int | None = None, device: str = "cpu") -> None:
    workers = workers or usable_cores()
    trainer = a3c.Trainer("PongNoFrameskip-v4", workers=workers, device=device, seed=0, seconds=1e6, quiet=True)
    training, limits, memory = [], [], []
    with measure.scratch(), bare_emulators(workers) as limit, trainer:
        measure.wait_for(trainer, lambda progress: progress.updates > 120 * workers)
        for _ in range(rounds):
            training.append(measure.speed(trainer, seconds))
            children = measure.children()
            memory.append([measure.megabytes(children[f"a3c-{slot}"]) for slot in range(workers)])
            for child in children.values():
                child.suspend()
            try:
                limits.append(limit(seconds / 4))
            finally:
                for child in children.values():
                    child.resume()
            print(f"training {training[-1]:,.0f}/s, emulator {limits[-1]:,.0f}/s, workers {max(memory[-1]):.0f} MB")
        machine_seconds = (trainer.progress().seconds - rounds * seconds / 4) * usable_cores()
        print(f"evaluator: {measure.cpu_seconds(children[f'a3c-{workers}']) / machine_seconds:.1%} of the machine")
        shares = {name: share for name, share in trainer.progress().metrics.items() if name.endswith("_share")}
    ratio = statistics.fmean(training) / statistics.fmean(limits)
    growth = max(last / first - 1 for first, last in zip(memory[0], memory[-1], strict=True))
    largest = max(map(max, memory))
    print(f"training {statistics.fmean(training):,.0f}/s, emulator {statistics.fmean(limits):,.0f}/s; {shares}")
    results = [
        measure.verdict(f"training runs at {ratio:.0%} of the emulator (at least 50%)", ratio >= 0.5),
        measure.verdict(f"the largest worker has {largest:.0f} MB (under 400)", largest < 400),
        measure.verdict(f"it grew by {growth:.1%} (under 5%)", growth < 0.05),
    ]
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
