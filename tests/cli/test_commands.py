import json
from pathlib import Path, PurePosixPath
from types import SimpleNamespace

import pytest
from support import ROOT, column, read_json, run_python, start_python

import a3c
from a3c.cli import main
from a3c.files import shell_word


def test_help_and_mistakes_need_no_torch():
    code = (
        "import sys, contextlib, a3c.cli\n"
        "with contextlib.suppress(SystemExit): a3c.cli.main(['train', '--help'])\n"
        "assert a3c.cli.main(['train', 'CartPol-v1']) == 2\n"
        "assert 'torch' not in sys.modules"
    )
    assert "--target-return" in run_python("-c", code)


def test_the_commands_train_evaluate_and_plot(capsys):
    flags = "--backend inline --steps 1e3 --gamma 0.9 --core gru --previous-action true --eval-every None --run-dir 007"
    assert main(["train", "CartPole-v1", *flags.split()]) == 0
    assert "curve.png" in (closing := capsys.readouterr().out) and "latest.pt" in closing and "Time: env" in closing
    model = read_json("007", "config")["model"]
    assert (model["algorithm"]["gamma"], model["network"]["core"], model["network"]["previous_action"]) == (
        0.9,
        "gru",
        True,
    )
    assert main(["eval", "007", "--episodes", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["returns"] == a3c.evaluate("007", episodes=2).returns
    assert main(["plot", "007", "-o", "out/curve.svg", "--window", "5"]) == 0
    assert b"<svg" in Path("out/curve.svg").read_bytes()
    for mistake in (["trian"], ["train", "CartPole-v1", "--steps", "many"], ["eval", "nowhere"]):
        assert main(mistake) == 2
        assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.slow
def test_run_pong_takes_trains_flags_and_keeps_its_target():
    flags = "--steps 256 --envs-per-worker 2 --eval-episodes 1 --seed 1 --run-dir pong"
    output = run_python(ROOT / "run_pong.py", *flags.split())
    assert "best.pt" in output
    config = read_json("pong", "config")
    assert (config["run"]["target_return"], config["model"]["network"]["core"]) == (18, "lstm")
    assert column("pong", "mean_return", "evaluations")[0] < -15


def test_a_reader_that_leaves_early_causes_no_traceback():
    with start_python("-m", "a3c", "train", "--help") as process:
        process.stdout.close()
        assert process.stderr.read() == ""


@pytest.mark.parametrize(("platform", "word"), [("linux", "'my runs/a'"), ("win32", '"my runs/a"')])
def test_a_printed_command_quotes_its_path_as_the_platforms_shell_needs(platform, word, monkeypatch):
    monkeypatch.setattr("a3c.files.sys", SimpleNamespace(platform=platform))
    assert (shell_word(PurePosixPath("my runs/a")), shell_word(PurePosixPath("runs/a"))) == (word, "runs/a")
