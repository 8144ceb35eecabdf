import os
import subprocess
import sys
from pathlib import Path

import pytest
from fakes import Clock
from jupyter_client.manager import run_kernel
from support import column, train_inline
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import a3c


@pytest.fixture(autouse=True)
def no_screen(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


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


@pytest.mark.slow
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


@pytest.mark.slow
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


def test_the_live_line_says_when_its_evaluation_was_made(capsys, monkeypatch):
    monkeypatch.setattr("a3c.loggers.terminal._PLAIN_LINE_SECONDS", 0)
    monkeypatch.setattr("a3c.runtime.supervisor._PROGRESS_SECONDS", 0)
    train_inline(Clock, steps=1000, envs_per_worker=1, eval_every=600, quiet=False, run_dir="run")
    assert f" at step {column('run', 'step', 'evaluations')[-1]:,.0f}" in capsys.readouterr().out


def test_tensorboards_own_page_hides_what_the_first_resume_rolled_back():
    train_inline(Clock, steps=100, envs_per_worker=1, run_dir="early", tensorboard=True)
    train_inline(Clock, steps=150, envs_per_worker=1, run_dir="run", tensorboard=True)
    Path("run/checkpoints/latest.pt").write_bytes(Path("early/checkpoints/latest.pt").read_bytes())
    a3c.resume("run", env=Clock, steps=120, quiet=True)
    (events := plugin_event_accumulator.EventAccumulator("run/tensorboard")).Reload()
    assert [point.step for point in events.Tensors("episodes/return")] == column("run", "step")
