"""Starting sooner: workers that are spawned before their job is known, and imports without the collector."""

import gc
import os
import socket
import threading
import weakref

import pytest
from fakes import Clock
from support import QUICK, children_of, column, train_spawned, wait_until

import a3c
from a3c.backends import LocalBackend
from a3c.backends.child import collector_paused

pytestmark = pytest.mark.spawned


@pytest.fixture(autouse=True)
def roomy_machine(monkeypatch):
    monkeypatch.setattr("a3c.config.machine.usable_cores", lambda: 2)
    monkeypatch.setattr("a3c.config.machine.free_memory", lambda: 2**34)


class TellsItsProcess(Clock):
    def step(self, action):
        return *super().step(action)[:4], {"pid": os.getpid()}


@pytest.mark.slow
def test_the_early_process_becomes_the_worker_and_outlives_the_thread_that_started_the_run(monkeypatch):
    early, probe = [], LocalBackend.probe
    monkeypatch.setattr(LocalBackend, "probe", lambda *given: early.extend(children_of()) or probe(*given))
    trainer = a3c.Trainer(TellsItsProcess, seconds=4, info_keys=["pid"], max_restarts=0, **QUICK)
    socket.setdefaulttimeout(0.5)  # as programs with web envs do
    try:
        (starter := threading.Thread(target=trainer.start)).start()
        starter.join()
        result = trainer.wait()
    finally:
        socket.setdefaulttimeout(None)
    assert result.stop_reason == "seconds" and result.updates
    assert set(column(result.run_dir, "pid")) == {process.pid for process in early}


def test_a_refused_run_leaves_no_process_or_thread(capfd):
    threads = set(threading.enumerate())
    with pytest.raises(a3c.ConfigError, match=r"(?i)td3"):
        train_spawned(Clock, "td3")
    assert not children_of() and capfd.readouterr().err == ""
    wait_until(lambda: set(threading.enumerate()) <= threads)


def test_pausing_the_collector_loses_no_garbage_and_thaws_nothing():
    class Cycle:
        def __init__(self):
            self.itself = self

    with collector_paused():
        garbage = weakref.ref(Cycle())
    gc.collect()
    assert gc.isenabled() and garbage() is None
    kept = Cycle()
    gc.freeze()
    frozen = weakref.ref(kept)
    del kept
    try:
        with collector_paused():
            pass
        gc.collect()
        assert frozen() is not None
    finally:
        gc.unfreeze()
