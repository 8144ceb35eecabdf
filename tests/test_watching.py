"""Videos, the window, TensorBoard, the terminal and the notebook."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes import Clock
from jupyter_client.manager import run_kernel
from PIL import Image, ImageSequence
from support import ROOT, column, train_inline
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import a3c
from a3c.cli import main


@pytest.fixture(autouse=True)
def no_screen(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


def test_videos_show_the_real_game():
    policy = train_inline("PongNoFrameskip-v4", steps=8, envs_per_worker=1, run_dir="run").policy
    env = policy.make_env(render_mode="rgb_array")
    observation, state = env.reset(seed=0)[0], None
    for _ in range(30):
        action, state = policy.act(observation, state)
        observation = env.step(action)[0]
    for name in ("game.gif", "game.mp4"):
        assert main(["play", "run", "--video", name, "--max-steps", "30"]) == 0

    with Image.open("game.gif") as gif:
        frames = [(np.asarray(each.convert("RGB")), each.info["duration"]) for each in ImageSequence.Iterator(gif)]
    assert np.array_equal(frames[-1][0], env.render()) and not np.array_equal(frames[-1][0], frames[-3][0])
    assert sum(duration for _, duration in frames) == pytest.approx(31 / 15 * 1000, abs=10)
    video = cv2.VideoCapture("game.mp4")
    frames = [video.read()[1] for _ in range(32)]
    assert frames[31] is None and video.get(cv2.CAP_PROP_FPS) == 15
    assert np.abs(frames[30][..., ::-1].astype(int) - env.render()).mean() < 6


def test_the_window_shows_frames_until_it_is_closed(monkeypatch, capsys):
    import pygame

    shown = []

    def flip():
        shown.append(pygame.surfarray.array3d(pygame.display.get_surface()))
        if len(shown) == 4:
            pygame.event.post(pygame.event.Event(pygame.QUIT))

    monkeypatch.setattr(pygame.display, "flip", flip)
    train_inline("Pendulum-v1", steps=8, run_dir="run")
    assert main(["play", "run", "--episodes", "3", "--fps", "1000"]) == 0
    assert len(shown) == 4 and not np.array_equal(shown[0], shown[3])
    assert "in 3 steps; 1 cut short" in capsys.readouterr().out


def test_what_cannot_be_shown_is_refused_with_the_remedy(monkeypatch, capsys):
    train_inline(Clock, steps=8, run_dir="run")
    env = f"--env {ROOT / 'tests/fakes.py'}:Clock"
    for flags, message in ((f"{env} --video x.gif", "gives no picture"), ("--video x.avi", ".gif or .mp4")):
        assert main(["play", "run", *flags.split()]) == 2
        assert message in capsys.readouterr().err and not list(Path().glob("*x.*"))


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("train CartPole-v1 --tensorboard", "tensorboard"),
        ("train CartPole-v1 --backend ray", "ray"),
        ("sweep CartPole-v1", "ray"),
        ("export run", "onnx"),
        ("play run", "play"),
    ],
)
def test_a_missing_extra_gives_the_install_command(command, extra, monkeypatch, capsys):
    train_inline("CartPole-v1", steps=8, run_dir="run")
    find_spec, missing = importlib.util.find_spec, ("tensorboard", "ray", "onnx", "pygame")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name in missing else find_spec(name))
    assert main(command.split()) == 2
    assert f'pip install -e ".[{extra}]"' in capsys.readouterr().err and not Path("runs").exists()


def test_tensorboard_reads_back_the_logs_across_a_resume():
    settings = {"eval_every": "auto", "eval_episodes": 1, "envs_per_worker": 1, "run_dir": "run"}
    train_inline(Clock, steps=100, tensorboard=True, **settings)
    early = Path("run/checkpoints/latest.pt").read_bytes()
    a3c.resume("run", env=Clock, steps=150, quiet=True)
    Path("run/checkpoints/latest.pt").write_bytes(early)  # so the last 50 steps are rolled back
    a3c.resume("run", env=Clock, steps=200, quiet=True)
    events = EventAccumulator("run/tensorboard").Reload()
    for log, name in (("episodes", "return"), ("evaluations", "mean_return"), ("metrics", "entropy")):
        points = events.Scalars(f"{log}/{name}")
        assert [point.step for point in points] == column("run", "step", log)
        assert [point.value for point in points] == pytest.approx(column("run", name, log))


TRAIN = "import a3c; a3c.train('CartPole-v1', seconds=0.8, backend='inline', workers=1, eval_every=None, seed=1)"


def test_a_notebook_gets_one_line_that_is_rewritten():
    messages = []
    with run_kernel() as client:
        reply = client.execute_interactive(TRAIN + ";", output_hook=messages.append, timeout=120)
    assert reply["content"]["status"] == "ok"
    shown = [message for message in messages if message["msg_type"].endswith("display_data")]
    assert [message["msg_type"] for message in shown[:3]] == ["display_data"] + ["update_display_data"] * 2
    assert len({message["content"]["transient"]["display_id"] for message in shown}) == 1
    assert "steps |" in shown[-1]["content"]["data"]["text/plain"]
    text = "".join(message["content"]["text"] for message in messages if message["msg_type"] == "stream")
    assert "Reached the limit on seconds" in text and "\x1b" not in text


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_live_line():
    ours, theirs = os.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run([sys.executable, "-c", TRAIN], stdout=theirs, env=environment, check=True, timeout=120)
    text = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert text.count("steps |") >= 2 and "\x1b[2K" in text


def test_a_pipe_gets_plain_lines_and_quiet_gets_nothing(capsys, monkeypatch):
    monkeypatch.setattr("a3c.loggers.terminal._PLAIN_LINE_SECONDS", 0)
    train_inline(Clock, steps=100)
    assert capsys.readouterr() == ("", "")
    train_inline(Clock, steps=100, quiet=False)
    assert "steps |" in (text := capsys.readouterr().out) and not {"\x1b", "\r"} & set(text)
