"""Stable-Baselines3 with its zoo's settings, until the last 20 training episodes reach a return.

It is a program of its own, so that its imports count in its time, as a3c's do.
"""

import statistics
import sys
from typing import Any


def main(algorithm: str, env_id: str, seed: int, target: float, steps: int) -> None:
    import stable_baselines3 as sb3
    from stable_baselines3.common.env_util import make_vec_env

    zoo: dict[str, dict[str, Any]] = {
        "A2C": {"ent_coef": 0.0},
        "PPO": {
            "n_steps": 32,
            "batch_size": 256,
            "gae_lambda": 0.8,
            "gamma": 0.98,
            "n_epochs": 20,
            "ent_coef": 0.0,
            "learning_rate": lambda left: 1e-3 * left,
            "clip_range": lambda left: 0.2 * left,
        },
    }
    env = make_vec_env(env_id, n_envs=8, seed=seed)
    model = getattr(sb3, algorithm)("MlpPolicy", env, seed=seed, device="cpu", **zoo[algorithm])
    returns: list[float] = []

    def go_on(local: dict[str, Any], _: Any) -> bool:
        returns.extend(info["episode"]["r"] for info in local["infos"] if "episode" in info)
        return len(returns) < 20 or statistics.fmean(returns[-20:]) < target

    model.learn(steps, callback=go_on)
    print(statistics.fmean(returns[-20:]))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4]), int(sys.argv[5]))
