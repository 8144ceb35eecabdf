"""Seconds to a score, beside other libraries: in turns, on the same cores, and with no network but loopback.

The score is the mean of the last 20 training episodes. Our clock runs until the command has exited, with its evaluator
on. A peer's clock stops as soon as it has the score, or at a multiple of our seconds.
"""

from benchmarks.sealing import seal

SEALED = __name__ == "__main__" and seal()  # first, while there is one thread

import collections
import contextlib
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import measure

# A venv for each, since their versions clash. They get Python 3.11, as some have no build for a later one.
_PACKAGES = {
    "rl_games": ["torch==2.13.0", "rl-games==1.6.5", "envpool==1.2.5"],
    "sample_factory": [
        "torch==2.13.0",
        "sample-factory==2.1.1",
        "ale-py==0.8.1",
        "shimmy==0.2.1",
        "mujoco==2.3.3",
        "imageio",
    ],
    "rltools": ["rltools[mkl]==2.2.1", "gymnasium[mujoco]"],
    "stable_baselines3": ["torch==2.13.0", "stable-baselines3", "gymnasium[mujoco]", "box2d"],
    "sbx": ["torch==2.13.0", "sbx-rl", "gymnasium[mujoco]"],
}
_WINDOW, _PEERS = 20, str(Path(__file__).with_name("peers.py"))


class Race(NamedTuple):
    env: str
    target: float
    ours: tuple[str, ...]  # the first one's seconds set the peers' limit
    peers: tuple[str, ...]
    patience: int = 8


_RACES = {
    "pong": Race("PongNoFrameskip-v4", 18, ("a3c",), ("rl_games", "sample_factory")),
    "cartpole": Race("CartPole-v1", 475, ("a3c", "ppo"), ("rl_games", "sample_factory", "rltools")),
    "hopper": Race("Hopper-v5", 2000, ("ppo", "a3c"), ("rl_games", "sample_factory", "rltools")),
    "lander_dqn": Race("LunarLander-v3", 180, ("dqn",), ("stable_baselines3",), 4),
    "pendulum_sac": Race("Pendulum-v1", -200, ("sac",), ("stable_baselines3", "sbx", "rltools")),
    "cheetah_sac": Race("HalfCheetah-v5", 4000, ("sac",), ("stable_baselines3", "sbx", "rltools"), 3),
}


def _ours(race: Race, algorithm: str, seed: int) -> tuple[float, float]:
    folder = Path(tempfile.mkdtemp(dir="."))
    flags = ["--algorithm", algorithm, "--seed", seed, "--target-return", race.target, "--run-dir", folder]
    flags += ["--steps", 100_000] if algorithm in ("sac", "dqn") else []
    return measure.timed("-m", "a3c", "train", race.env, *flags)[0], measure.summary(folder)["mean_return"]


def _theirs(venvs: Path, peer: str, name: str, seed: int, limit: float) -> tuple[float, float]:
    race, recent = _RACES[name], collections.deque[float](maxlen=_WINDOW)
    command = [f"{venvs / peer}/bin/python", _PEERS, peer, name, race.env, str(seed)]
    environment = os.environ | {"PATH": f"{venvs / peer / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    began = time.monotonic()
    with (
        Path(f"{peer}.log").open("w") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, start_new_session=True, env=environment
        ) as process,
    ):

        def stop() -> None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        (timer := threading.Timer(limit, stop)).start()
        try:
            for line in process.stdout or ():
                recent.extend(map(float, line.split()[1:2] if line.startswith("episode ") else ()))
                if len(recent) == _WINDOW and statistics.fmean(recent) >= race.target:
                    break
            seconds = time.monotonic() - began
        finally:
            timer.cancel()
            stop()
    if not recent and seconds < limit:
        sys.exit(f"{peer} failed:\n{Path(log.name).read_text()[-2000:]}")
    return seconds, statistics.fmean(recent) if recent else math.nan


def run(venvs: Path, /, races: tuple[str, ...] = tuple(_RACES), seeds: tuple[int, ...] = (3711, 3712, 3713)) -> None:
    """Races the peers that `setup` has installed in this folder."""
    if not SEALED:
        sys.exit("The races need a network namespace of their own, which this system does not allow.")
    venvs = venvs.resolve()
    with measure.scratch():
        for name, race in ((name, _RACES[name]) for name in races):
            if "rltools" in race.peers:  # it compiles itself once for each setting, which is not counted
                command = [f"{venvs}/rltools/bin/python", _PEERS, "compile", name, race.env, "0"]
                subprocess.run(command, check=True, capture_output=True)
            for seed in seeds:
                results = {algorithm: _ours(race, algorithm, seed) for algorithm in race.ours}
                limit = race.patience * results[race.ours[0]][0]
                results |= {peer: _theirs(venvs, peer, name, seed, limit) for peer in race.peers}
                for runner, (seconds, score) in results.items():
                    outcome = "reached" if score >= race.target else "STOPPED at"
                    print(f"{name}, seed {seed}, {runner}: {outcome} {score:.4g} after {seconds:.1f} s", flush=True)


def setup(venvs: Path, /) -> None:
    """Prints the shell commands that install the peers. This process has no network."""
    import ale_py

    lines = [
        f"python3.11 -m venv {venvs / peer} && {venvs / peer}/bin/pip install {' '.join(map(repr, packages))}"
        for peer, packages in _PACKAGES.items()
    ]
    print(*lines, f"{venvs}/sample_factory/bin/ale-import-roms {Path(ale_py.__file__).with_name('roms')}", sep="\n")


if __name__ == "__main__":
    measure.commands(run, setup)
