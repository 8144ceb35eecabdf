"""One contract for the inline, local and Ray back ends; and what only a real two-node cluster can show."""

import os
import socket
from pathlib import Path

import pytest
from clusters import two_nodes
from fakes import Clock, Dial, Exclusive, Faulty, Levels, Sleepy
from games import Nim
from own_code import Net
from support import QUICK, all_finite, checkpoint, column, follow, read_json, train_inline, wait_until

import a3c
from a3c.backends.ray.connection import connected

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))  # for the token
        with two_nodes() as started:
            yield started


@pytest.fixture
def on_ray(nodes):
    return {**QUICK, "backend": "ray", "ray_address": nodes.address}


@pytest.fixture(params=["inline", "local", "ray"])
def back_end(request):
    return request.getfixturevalue("on_ray") if request.param == "ray" else {**QUICK, "backend": request.param}


def adam_steps(run_dir):
    return {entry["step"] for entry in checkpoint(run_dir)["training"]["optimizer"].values()}


@pytest.mark.slow
def test_a_run_of_the_users_own_code_evaluates_and_resumes(back_end):
    """Its classes travel by value, as those of a script or a notebook do."""

    class Local(Net):
        pass

    class Config(a3c.A3C):
        bonus: float = 0.0

    class Mine(a3c.A3CWorker):
        def loss(self, rollout):
            loss, metrics = super().loss(rollout)
            return loss, {**metrics, "bonus": self.config.bonus * isinstance(self.module, Local)}

    settings = {**back_end, "network": a3c.Network(module=Local), "eval_every": 10**9, "eval_episodes": 1}
    first = a3c.train(Dial, Config(bonus=3), worker=Mine, steps=300, **settings)
    assert column(first.run_dir, "mean_return", "evaluations") and not first.restarts
    more = a3c.resume(
        first.run_dir, env=Dial, module=Local, worker=Mine, steps=2 * first.steps, eval_every=None, quiet=True
    )
    assert more.updates > first.updates and set(column(more.run_dir, "bonus", "metrics")) == {3}


