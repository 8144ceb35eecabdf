"""The textbook algorithms beside the defaults, on CartPole from a factory and, for A3C, on Pong."""

import sys
from pathlib import Path

import tyro

import a3c
from benchmarks import measure, tasks

_CARTPOLE_STEPS, _SOLVED = {"a3c": 400_000, "ppo": 200_000}, 475


def main(
    seeds: tuple[int, ...] = (3301, 3302, 3303), pong_seeds: tuple[int, ...] = (3301,), curves: Path | None = None
) -> None:
    """
    Args:
        curves: a data file to add the learning curves to, as plots/plain.csv has them.
    """
    results, curves = [], curves and curves.resolve()
    with measure.scratch():
        for algorithm, steps in _CARTPOLE_STEPS.items():
            for name, seed in ((name, seed) for name in ("plain", "default") for seed in seeds):
                settings = {"plain": name == "plain", "steps": steps, "target_return": _SOLVED, "seed": seed}
                result = a3c.train(tasks.cartpole, algorithm, quiet=True, **settings)
                score = a3c.evaluate(result.policy, tasks.cartpole, 50).mean
                line = f"CartPole, {name} {algorithm}, seed {seed}: {result.steps:,} steps, then {score:.0f}"
                results.append(measure.verdict(line, result.stop_reason == "target" and score >= _SOLVED))
                if curves:
                    measure.keep_binned_curve(result.run_dir, [f"cartpole {algorithm}", name, seed], curves)
        for seed in pong_seeds:
            folder = Path(f"pong-{seed}")
            flags = ("--plain", "--steps", "5e6", "--seed", seed, "--run-dir", folder)
            seconds = measure.timed(measure.ROOT / "run_pong.py", *flags)[0]
            summary, score = measure.summary(folder), measure.evaluate_on_all_cores(folder, episodes=10)
            line = f"Pong, plain a3c, seed {seed}: {summary['steps']:,} steps, {seconds:.0f} s, then {score:.1f}"
            results.append(measure.verdict(line, summary["stop_reason"] == "target" and score >= 16))
            if curves:
                measure.keep_binned_curve(folder, ["pong a3c", "plain", seed], curves)
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
