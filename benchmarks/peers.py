"""Another library, with its own published settings, in its own venv. It prints a line for each training episode.

Run as `peers.py LIBRARY RACE ENV SEED`, until it is killed.
"""

import importlib
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

_FOR_EVER = 10**9


def _report(*returns: float) -> None:
    for each in returns:
        print(f"\nepisode {each}", flush=True)


def rl_games(race: str, env: str, seed: int) -> None:
    """The configs that it ships, on EnvPool and the CPU. torch.compile is off, since compiling takes long."""
    common = importlib.import_module("rl_games.common.vecenv")
    name = {"pong": "atari/ppo_pong_envpool", "hopper": "mujoco/hopper_envpool", "cartpole": "ppo_cartpole"}[race]
    file = Path(str(common.__file__)).parents[1] / f"configs/{name}.yaml"
    settings = importlib.import_module("yaml").safe_load(file.read_text())
    config = settings["params"]["config"]
    config |= {"device": "cpu", "env_name": "envpool", "torch_compile": False, "score_to_win": _FOR_EVER}
    config["env_config"] = {"env_name": env} | config.get("env_config", {}) | {"seed": seed}
    settings["params"] |= {"seed": seed, "torch_threads": "auto"}
    pool = importlib.import_module("rl_games.envs.envpool").Envpool
    step, totals = pool.step, np.zeros(config["num_actors"])

    def reporting_step(self: Any, actions: Any) -> Any:
        _, rewards, ended, _ = result = step(self, actions)
        totals[:] += rewards
        _report(*totals[ended])
        totals[ended] = 0
        return result

    pool.step = reporting_step
    runner = importlib.import_module("rl_games.torch_runner").Runner()
    runner.load(settings)
    runner.run({"train": True})


def sample_factory(race: str, env: str, seed: int) -> None:
    """Its example for each task, on the CPU. Weights & Biases is off by default."""
    flags = [f"--seed={seed}", "--device=cpu", "--with_wandb=False", f"--experiment={race}-{seed}"]
    if race == "pong":
        example = importlib.import_module("sf_examples.atari.train_atari")
        example.register_atari_components()
        config = example.parse_atari_args(["--env=atari_pong", *flags])
    elif race == "hopper":
        example = importlib.import_module("sf_examples.mujoco.train_mujoco")
        example.register_mujoco_components()
        config = example.parse_mujoco_cfg(["--env=mujoco_hopper", *flags])
    else:
        example = importlib.import_module("sf_examples.train_gym_env")
        example.register_custom_components()
        flags += ["--use_rnn=False", "--num_envs_per_worker=20", "--policy_workers_per_policy=2", "--recurrence=1"]
        config = example.parse_custom_args([f"--env={env}", "--batch_size=512", "--reward_scale=0.1", *flags])
    runner = importlib.import_module("sample_factory.train").make_runner(config)[1]
    runner.register_episodic_stats_handler(lambda _, message, __: _report(*np.ravel(message["episodic"]["reward"])))
    runner.init()
    runner.run()


class _Reporting(gym.Wrapper):
    total = 0.0

    def reset(self, **options: Any) -> Any:
        self.total = 0.0
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        _, reward, terminated, truncated, _ = result = self.env.step(action)
        self.total += float(reward)
        if terminated or truncated:
            _report(self.total)
        return result


def _make(env: str, seeds: np.random.Generator) -> Any:
    """Actions lie between -1 and 1. rltools has no discrete ones, so for CartPole it gets their sign."""
    made: Any = gym.make(env)
    if isinstance(made.action_space, gym.spaces.Box):
        made = gym.wrappers.RescaleAction(made, np.float32(-1), np.float32(1))
    else:
        made = gym.wrappers.TransformAction(made, lambda action: int(action[0] > 0), gym.spaces.Box(-1, 1, (1,)))
    made.reset(seed=int(seeds.integers(2**31)))
    return _Reporting(made)


def _rltools_state(race: str, env: str, seed: int) -> Any:
    library, seeds = importlib.import_module("rltools"), np.random.default_rng(seed)
    options = {
        "enable_evaluation": False,
        "EPISODE_STEP_LIMIT": gym.spec(env).max_episode_steps,
        "interface_name": race,
    }
    if race.endswith("sac"):
        return library.SAC(lambda: _make(env, seeds), STEP_LIMIT=100_000, **options).State(seed)
    return library.PPO(lambda: _make(env, seeds), TOTAL_STEP_LIMIT=_FOR_EVER, **options).State(seed)


def _zoo_dqn(env: str, seed: int) -> None:
    """Stable-Baselines3's DQN, with the settings that its zoo has for LunarLander."""
    settings: dict[str, Any] = {"learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0}
    settings |= {"target_update_interval": 250, "train_freq": 4, "gradient_steps": -1, "exploration_fraction": 0.12}
    settings |= {"exploration_final_eps": 0.1, "policy_kwargs": {"net_arch": [256, 256]}}
    dqn = importlib.import_module("stable_baselines3").DQN
    dqn("MlpPolicy", _Reporting(gym.make(env)), seed=seed, device="cpu", **settings).learn(100_000)


def main(library: str, race: str, env: str, seed: int) -> None:
    if library in ("rltools", "compile"):
        state = _rltools_state(race, env, seed)
        while library == "rltools" and not state.step():
            pass
    elif race.endswith("dqn"):
        _zoo_dqn(env, seed)
    elif library in ("stable_baselines3", "sbx"):
        sac = importlib.import_module(library).SAC
        sac("MlpPolicy", _make(env, np.random.default_rng(seed)), seed=seed, device="cpu").learn(100_000)
    else:
        {"rl_games": rl_games, "sample_factory": sample_factory}[library](race, env, seed)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))