@pytest.mark.slow
@pytest.mark.spawned
def test_a_run_counts_evaluates_closes_its_envs_and_resumes(back_end):
    settings = {**back_end, "envs_per_worker": 2, "eval_every": "auto", "eval_episodes": 2}
    first = a3c.train(Exclusive, a3c.A3C(critic_learning_rate=2e-3, rollout_length=16), steps=2000, **settings)
    assert first.stop_reason == "steps" and first.steps >= 2000 and not list(Path().glob("simulator-*"))
    assert adam_steps(first.run_dir) == {first.updates} == {first.steps // 32}  # each gradient once
    assert checkpoint(first.run_dir)["normalizer"]["reward"]["count"] > 0.9 * 2000
    assert first.episodes == len(column(first.run_dir, "step")) == first.steps // 20 * 2
    assert checkpoint(first.run_dir, "best")["evaluation"]["mean_return"] > 0

    more = a3c.resume(first.run_dir, env=Exclusive, episodes=first.episodes + 50, eval_every=None, quiet=True)
    assert more.stop_reason == "episodes" and adam_steps(more.run_dir) == {more.updates} != {first.updates}
    for name, most in (("step", more.steps), ("seconds", more.seconds)):
        logged = column(more.run_dir, name)
        assert logged == sorted(logged) and 0 <= logged[0] < logged[-1] <= most + 0.001


@pytest.mark.slow
def test_a_call_reaches_the_envs(back_end):
    def curriculum(progress):
        progress.call_envs("set_level", 3)

    assert a3c.train(Levels, callbacks=[curriculum], target_return=30, seconds=60, **back_end).stop_reason == "target"


class Belated(Dial):
    """Every training episode meets a target of 0. Evaluations pay once the workers have started `starts` times."""

    def __init__(self, starts, index):
        super().__init__(index=index)
        self.starts = starts

    def step(self, action):
        if self.index == 0 and self.total == 0:
            with open("starts", "a") as file:
                file.write("x")
        observation, _, *rest = super().step(action)
        return observation, float(self.index == 1 and len(Path("starts").read_text()) >= self.starts), *rest


@pytest.mark.slow
def test_a_run_goes_on_past_its_target_until_an_evaluation_bears_it_out(back_end):
    settings = {**back_end, "envs_per_worker": 1, "eval_every": 10**9, "eval_episodes": 1}
    result = a3c.train(Belated, env_kwargs={"starts": 2}, target_return=0, least_evaluation=1, **settings)
    assert (result.stop_reason, result.restarts) == ("target", 0) and "least_evaluation" in result.notes[0]
    assert column(result.run_dir, "mean_return", "evaluations") == [0, 10]
    first, last = column(result.run_dir, "step", "evaluations")
    assert last == result.steps == checkpoint(result.run_dir, "best")["steps"]
    assert sum(step > first for step in column(result.run_dir, "step")) >= 20
    seconds = column(result.run_dir, "seconds")
    assert seconds == sorted(seconds) and seconds[-1] > seconds[-20]


class Overrated(Belated):
    """Every training episode pays 10."""

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward if self.index == 1 else 1.0, *rest


@pytest.mark.parametrize(
    ("given", "scores"),
    [({}, [0, 10]), ({"least_evaluation": 0}, [0]), ({"eval_env": lambda: Belated(2, index=2)}, [0])],
)
def test_by_default_the_policy_must_score_the_target_on_the_same_task(given, scores):
    settings = {"envs_per_worker": 1, "eval_every": 10**9, "eval_episodes": 1, "target_return": 5}
    result = train_inline(lambda index: Overrated(2, index), **settings, **given)
    assert result.stop_reason == "target" and column(result.run_dir, "mean_return", "evaluations") == scores


def test_a_limit_ends_a_run_whose_evaluations_fall_short_and_a_resume_goes_on():
    settings = {"envs_per_worker": 1, "eval_every": 10**9, "eval_episodes": 1, "env_kwargs": {"starts": 4}}
    first = train_inline(Belated, target_return=0, least_evaluation=1, steps=500, **settings)
    assert first.stop_reason == "steps" and column(first.run_dir, "mean_return", "evaluations") == [0, 0, 0]
    more = a3c.resume(first.run_dir, env=Belated, steps=5000, target_return=0, quiet=True)
    assert more.stop_reason == "target" and read_json(more.run_dir, "summary")["best_evaluation"] == 10
    assert "no effect" in train_inline(Dial, least_evaluation=1, steps=10).notes[0]


@pytest.mark.slow
def test_a_failing_env_is_restarted_and_past_the_budget_ends_the_run(back_end):
    with pytest.raises(a3c.WorkerError, match=r"(?s)worker 0 raised RuntimeError.*max_restarts=1.*fakes\.py"):
        a3c.train(lambda index: Faulty("raise", index=index), max_restarts=1, run_dir="run", **back_end)
    assert read_json("run", "summary")["restarts"] == 1 and all_finite(checkpoint("run")["weights"])
    assert checkpoint("run")["steps"] == 2 * 29 * 8


@pytest.mark.slow
@pytest.mark.parametrize("back_end", ["local", "ray"], indirect=True)
def test_an_env_that_keeps_the_gil_from_its_first_step_has_hung_and_is_not_still_starting(back_end):
    with pytest.raises(a3c.WorkerError, match=r"worker 0 hung: no sign of life for 1 s"):
        a3c.train(lambda: Faulty("spin", at=1), envs_per_worker=1, max_restarts=0, env_timeout=1, **back_end)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "algorithm", "target", "steps"),
    [("CartPole-v1", "a3c", 300, 500_000), ("CartPole-v1", "ppo", 300, 500_000), ("Pendulum-v1", "sac", -400, 40_000)],
)
def test_two_nodes_learn(on_ray, env, algorithm, target, steps):
    result = a3c.train(env, algorithm, **{**on_ray, "workers": 2}, target_return=target, steps=steps)
    assert result.stop_reason == "target" and set(column(result.run_dir, "worker")) == {0, 1}


