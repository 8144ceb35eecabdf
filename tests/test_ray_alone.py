"""The cluster that a3c starts by itself, sweeps, and the parts of the back end that need no Ray."""

import contextlib
import copy
import dataclasses
import json
import pickle
import socket
import sys
import threading
from pathlib import Path

import pytest
import torch
from fakes import Clock
from support import ROOT, bare_worker, read_json, rows, run_python, start_python

import a3c
from a3c.backends.ray.server import ParameterServer, WorkerUpdate
from a3c.backends.ray.user_files import UserFiles
from a3c.backends.ray.worker import Replica
from a3c.cli import main
from a3c.cli.trials import Sweep, ranked, trials_of
from a3c.envs.source import EnvSource
from a3c.hogwild.state import STALE


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


OWN_CLUSTER = """
from benchmarks.sealing import seal
sealed = seal()
import json, os, signal, sys, psutil, a3c, fakes, support

def unroutable():
    names, counts = [line.split() for line in open("/proc/self/net/snmp")][:2]
    return int(counts[names.index("OutNoRoutes")])

a3c.Trainer(fakes.Clock), a3c.load, a3c.plot
assert "ray" not in sys.modules
handler = signal.getsignal(signal.SIGTERM)
with a3c.Trainer(fakes.Clock, backend="ray", workers=1, eval_every=None, quiet=True) as trainer:
    support.wait_until(lambda: trainer.progress().updates > 10)
    family = support.children_of()
    sockets = [each for process in (psutil.Process(), *family) for each in process.net_connections()]
    modes = {process.environ().get("RAY_AUTH_MODE") for process in family if process.name() in ("raylet", "gcs_server")}
support.wait_until(lambda: not any(map(support.is_running, family)), 20)
assert signal.getsignal(signal.SIGTERM) == handler and "RAY_AUTH_MODE" not in os.environ
addresses = {address.ip.removeprefix("::ffff:") for each in sockets for address in (each.laddr, each.raddr) if address}
print(json.dumps([sorted(addresses - {"::1"}), sorted(modes), unroutable() if sealed else 0]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_cluster_of_our_own_keeps_to_loopback_demands_a_token_and_ends_with_the_run():
    """In a namespace with no route, the kernel counts every attempt to reach another machine."""
    assert json.loads(run_python("-c", OWN_CLUSTER)) == [["127.0.0.1"], ["token"], 0]
    assert Path(".ray/auth_token").stat().st_mode & 0o077 == 0


def test_a_cluster_that_is_not_there_is_refused_at_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(a3c.ConfigError, match="cannot be joined"):
            a3c.train(Clock, backend="ray", ray_address=f"127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(a3c.ConfigError, match="backend='ray'"):
        a3c.train(Clock, ray_address="auto")
    assert not Path("runs").exists()


def test_a_remote_push_is_the_local_one_and_does_not_wait_for_its_answer():
    def encoder(space):
        layers = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 4))
        layers[0].requires_grad_(False)
        return layers

    def push(store, model):
        store.pull(model)
        model.actor.encoder.module.train()(torch.arange(6.0).view(3, 2)).square().sum().backward()
        assert store.push(model, "actor", 0.1, 1.0)

    def state(store):
        store.pull(model := plan.spec.model())
        return torch.cat([tensor.flatten().float() for tensor in model.state_dict().values()])

    with bare_worker(Clock, network=a3c.Network(encoder=encoder)) as worker:
        plan, shared = worker.setup.plan, worker.setup.shared
    twin, server = copy.deepcopy(shared.store), ParameterServer(plan, 0, shared)
    replica, remote = Replica(plan, 0, server.reply(True), shared.moments.read(0)), plan.spec.model()
    assert state(replica.store).equal(before := state(twin))
    push(twin, plan.spec.model())
    push(replica.store, remote)
    push(replica.store, remote)  # one update may be on its way, but the next pull must wait
    (waiting := threading.Thread(target=replica.store.pull, args=(remote,))).start()
    waiting.join(0.2)
    assert waiting.is_alive() and state(shared.store).equal(before)

    (first, second), _ = replica.store.take()
    update = WorkerUpdate(0.0, shared.counters.row(0).copy(), [first], twin.arrays()["(buffers)"], None, [], [])
    server.enter(update)
    assert state(shared.store).equal(state(twin)) and replica.store.take()[0] == []
    strict = ParameterServer(dataclasses.replace(plan, run=dataclasses.replace(plan.run, max_lag=0)), 0, shared)
    strict.enter(update._replace(pushes=[second]))
    assert state(shared.store).equal(state(twin)) and shared.counters.total(STALE) == 1
    replica.receive(server.reply(True))
    waiting.join()
    assert state(replica.store).equal(state(twin))


UNPACK = """
import contextlib, pickle
user_files, source = pickle.load(open("user_files", "rb"))
with contextlib.ExitStack() as held:
    user_files.unpack(held)
    print(source.make().length)
