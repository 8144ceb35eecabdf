import re
from pathlib import Path

import pytest
from support import ROOT, run_python

import a3c
from a3c.settings.algorithms import ALGORITHMS
from a3c.settings.run import Run


@pytest.mark.parametrize(
    ("page", "last_line"),
    [("README.md", "0 capped"), ("docs/environments.md", "delivered: True"), ("docs/reference.md", "slope: 3.0")],
)
def test_the_pages_first_example_runs(page, last_line):
    Path("example.py").write_text(re.search(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)[1])
    assert run_python("example.py").splitlines()[-1].endswith(last_line)


def test_every_public_name_and_setting_is_documented():
    manual = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    settings = [name for config in (Run, a3c.Network, *ALGORITHMS.values()) for name in config.names()]
    assert [name for name in settings if f"`{name}`" not in manual] == []
    assert [name for name in a3c.__all__ if f"a3c.{name}" not in manual or not getattr(a3c, name)] == []