@pytest.mark.slow
def test_stale_gradients_are_dropped_and_counted_and_a_dead_or_hung_actor_is_replaced(on_ray):
    def make(index):
        if index == 0 and Path("died").exists():
            return Faulty("hang", marker="hung", at=200)
        return Faulty("exit", marker="died", at=200, index=index)

    settings = on_ray | {"workers": 2}  # alone, a worker is late only if an answer is
    with a3c.Trainer(make, **settings, envs_per_worker=1, max_lag=0, env_timeout=3, seconds=200) as trainer:
        updates = wait_until(lambda: trainer.progress().restarts == 2 and trainer.progress().updates, 200)
        wait_until(lambda: trainer.progress().updates > updates + 20, 100)
    summary, faults = read_json(trainer.run_dir, "summary"), (trainer.run_dir / "faults.log").read_text()
    assert "worker 0 died" in faults and "worker 0 hung" in faults and summary["stale_gradients"] > 0
    # Each lost actor may have counted an update whose gradient it had not yet handed over, or the reverse.
    assert abs(summary["updates"] - summary["stale_gradients"] - adam_steps(trainer.run_dir).pop()) <= 2


@pytest.mark.slow
def test_the_remedies_for_a_cluster_work(on_ray):
    def trains(changes):
        assert a3c.train(Dial, steps=8, **on_ray | changes).steps >= 8

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        elsewhere = {"ray_address": f"127.0.0.1:{closed.getsockname()[1]}"}
        follow("with its HOST:PORT", trains, elsewhere)
        with connected(on_ray["ray_address"], quiet=True):
            follow("Use device='cpu'", trains, {"device": "cuda"})
            follow("Give both one ray_address", trains, elsewhere, {"device": "cpu"})  # which follows all three


class Placed(Sleepy):
    def __init__(self, index):
        import ray

        super().__init__(0.002)
        if ray.is_initialized():
            with open("places", "a") as places:
                print(index, ray.get_runtime_context().get_node_id(), os.environ["HOME"], file=places)


@pytest.mark.slow
def test_the_run_survives_the_removal_of_a_node_and_uses_the_next(nodes, on_ray):
    def places():
        return [line.split() for line in Path("places").read_text().splitlines()] if Path("places").exists() else []

    settings = {**on_ray, "workers": 2, "envs_per_worker": 1, "max_restarts": 0, "seconds": 250}
    with a3c.Trainer(Placed, **settings) as trainer:
        wait_until(lambda: len(places()) == 2 and trainer.progress().updates > 10)
        assert len({node for _, node, _ in places()}) == 2 and {home for *_, home in places()} == {os.environ["HOME"]}
        nodes.remove_one()
        wait_until(lambda: trainer.progress().restarts == 1, 100)
        updates = trainer.progress().updates
        wait_until(lambda: trainer.progress().updates > updates + 50)
        nodes.add()
        wait_until(lambda: len({node for _, node, _ in places()}) == 3)
    assert trainer.wait().stop_reason == "stopped"
    assert "lost with its node" in (trainer.run_dir / "faults.log").read_text()


@pytest.mark.slow
def test_self_play_keeps_its_pool_and_resumes(back_end):
    first = a3c.train(Nim, "ppo", steps=5000, **back_end)
    pool = checkpoint(first.run_dir)["training"]["pool"]
    more = a3c.resume(first.run_dir, env=Nim, steps=first.steps + 3000, quiet=True)
    assert 0 < len(pool) < len(checkpoint(more.run_dir)["training"]["pool"]) and not more.restarts
    assert set(column(more.run_dir, "won")) == {0, 1}


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "settings"), [("dqn", {"pretraining_updates": 200, "learners": 1}), ("ppo", {})])
def test_a_run_starts_from_demonstrations(back_end, algorithm, settings):
    episodes = a3c.record(lambda _: 1, Clock)
    result = a3c.train(Clock, algorithm, demonstrations=episodes, steps=1600, **settings, **back_end)
    assert result.start_return > 9 and min(column(result.run_dir, "imitation_weight", "metrics")) < 0.5
