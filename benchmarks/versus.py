"""Beside Stable-Baselines3 (the `bench` extra): whole-process seconds to the same training return.

The two take turns, seed by seed. Neither evaluates.
"""

import json
import statistics
import sys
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


def _compare_updates(seeds: tuple[int, ...]) -> bool:
    """SAC's updates a second with their network and batch."""
    config, network = a3c.SAC(batch_size=256, updates_per_step=1, warmup_steps=100), a3c.Network(hidden_size=256)
    ours, theirs = [], []
    for seed in seeds:
        with a3c.Trainer("Pendulum-v1", config, network=network, seed=seed, eval_every=None, quiet=True) as trainer:
            measure.wait_for(trainer, lambda progress: progress.updates > 200)  # every learner has started
            ours.append(measure.speed(trainer, 10, "updates"))
        theirs.append(float(measure.timed(baselines.__file__, "SAC", "Pendulum-v1", seed, 0, 900)[1].split()[1]))
        print(f"seed {seed}: {ours[-1]:.0f} updates a second against {theirs[-1]:.0f}")
    ratio = statistics.median(ours) / statistics.median(theirs)
    return measure.verdict(f"sac updates {ratio:.2f} times as fast (at least 2)", ratio >= 2)


def main(comparisons: tuple[str, ...] = (*_PAIRS, "updates"), seeds: tuple[int, ...] = (211, 212, 213)) -> None:
    results = []
    with measure.scratch():
        for name in comparisons:
            if name == "updates":
                results.append(_compare_updates(seeds))
                continue
            rival, env, target, budget, goal = _PAIRS[name]
            ours, theirs = [], []
            for seed in seeds:
                folder = Path(f"{name}-{seed}")
                flags = (
                    f"--algorithm {name} --seed {seed} --target-return {target} --eval-every None --run-dir {folder}"
                )
                ours.append(measure.timed("-m", "a3c", "train", env, *flags.split())[0])
                seconds, output = measure.timed(baselines.__file__, rival, env, seed, target, budget)
                reached = float(output.split()[0])
                theirs.append(seconds)
                own = json.loads((folder / "summary.json").read_text())["mean_return"]
                print(f"seed {seed}: {name} {own:.1f} in {ours[-1]:.1f} s; {rival} {reached:.1f} in {seconds:.1f} s")
            ratio = statistics.median(theirs) / statistics.median(ours)
            results.append(measure.verdict(f"{name} is {ratio:.2f} times sooner (at least {goal})", ratio >= goal))
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
