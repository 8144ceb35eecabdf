"""Short real runs, in real processes: all four algorithms, Pong, resume, export, a video and Ctrl-C."""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

import a3c

# As a terminal does, it sends Ctrl-C to every process of its console or group.
INTERRUPTED = """
import os, signal, a3c
sent = []
def interrupt(progress):
    if progress.updates and not sent:
        sent.append(True)
        os.kill(0, signal.CTRL_C_EVENT if os.name == "nt" else signal.SIGINT)
try:
    a3c.train("Pendulum-v1", seconds=200, callbacks=[interrupt], run_dir="interrupted", quiet=True)
except KeyboardInterrupt:
    open("raised", "w").close()
"""


def main() -> None:
    for algorithm in ("a3c", "ppo", "sac", "td3"):
        first = a3c.train(
            "Pendulum-v1", algorithm, steps=1500, eval_every=None, run_dir=f"runs/{algorithm}", max_restarts=0
        )
        assert first.updates and (first.run_dir / "summary.json").exists()
    result = a3c.resume("runs/ppo", steps=6000, eval_every="auto", eval_episodes=2, eval_max_steps=50)
    assert result.steps >= 6000 and (result.run_dir / "curve.png").exists()

    a3c.export(result.policy, "policy.onnx", greedy=True)
    session, observation = onnxruntime.InferenceSession("policy.onnx"), np.float32([1, 0, 0.5])
    state = np.zeros(session.get_inputs()[1].shape, np.float32)
    action = session.run(None, {"observation": observation, "state": state})[0]
    assert np.allclose(action, result.policy.act(observation, greedy=True)[0], atol=1e-4)

    pong = a3c.train("PongNoFrameskip-v4", steps=1600, eval_every=None, max_restarts=0)
    a3c.play(pong.policy, video="pong.mp4", max_steps=20)
    assert pong.updates and b"avc1" in Path("pong.mp4").read_bytes()

    console = getattr(subprocess, "CREATE_NEW_CONSOLE", 0)
    subprocess.run([sys.executable, "-c", INTERRUPTED], start_new_session=True, creationflags=console, timeout=300)
    assert (
        Path("raised").exists()
        and json.loads(Path("interrupted/summary.json").read_text())["stop_reason"] == "interrupted"
    )
    assert a3c.load("interrupted").act(observation)[0].shape == (1,)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
    print("The short runs passed.")
