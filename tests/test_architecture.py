"""The rules of docs/architecture.md that the source can show."""

import ast
import re
import sys
import types
from dataclasses import dataclass

from fakes import Clock
from support import ROOT, column, train_inline

import a3c
from a3c.agents.a3c import A3CLoop
from a3c.agents.on_policy import OnPolicyAgent
from a3c.agents.worker import Worker
from a3c.config.algorithms import ALGORITHMS, OnPolicy

SOURCES = {
    path.relative_to(ROOT / "a3c").with_suffix("").parts: path.read_text("utf-8")
    for path in (ROOT / "a3c").rglob("*.py")
}


def test_imports_point_down_the_documented_layout():
    table = (ROOT / "docs/architecture.md").read_text("utf-8").partition("| In `a3c/` |")[2].partition("\n\n")[0]
    layers = [name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)", row.split("|")[1])]
    assert set(layers) == {parts[0] for parts in SOURCES} - {"__init__", "__main__"}
    upward = []
    for parts, text in SOURCES.items():
        for node in ast.walk(ast.parse(text)) if parts[0] in layers else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    package, *rest = ".".join(filter(None, [getattr(node, "module", None), alias.name])).split(".")
                    if package == "a3c" and rest and layers.index(rest[0]) < layers.index(parts[0]):
                        upward.append((parts, rest))
    assert upward == []


def asking(pattern):
    return {parts for parts, text in SOURCES.items() if re.search(pattern, text)}


def test_only_their_own_modules_ask_which_algorithm_or_back_end_runs():
    assert asking(r"run\.backend\b") == {("backends", "__init__")}
    assert not asking(
        r"[!=]= .(ppo|sac|td3|dqn|inline|local|ray)\b|isinstance\(.*\b(A3C|PPO|SAC|TD3|DQN|OnPolicy|OffPolicy)\b"
    )
    assert not asking(r"(config|algorithm): Any =|getattr\([\w.]*(config|algorithm)\b")


def test_a_new_algorithm_is_a_config_and_one_file(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Reinforce(OnPolicy):
        __module__ = OnPolicy.__module__

    class ReinforceWorker(Worker):
        def loss(self, rollout):
            loss = -(self.score(self.unroll(rollout)[0], rollout)[0] * rollout.advantages).mean()
            return loss, {"own": 7}

    class REINFORCEAgent(OnPolicyAgent):
        loop, worker, metrics = A3CLoop, ReinforceWorker, ("own",)

    monkeypatch.setitem(ALGORITHMS, "reinforce", Reinforce)
    monkeypatch.setitem(sys.modules, "a3c.agents.reinforce", types.SimpleNamespace(REINFORCEAgent=REINFORCEAgent))
    first = train_inline(Clock, Reinforce(gamma=0, learning_rate=0.02), steps=3000)
    result = a3c.resume(first.run_dir, env=Clock, steps=6000, quiet=True)
    assert set(column(result.run_dir, "own", "metrics")) == {7} and a3c.evaluate(result.policy).mean == 10
