"""Beside Stable-Baselines3 (the `bench` extra): whole-process seconds to the same training return.

The two take turns, seed by seed. Neither evaluates.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import tyro

import a3c
from benchmarks import baselines, measure

# Ours, theirs, the env, the return, their zoo's budget of steps, and how many times sooner is the goal.
_PAIRS = {
    "a3c": ("A2C", "CartPole-v1", 475, 500_000, 2),
    "ppo": ("PPO", "CartPole-v1", 475, 100_000, 2),
    "sac": ("SAC", "Pendulum-v1", -200, 20_000, 3),
}


def _timed(*arguments: object) -> tuple[float, str]:
    began = time.monotonic()
    output = subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    return time.monotonic() - began, output


def main(algorithms: tuple[str, ...] = tuple(_PAIRS), seeds: tuple[int, ...] = (101, 102, 103)) -> None:
    results = []
    with measure.scratch():
        for name in algorithms:
            rival, env, target, budget, goal = _PAIRS[name]
            ours, theirs, their_rates = [], [], []
            for seed in seeds:
                folder = Path(f"{name}-{seed}")
                flags = (
                    f"--algorithm {name} --seed {seed} --target-return {target} --eval-every None --run-dir {folder}"
                )
                ours.append(_timed("-m", "a3c", "train", env, *flags.split())[0])
                seconds, output = _timed(baselines.__file__, rival, env, seed, target, budget)
                reached, rate = map(float, output.split())
                theirs.append(seconds)
                their_rates.append(rate)
                own = json.loads((folder / "summary.json").read_text())["mean_return"]
                print(f"seed {seed}: {name} {own:.1f} in {ours[-1]:.1f} s; {rival} {reached:.1f} in {seconds:.1f} s")
            ratio = statistics.median(theirs) / statistics.median(ours)
            results.append(measure.verdict(f"{name} is {ratio:.2f} times sooner (at least {goal})", ratio >= goal))
            if name == "sac":
                config = a3c.SAC(batch_size=256, updates_per_step=1, warmup_steps=100)
                same = a3c.train(
                    env, config, network=a3c.Network(hidden_size=256), seconds=15, eval_every=None, quiet=True
                )
                rate, their_rate = same.updates / same.seconds, statistics.median(their_rates)
                line = f"with their network and batch, {rate:.0f} updates a second against {their_rate:.0f}"
                results.append(
                    measure.verdict(f"{line}: {rate / their_rate:.2f} times (at least 2)", rate >= 2 * their_rate)
                )
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
