import ast
import json
import runpy
from pathlib import Path

import pytest
from support import QUICK, ROOT, column, rows

import a3c

EXAMPLES = {path.stem: path for path in (ROOT / "examples").glob("*.py")}
OWN_COLUMNS = {"auxiliary_loss": "reward_loss", "curiosity": "surprise", "q_learning": "mean_q"}


@pytest.mark.parametrize("name", sorted(EXAMPLES))
def test_an_example_is_short_uses_public_names_and_runs(name):
    text = EXAMPLES[name].read_text("utf-8")
    used = {
        node.attr
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "a3c"
    }
    assert len(text.splitlines()) < 80 and used <= set(a3c.__all__) and "from a3c" not in text
    assert "._" not in text.replace(".__init__", "")
    if name == "trackers":  # it needs other libraries, and has no run of its own
        row = {"step": 5, "return": 2.0, "mood": "good", "empty": None}
        assert runpy.run_path(str(EXAMPLES[name]))["numbers"]("episodes", row) == {"episodes/return": 2.0}
        return
    result = runpy.run_path(str(EXAMPLES[name]))["main"](**QUICK, backend="inline", steps=600, max_restarts=0)
    assert result.updates and column(result.run_dir, OWN_COLUMNS.get(name, "entropy"), "metrics")
    if name == "json_logger":
        logged = [json.loads(line) for line in Path("run.jsonl").read_text().splitlines()]
        assert sum(row["table"] == "episodes" for row in logged) == len(rows(result.run_dir)) > 0
