"""Steps a second of this checkout over those of another, such as a release: two runs take turns on the same cores."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import tyro

from benchmarks import measure, tasks

# For each line that it reads, it lets its workers run for that many seconds, and prints their speed.
_RUN = """
import sys
import a3c
from benchmarks import measure

with a3c.Trainer(*sys.argv[1:3], run_dir=sys.argv[3], steps=10**9, seed=0, eval_every=None, quiet=True) as trainer:
    measure.wait_for(trainer, lambda progress: progress.updates > 100)
    workers = measure.children().values()
    for line in sys.stdin:
        [worker.resume() for worker in workers]
        speed = measure.speed(trainer, float(line))
        [worker.suspend() for worker in workers]
        print(speed, flush=True)
    [worker.resume() for worker in workers]
"""


def _speed(run: "subprocess.Popen[str]", seconds: float) -> float:
    assert run.stdin and run.stdout
    print(seconds, file=run.stdin, flush=True)
    return float(run.stdout.readline())


def _ratios(other: Path, env: str, algorithm: str, turns: int, seconds: float) -> list[float]:
    with contextlib.ExitStack() as stack:
        runs = []
        for root in (measure.ROOT, other):
            command = [sys.executable, "-c", _RUN, env, algorithm, tempfile.mkdtemp(dir=Path.cwd())]
            run = subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            runs.append(stack.enter_context(run))
            _speed(run, seconds)  # its start is not counted
        return [_speed(runs[0], seconds) / _speed(runs[1], seconds) for _ in range(turns)]


def main(
    other: Path,
    /,
    envs: tuple[str, ...] = ("CartPole-v1", "PongNoFrameskip-v4", "wide_cartpole", "breakout", "door_key"),
    algorithms: tuple[str, ...] = ("a3c", "ppo"),
    turns: int = 12,
    seconds: float = 1.2,
) -> None:
    """
    Args:
        envs: ids, or factories of tasks.py.
    """
    other, results = other.resolve(), []
    with measure.scratch():
        for env, algorithm in ((env, each) for env in envs for each in algorithms):
            source = f"{tasks.__file__}:{env}" if hasattr(tasks, env) else env
            ratios = _ratios(other, source, algorithm, turns, seconds)
            median = statistics.median(ratios)
            line = f"{env}, {algorithm}: {median:.2f} (turns: {min(ratios):.2f} to {max(ratios):.2f}; at least 0.97)"
            results.append(measure.verdict(line, median >= 0.97))
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
