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
from support import bare_worker, run_python

import a3c
from a3c.backends.ray.server import ParameterServer, WorkerUpdate
from a3c.backends.ray.user_files import UserFiles
from a3c.backends.ray.worker import Replica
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


@pytest.mark.slow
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


@pytest.mark.slow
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
        store.pull(model := plan.agent.model())
        return torch.cat([tensor.flatten().float() for tensor in model.state_dict().values()])

    with bare_worker(Clock, network=a3c.Network(encoder=encoder)) as worker:
        plan, shared = worker.setup.plan, worker.setup.shared
    twin, server = copy.deepcopy(shared.store), ParameterServer(plan, 0, shared)
    replica, remote = Replica(plan, 0, server.reply(True), shared.moments.read(0)), plan.agent.model()
    assert state(replica.store).equal(before := state(twin))
    push(twin, plan.agent.model())
    push(replica.store, remote)
    push(replica.store, remote)  # one update may be on its way, but the next pull must wait
    (waiting := threading.Thread(target=replica.store.pull, args=(remote,))).start()
    waiting.join(0.2)
    assert waiting.is_alive() and state(shared.store).equal(before)

    (first, second), _ = replica.store.take()
    update = WorkerUpdate(0.0, shared.counters.row(0).copy(), [first], twin.arrays()["(buffers)"], {}, None, [], [])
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


def test_no_remote_workers_adaptive_state_overwrites_anothers():
    with bare_worker(Clock, workers=2) as worker:
        plan, shared = worker.setup.plan, worker.setup.shared
    servers = [ParameterServer(plan, slot, shared) for slot in range(2)]
    replicas = [Replica(plan, slot, servers[slot].reply(True), shared.moments.read(slot)) for slot in range(2)]
    for slot, (server, replica) in enumerate(zip(servers, replicas, strict=True)):
        replica.store.adaptive.add("truncations", 1 + slot)
        adapted = replica.store.adaptive.take()
        server.enter(WorkerUpdate(0.0, shared.counters.row(slot).copy(), [], None, adapted, None, [], []))
    replicas[0].store.adaptive.add("truncations", 10)
    replicas[0].receive(servers[0].reply(True))
    assert (shared.store.adaptive["truncations"], replicas[0].store.adaptive["truncations"]) == (3, 13)
