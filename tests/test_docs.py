"""Every example in the manual is run, a page at a time and in order."""

import re
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from fakes import Dial
from support import ROOT, run_python

import a3c
from a3c.cli import main
from a3c.config.algorithms import ALGORITHMS
from a3c.config.run import Run

PAGES = {page.name: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
WHOLE_PROGRAMS = {  # and how their output ends
    "README.md": r"\n[45]\d\d\.\d+",  # unseeded, and confirmed at 475 on other episodes
    "environments.md": "delivered: True",
    "extending.md": r"slope: 3\.0",
}


def blocks(page):
    return re.findall(r"```(python|sh|toml)\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


class Checked(Exception):
    """A sweep has passed its checks, and would now start Ray."""


@pytest.fixture
def in_miniature(monkeypatch):
    """Runs are short and inline; all else about an example is real, but for Unity."""
    train, resume = a3c.train, a3c.resume
    small = {"backend": "inline", "ray_address": None, "workers": 1, "envs_per_worker": 1, "eval_every": None}
    monkeypatch.setattr(a3c, "train", lambda *given, **named: train(*given, **named | small | {"steps": 130}))
    monkeypatch.setattr(a3c, "resume", lambda *given, **named: resume(*given, **named | small | {"steps": 200}))

    def connected(*_, **__):
        raise Checked

    monkeypatch.setattr("a3c.cli.sweep.connected", connected)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.syspath_prepend(Path.cwd())
    unity = SimpleNamespace(UnityEnvironment=lambda *_, **__: None, UnityToGymWrapper=lambda *_, **__: Dial())
    for name in ("environment", "envs.unity_gym_env"):
        monkeypatch.setitem(sys.modules, f"mlagents_envs.{name}", unity)
    Path("my_env.py").write_text("import gymnasium\ndef make_env(): return gymnasium.make('CartPole-v1').unwrapped")


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_the_pages_examples_run(page, in_miniature):
    names = {"a3c": a3c, "env": Dial, "make_env": Dial}
    for language, text in blocks(page):
        if language == "toml" or re.match(r"# \w+\.py\n", text):
            Path(text.split()[1]).write_text(text)
        elif language == "python" and page in WHOLE_PROGRAMS and re.search(r"\n(    )?print.*\n$", text):
            Path("example.py").write_text(text)
            assert re.search(WHOLE_PROGRAMS[page] + "$", run_python("example.py"))
        elif language == "python":
            exec(text, names)
        else:
            for line in re.findall(r"^a3c (.*)", text, re.MULTILINE):
                if line.startswith("sweep"):
                    with pytest.raises(Checked):
                        main(shlex.split(line))
                else:
                    assert main(shlex.split(line)) == 0, line


def test_every_public_name_and_setting_is_documented():
    manual = "".join(page.read_text("utf-8") for page in PAGES.values())
    settings = [name for config in (Run, a3c.Network, *ALGORITHMS.values()) for name in config.names()]
    assert [name for name in settings if f"`{name}`" not in manual] == []
    assert [name for name in a3c.__all__ if f"a3c.{name}" not in manual or not getattr(a3c, name)] == []


def test_links_lead_somewhere():
    for page in PAGES.values():
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (page.name, anchor)
