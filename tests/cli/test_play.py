import importlib.util
from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes import Clock
from PIL import Image, ImageSequence
from support import ROOT, train_inline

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
    assert b"avc1" in Path("game.mp4").read_bytes()  # H.264, which browsers play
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
