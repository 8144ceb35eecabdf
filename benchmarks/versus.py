"""Beside Stable-Baselines3 (the `bench` extra): whole-process seconds to the same training return.

The two take turns, seed by seed. Neither evaluates.
"""

import statistics
import sys
from pathlib import Path

import tyro

from benchmarks import baselines, measure

# Ours, theirs, the env, the return, their zoo's budget of steps, and how many times sooner is the goal.
_PAIRS = {
    "a3c": ("A2C", "CartPole-v1", 475, 500_000, 2),
    "ppo": ("PPO", "CartPole-v1", 475, 100_000, 2),
}


def main(comparisons: tuple[str, ...] = tuple(_PAIRS), seeds: tuple[int, ...] = (211, 212, 213)) -> None:
    results = []
    with measure.scratch():
        for name in comparisons:
            rival, env, target, budget, goal = _PAIRS[name]
            ours, theirs = [], []
            for seed in seeds:
                folder = Path(f"{name}-{seed}")
                flags = (
                    f"--algorithm {name} --seed {seed} --target-return {target} --eval-every None --run-dir {folder}"
                )
                ours.append(measure.timed("-m", "a3c", "train", env, *flags.split())[0])
                seconds, output = measure.timed(baselines.__file__, rival, env, seed, target, budget)
                reached = float(output)
                theirs.append(seconds)
                own = measure.summary(folder)["mean_return"]
                print(f"seed {seed}: {name} {own:.1f} in {ours[-1]:.1f} s; {rival} {reached:.1f} in {seconds:.1f} s")
            ratio = statistics.median(theirs) / statistics.median(ours)
            results.append(measure.verdict(f"{name} is {ratio:.2f} times sooner (at least {goal})", ratio >= goal))
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
