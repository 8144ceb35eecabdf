"""Ways to start runs, and to look at what they leave."""

import contextlib
import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from fakes import Clock, Dial

import a3c
from a3c.agents.a3c import with_advantages
from a3c.config.algorithms import ALGORITHMS
from a3c.planning import NewRun
from a3c.runtime import process_state
from a3c.runtime.worker import TrainingTask

ROOT = Path(__file__).parents[1]
QUICK = {"seed": 1, "workers": 1, "eval_every": None, "quiet": True}


def light(name):
    """An algorithm by name, with few updates if it is one whose updates would take most of a test's time."""
    return ALGORITHMS[name](learners=1, updates_per_step=0.125, batch_size=32) if name in ("sac", "td3") else name


def simplest_env(algorithm):
    return Clock if algorithm == "dqn" else Dial


def train_inline(env, algorithm="a3c", **settings):
    return a3c.train(env, algorithm, **{**QUICK, "backend": "inline", **settings})


def train_spawned(env, algorithm="a3c", **settings):
    return a3c.train(env, algorithm, **{**QUICK, **settings})


@contextlib.contextmanager
def bare_worker(env, algorithm="a3c", **settings):
    """A real worker on real shared state, whose turns the test takes."""
    setup = NewRun(env, algorithm, {**QUICK, "backend": "inline", **settings}).set_up(contextlib.ExitStack())
    messages = []
    setup.folder.release()
    outbox = SimpleNamespace(send=messages.append, full=False)
    with process_state.preserved(), contextlib.closing(TrainingTask(setup.plan, 0, 0, setup.shared, outbox)) as worker:
        yield SimpleNamespace(turn=worker.turn, loop=worker.loop, setup=setup, messages=messages)


def rows(run_dir, name="episodes"):
    with open(Path(run_dir) / f"{name}.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def column(run_dir, key, name="episodes"):
    return [float(row[key]) for row in rows(run_dir, name) if row[key]]


def read_json(run_dir, name):
    return json.loads((Path(run_dir) / f"{name}.json").read_text())


def checkpoint(run_dir, which="latest"):
    return torch.load(Path(run_dir) / "checkpoints" / f"{which}.pt", weights_only=True)


def tensors_in(data):
    if isinstance(data, dict):
        return [tensor for value in data.values() for tensor in tensors_in(value)]
    return [data] if isinstance(data, torch.Tensor) else []


def all_finite(data):
    tensors = tensors_in(data)
    return bool(tensors) and all(tensor.isfinite().all() for tensor in tensors)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"}


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def start_python(*arguments):
    """In a process group of its own, as a shell would start it."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, start_new_session=True, **pipes)


def run_python(*arguments):
    with start_python(*arguments) as process:
        output, errors = process.communicate(timeout=200)
    assert process.returncode == 0, errors
    return output


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def children_of(pid=None):
    """Less multiprocessing's resource tracker and fork server, which live as long as their parent does."""

    def forked(process):
        return process and "forkserver" in str(process.cmdline())

    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with contextlib.suppress(psutil.Error, OSError):  # Wine lists one that has ended, but has no name for it
            is_server = forked(process) and not forked(process.parent())  # its children have its command line
            is_helper = is_server or "resource_tracker" in str(process.cmdline())
            if process.name() and is_running(process) and not is_helper:
                found.append(process)
    return found


def learner_beside(worker):
    """A real learner, on the shared state of a `bare_worker`."""
    return TrainingTask(worker.setup.plan, 1, 0, worker.setup.shared, SimpleNamespace(send=id, full=False)).loop


@contextlib.contextmanager
def bare_learner(env, algorithm, **settings):
    """A real learner, and a batch from the replay that a sampler's warm-up has filled."""
    with bare_worker(env, algorithm, **settings) as worker:
        for _ in range(algorithm.warmup_steps):
            worker.turn()
        learner = learner_beside(worker)
        drawn = worker.setup.shared.replay.sample(algorithm.batch_size, np.random.default_rng(0))
        (batch,) = learner._transitions.minibatches(drawn, algorithm.batch_size, 0.9, "raw", torch.device("cpu"))
        yield SimpleNamespace(loop=learner, batch=batch)


def spy_on_gradients(worker):
    """A list that receives the gradients of each push, by name."""
    seen, store, model = [], worker.loop.store, worker.loop.model
    push = store.push

    def spying(local, part, *arguments):
        if part == "actor":
            seen.append({name: each.grad.clone() for name, each in model.named_parameters() if each.requires_grad})
        return push(local, part, *arguments)

    store.push = spying
    return seen


def advantaged(loop, rollout):
    return with_advantages(rollout, loop.config.gamma, loop.config.gae_lambda)


def collect(loop):
    return loop.collector.collect(loop.choose)


def learn(loop, rollout):
    loop.learn(loop.recipe.advantages(advantaged(loop, rollout)))


def follow(remedy, attempt, wrong, *mended):
    """`attempt(wrong)` is refused with the `remedy`, and succeeds with each of the ways to follow that."""
    with pytest.raises(a3c.Error, match=remedy):
        attempt(wrong)
    for each in mended:
        attempt(each)


def trains(settings):
    """For `follow`. No worker may fail on the way."""
    assert train_inline(**{"env": Dial, "steps": 16, "envs_per_worker": 2, "max_restarts": 0} | settings).steps >= 16