"""


def test_the_users_files_reach_a_node_that_lacks_them():
    Path("mine/parts").mkdir(parents=True)
    Path("mine/parts/__init__.py").write_text("LENGTH = 77")
    Path("mine/game.py").write_text("import fakes, parts\ndef make(): return fakes.Clock(parts.LENGTH)")
    source = EnvSource.of("mine/game.py:make")
    user_files = UserFiles.pack(source)
    assert "fakes.py" in user_files.files and not any(
        name.startswith(("torch", "a3c/", "json")) for name in user_files.files
    )
    Path("user_files").write_bytes(pickle.dumps((user_files, source)))
    Path("mine").rename("gone")
    assert run_python("-c", UNPACK) == "77\n"
    with pytest.raises(a3c.ConfigError, match="same on every node"):
        dataclasses.replace(user_files, version="0").unpack(contextlib.ExitStack())


GAME = """
import os, time, fakes, gymnasium
def make(bonus):
    while bonus == 0 and not os.path.exists("sweep/1-seed-1/summary.json"):  # a better trial to compare it with
        time.sleep(0.1)
    return gymnasium.wrappers.TransformReward(fakes.Sleepy(0.002 if bonus else 0.02), lambda r: r + bonus)
"""


def test_a_sweep_ranks_its_trials_stops_a_poor_one_and_outlives_a_failed_one():
    Path("game.py").write_text(GAME)
    flags = "--grid env_kwargs.bonus=9,oops,0 --steps 600 --envs-per-worker 1 --eval-every None --sweep-dir sweep"
    with start_python("-m", "a3c", "sweep", "game.py:make", *flags.split(), "--max-restarts", "0") as process:
        output, errors = process.communicate(timeout=280)
    assert process.returncode == 1 and "Traceback" not in errors, errors
    table = [(row["env_kwargs.bonus"], row["stopped"], row["failed"]) for row in rows("sweep", "results")]
    assert table == [("9", "0", "0"), ("0", "1", "0"), ("oops", "0", "1")]
    assert read_json("sweep/3-seed-1", "summary")["steps"] < 600 == read_json("sweep/1-seed-1", "summary")["steps"]
    assert "TypeError" in Path("sweep/2-seed-1/error.txt").read_text() and "3-seed-*" in output
    assert Path("sweep/curves.png").read_bytes().startswith(b"\x89PNG")
    assert a3c.load("sweep/1-seed-1").act([0, 0])[0].shape == (1,)


def test_a_grid_and_a_search_multiply_with_the_seeds():
    search = ("learning-rate=1e-5:1e-1:log", "rollout_length=4:64")
    trials = trials_of(Sweep(grid=("core=None,gru",), search=search, draws=50, seeds=2), 7)
    assert len({trial.name for trial in trials}) == 200 and [trial.seed for trial in trials] == [7] * 100 + [8] * 100
    assert [trial.choice["core"] for trial in trials[:2]] == [None, "gru"]
    rates = sorted(trial.choice["learning_rate"] for trial in trials)
    assert 1e-5 <= rates[0] < 1e-4 < rates[100] < 1e-2 < rates[-1] <= 1e-1
    assert all(trial.choice["rollout_length"] in range(4, 65) for trial in trials)


def test_past_the_target_the_fewer_steps_rank_higher():
    trials = trials_of(Sweep(grid=("gamma=0.1,0.2,0.3",)), 1)
    for trial, score, steps in zip(trials, (480, 476, 300), (9000, 5000, 1000), strict=True):
        Path(trial.name).mkdir()
        summary = {"mean_return": score, "steps": steps, "stop_reason": "target"}
        Path(trial.name, "summary.json").write_text(json.dumps(summary))
    assert [row[2] for row in ranked(trials, Path(), 475)[1:]] == [0.2, 0.1, 0.3]
    assert [row[2] for row in ranked(trials, Path(), None)[1:]] == [0.1, 0.2, 0.3]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--grid gama=1,2", "Did you mean 'gamma'"),
        ("--grid gamma=0.9,2", "at most 1"),
        ("--grid gamma", "NAME=VALUES"),
        ("--grid seed=1,2", "--seeds"),
        ("--search gamma=0:1:log", "no range"),
        ("--grid algorithm=a3c,ppo --epochs 2", "no setting 'epochs'"),
        (f"--sweep-dir {ROOT}", "not an empty folder"),
    ],
)
def test_a_mistake_in_a_sweep_is_told_before_anything_starts(flags, message, capsys):
    assert main(["sweep", "CartPole-v1", *flags.split()]) == 2
    assert message in capsys.readouterr().err and not list(Path().iterdir())
