"""Steps and seconds for A3C to learn small tasks. Only the stop rule is set; all else is the default."""

import sys
from typing import Any, NamedTuple

import tyro

import a3c
from benchmarks import measure
from envs.endless_reward import EndlessReward
from envs.hybrid_action import HybridAction
from envs.masked_choice import MaskedChoice
from envs.memory import Memory, cartpole_without_velocities
from envs.web import WebGuess, server


class Task(NamedTuple):
    env: Any
    goal: float
    training_target: float | None  # stops the run, whose policy must then meet the goal; None keeps the preset's


TASKS = {
    "cartpole": Task("CartPole-v1", 475, None),
    "taxi": Task("Taxi-v4", 1e-9, None),
    "hidden-velocities": Task(cartpole_without_velocities, 475, 490),
    "memory": Task(Memory, 0.9 * Memory.optimum, Memory.optimum),
    "hybrid-action": Task(HybridAction, 0.9 * HybridAction.optimum, 0.85 * HybridAction.optimum),
    "masked-choice": Task(MaskedChoice, 0.9 * MaskedChoice.optimum, 0.95 * MaskedChoice.optimum),
    "endless-reward": Task(EndlessReward, 0.9 * EndlessReward().optimum, 0.9 * EndlessReward().optimum),
    "web": Task(WebGuess, 0.9 * WebGuess.optimum, 0.9 * WebGuess.optimum),
}


def main(tasks: tuple[str, ...] = tuple(TASKS), seeds: tuple[int, ...] = (114, 115, 116)) -> None:
    results = []
    with measure.scratch(), server(delay=0) as port:
        for name in tasks:
            task, kwargs = TASKS[name], {"port": port} if name == "web" else None
            for seed in seeds:
                result = a3c.train(
                    task.env, env_kwargs=kwargs, seed=seed, target_return=task.training_target, quiet=True
                )
                score = a3c.evaluate(result.policy, episodes=50).mean
                line = (
                    f"{name}, seed {seed}: {result.stop_reason} at {result.steps:,} steps, {result.seconds:.1f} s; "
                    f"training {result.mean_return:.4g}, evaluation {score:.4g} (goal {task.goal:.4g})"
                )
                results.append(measure.verdict(line, score >= task.goal))
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
