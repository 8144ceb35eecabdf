"""Workers import the user's modules afresh, and still see what the caller has."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import column, run_python, start_python

from a3c.user_code import digest

SETTINGS = """
import threading
GRAVITY, _PRIVATE, LEVELS, PATH, WORDS = 10, 0, {"last": 9}, None, {"a", "b", "c"}
class World:
    size = 8
class Guarded:
    def __init__(self): self.lock, self.pay = threading.Lock(), 0
GUARDED = Guarded()
"""
GAME = """
import random, fakes, settings
MAP, started = [random.random() for _ in range(200)], False
class Game(fakes.Clock):
    def __init__(self):
        global started
        super().__init__(len(settings.PATH))
        started = True
    def reward(self, action):
        parts = settings.GRAVITY, settings._PRIVATE, settings.LEVELS["last"], settings.World.size, settings.GUARDED.pay
        return int("".join(map(str, parts))) + MAP[-1]
"""
SCRIPT = """
import a3c, settings
settings.GRAVITY, settings._PRIVATE, settings.LEVELS["last"], settings.World.size = 1, 2, 3, 4
settings.GUARDED.pay, settings.PATH = 5, "x"
result = a3c.train("game.py:Game", steps=400, workers=2, envs_per_worker=1, quiet=True, eval_episodes=1, run_dir="run")
print(a3c.evaluate(result.policy, episodes=1).mean, len(result.notes))
"""


@pytest.mark.slow
def test_a_scripts_changes_and_a_map_that_is_drawn_on_import_reach_every_process():
    for name, text in {"settings": SETTINGS, "game": GAME, "script": SCRIPT}.items():
        Path(f"{name}.py").write_text(text)
    here, notes = map(float, run_python("script.py").split())
    assert {*column("run", "return"), *column("run", "mean_return", "evaluations")} == {here}
    assert (int(here), notes) == (12345, 0)


@pytest.mark.slow
def test_a_change_that_cannot_travel_is_refused():
    for name, text in {"settings": SETTINGS, "game": GAME}.items():
        Path(f"{name}.py").write_text(text)
    script = "import a3c, game, settings, threading; settings.PATH = [threading.Lock()]; a3c.train(game.Game)"
    with start_python("-c", script) as process:
        assert "settings.PATH was set to what cannot be sent" in process.communicate(timeout=200)[1]


VALUES = st.recursive(st.integers() | st.text(), lambda inner: st.lists(inner) | st.frozensets(st.text()), max_leaves=6)


@given(VALUES, VALUES)
def test_digests_are_equal_just_where_values_are(first, second):
    assert (digest([first, first]) == digest([eval(repr(first)), second])) == (first == second)
