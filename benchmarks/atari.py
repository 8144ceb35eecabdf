"""The Atari defaults: the cost of solving Pong, and scores on other games."""

import contextlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import a3c
from a3c.config.machine import usable_cores
from benchmarks import measure

# Random play's score, and that of published runs of PPO after 2.5M steps. docs/benchmarks.md has the sources.
REFERENCES = {
    "Breakout": (1.7, 80),
    "SpaceInvaders": (148, 551),
    "Qbert": (164, 3842),
    "Seaquest": (68, 887),
    "Enduro": (0, 784),
    "Freeway": (0, 25),
}


def pong(algorithm: str = "a3c", seeds: tuple[int, ...] = tuple(range(3721, 3726)), curves: Path | None = None) -> None:
    """Steps, seconds and cost to solve Pong, from the command's start to its exit.

    Args:
        curves: a data file to add the learning curves to, as plots/pong.csv has them.
    """
    curves = curves and curves.resolve()
    with measure.scratch(), _bare_emulators(usable_cores()) as limit:
        for seed in seeds:
            folder, before = Path(f"seed-{seed}"), limit(2)
            flags = ("--algorithm", algorithm, "--seed", seed, "--run-dir", folder)
            seconds, emulator = measure.timed(measure.ROOT / "run_pong.py", *flags)[0], (before + limit(2)) / 2
            summary, reloaded = measure.summary(folder), measure.evaluate_on_all_cores(folder, episodes=10)
            outcome = "solved" if summary["stop_reason"] == "target" and reloaded >= 16 else "NOT solved"
            print(
                f"seed {seed}: {outcome}, {summary['steps']:,} steps, {seconds:.1f} s; emulator {emulator:,.0f}/s, "
                f"cost {seconds * emulator / 1e6:.2f}M; reloaded {reloaded:.1f}",
                flush=True,
            )
            if curves:
                measure.keep_curve(folder, seed, curves)


def games(
    names: tuple[str, ...] = tuple(REFERENCES),
    algorithm: str = "a3c",
    steps: int = 1_000_000,
    seed: int = 3721,
    curves: Path | None = None,
) -> None:
    """The mean of the training games that end in the last fifth of a run.

    Args:
        curves: a data file to add the learning curves to, as plots/atari.csv has them.
    """
    curves = curves and curves.resolve()
    with measure.scratch():
        for name in names:
            result = a3c.train(f"{name}NoFrameskip-v4", algorithm, steps=steps, seed=seed, quiet=True)
            rows = measure.episodes(result.run_dir)
            before, score = (
                statistics.fmean(row["return"] for row in rows if fifth < 5 * row["step"] / result.steps <= fifth + 1)
                for fifth in (3, 4)
            )
            line = f"{name}, {algorithm}: {score:.4g} (the fifth before: {before:.4g}) in {result.seconds:.0f} s"
            if name in REFERENCES:
                random, ppo = REFERENCES[name]
                line += f", {(score - random) / (ppo - random):.0%} of PPO's"
            print(f"{line}; evaluation {result.evaluation and result.evaluation.mean}", flush=True)
            if curves:
                measure.keep_binned_curve(result.run_dir, [name, algorithm, seed], curves)


@contextlib.contextmanager
def _bare_emulators(count: int) -> Iterator[Callable[[float], float]]:
    """Yields a function that runs them all for some seconds, four `act` calls a step, and returns their speed."""
    with contextlib.ExitStack() as stack:
        pipe, command = subprocess.PIPE, [sys.executable, "-c", "from benchmarks.atari import _serve; _serve()"]
        processes = [
            stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=measure.ROOT))
            for _ in range(count)
        ]

        def speed(seconds: float) -> float:
            for process in processes:
                print(seconds, file=process.stdin, flush=True)
            return sum(float(process.stdout.readline()) for process in processes if process.stdout)

        speed(0.1)
        yield speed


def _serve() -> None:
    import ale_py
    from ale_py import roms

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale = ale_py.ALEInterface()
    ale.setFloat("repeat_action_probability", 0)
    ale.loadROM(str(roms.get_rom_path("pong")))
    actions = ale.getMinimalActionSet()
    for line in sys.stdin:
        steps, began = 0, time.perf_counter()
        while (spent := time.perf_counter() - began) < float(line):
            action = actions[steps % len(actions)]
            ale.act(action), ale.act(action), ale.act(action), ale.act(action)
            steps += 1
            if ale.game_over():
                ale.reset_game()
        print(steps / spent, flush=True)


if __name__ == "__main__":
    measure.commands(pong, games)
