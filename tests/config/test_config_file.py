from pathlib import Path

import pytest
from support import checkpoint, read_json, tensors_in

from a3c.cli import main
from a3c.config.file import flattened

TOML = """
env = "CartPole-v1"
steps = 1e3
schedule-steps = 1_000_000
backend = "inline"
eval_every = "None"
workers = 1

[env_kwargs]
max_episode_steps = 30

[algorithm]
name = "ppo"
gamma = 0.9
epochs = 1

[network]
core = "gru"
"""


def train(*flags):
    assert main(["train", *flags, "--quiet"]) == 0
    return read_json(flags[flags.index("--run-dir") + 1], "config")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_toml_file_gives_the_settings_and_flags_override_it(encoding):
    Path("my.toml").write_text(TOML, encoding, newline="\r\n")
    flags = "--config my.toml --gamma 0.8 --steps 1_0 --env-kwargs sutton_barto_reward=true --run-dir run"
    config = train(*flags.split())
    run, algorithm = config["run"], config["model"]["algorithm"]
    assert (run["steps"], run["schedule_steps"], run["eval_every"]) == (10, 10**6, None)
    assert (algorithm["name"], algorithm["gamma"], algorithm["epochs"]) == ("ppo", 0.8, 1)
    assert config["model"]["network"]["core"] == "gru"
    assert config["env"]["kwargs"] == {"max_episode_steps": 30, "sutton_barto_reward": True}


@pytest.mark.slow
@pytest.mark.parametrize("env", ["Acrobot-v1", "PongNoFrameskip-v4"])
def test_a_runs_config_repeats_it_bit_for_bit(env):
    flags = "--backend inline --workers 1 --envs-per-worker 1 --steps 40 --eval-every None --run-dir first"
    first = train(env, *flags.split())
    assert train("--config", "first/config.json", "--run-dir", "again") == first
    pairs = zip(*(tensors_in(checkpoint(name)["weights"]) for name in ("first", "again")), strict=True)
    assert all(one.equal(other) for one, other in pairs)
    faster = train("--config", "first", "--learning-rate", "0.1", "--run-dir", "faster")["model"]["algorithm"]
    assert faster == {**first["model"]["algorithm"], "learning_rate": 0.1, "critic_learning_rate": 0.1}
    assert train("--config", "first", "--algorithm", "ppo", "--run-dir", "ppo")["model"]["algorithm"]["epochs"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning_rat = 1", "Did you mean 'learning_rate'"),
        ("[netwrok]\ncore = 'gru'", "Did you mean 'network'"),
        ("gamma = 0.9\n[algorithm]\ngamma = 0.8", "twice"),
        ("\ncore = None", "line 2"),
        ("gamma = 0,9", "not valid TOML"),
        ("steps = 'many'", "whole number"),
        ("epochs = 2", "A3C has no setting 'epochs'"),
        ('{"format": 99}', "Upgrade"),
        ("{", "not valid JSON"),
    ],
)
def test_a_mistake_in_the_file_is_named(text, message, capsys):
    Path("my.toml").write_text(text)
    assert main(["train", "CartPole-v1", "--config", "my.toml"]) == 2
    assert message in capsys.readouterr().err and not Path("runs").exists()


def test_an_env_must_come_from_somewhere(capsys):
    assert main(["train", "--steps", "5"]) == main(["train", "--config", "missing.toml"]) == 2
    assert "no env to train on" in (errors := capsys.readouterr().err) and "missing.toml cannot be read" in errors


def test_the_word_none_is_none_in_env_kwargs_too_and_other_text_stays_text():
    found = flattened(
        {"env_kwargs": {"render_mode": "None", "size": "5", "inner": {"a": ["None"]}}, "eval_env": "None"}, Path()
    )
    assert found == {"env_kwargs": {"render_mode": None, "size": "5", "inner": {"a": [None]}}, "eval_env": None}
