"""The pool of earlier snapshots, and the policy that self-play hands back."""

from pathlib import Path

import numpy as np
import pytest
import torch
from games import Nim
from support import bare_worker, checkpoint, train_inline, train_spawned

import a3c
from a3c.runtime import selection, self_play


def pooled_steps(run_dir):
    return [snapshot["steps"] for snapshot in checkpoint(run_dir)["training"]["pool"]]


def test_the_pool_stays_small_and_spread_over_the_run():
    pool = ()
    for steps in range(2000, 1_000_001, 2000):
        pool = self_play.with_snapshot(pool, {"steps": steps})
    gaps = np.diff([0, *(snapshot["steps"] for snapshot in pool)])
    assert len(pool) == 16 and gaps.sum() == 1_000_000 and gaps.max() < 2.5 * gaps.mean()


def test_games_are_shared_between_the_present_weights_snapshots_and_tests():
    with bare_worker(Nim, "ppo") as worker:
        for _ in range(12):
            worker.turn()
        lineups = worker.loop.collector._runner.envs._draw_lineup
        drawn = [lineups(0) for _ in range(1000)]
    tests = [lineup for lineup in drawn if lineup.scored_seat is not None]
    assert len(tests) == 100 and sum(lineup.scored_seat for lineup in tests) == 50
    assert all(len(lineup.opponents) == 2 for lineup in tests)  # so nothing is learned from them
    assert sum(len(lineup.opponents) == 1 for lineup in drawn) == pytest.approx(900 * self_play._POOL_SHARE, rel=0.2)
    past = lineups._past._model.state_dict()
    pool = [each["weights"].values() for each in lineups._pool]
    assert sum(all(map(torch.equal, past.values(), weights, strict=True)) for weights in pool) == 1


def test_a_resumed_run_plays_the_snapshots_of_before(monkeypatch):
    first = train_inline(Nim, steps=5000)
    before, played, restore = pooled_steps(first.run_dir), set(), a3c.Policy._restore

    def spying(policy, snapshot, *remedy):
        played.add(snapshot["steps"])
        restore(policy, snapshot, *remedy)

    monkeypatch.setattr(a3c.Policy, "_restore", spying)
    a3c.resume(first.run_dir, env=Nim, steps=9000, quiet=True)
    assert len(before) == 2 and pooled_steps(first.run_dir)[:2] == before and played > set(before)


@pytest.mark.slow
def test_a_restarted_worker_goes_on_with_the_pool():
    class Fragile(Nim):
        moves = 0

        def move(self, action):
            Fragile.moves += 1
            if Fragile.moves > 4000 and not Path("failed").exists():
                Path("failed").touch()
                raise RuntimeError("once")
            super().move(action)

    result = train_spawned(Fragile, steps=7000)
    steps = pooled_steps(result.run_dir)
    assert result.restarts == 1 and len(steps) == 3 and np.diff(steps).min() >= 2000


@pytest.mark.parametrize(("last_has_learned", "chosen_step"), [(True, None), (False, 7)])
def test_a_snapshot_replaces_the_last_weights_only_if_it_beats_them(monkeypatch, last_has_learned, chosen_step):
    """The challenger is entered whatever it scored against random moves."""
    other = checkpoint(train_inline(Nim, "ppo", steps=1 if last_has_learned else 8000).run_dir) | {"steps": 7}
    monkeypatch.setattr(selection, "challengers", lambda *_: [other])
    result = train_inline(Nim, "ppo", steps=8000 if last_has_learned else 100, eval_every=10**9)
    best = checkpoint(result.run_dir, "best")
    assert best["steps"] == (chosen_step or result.steps)
    assert result.evaluation.wins > 0.8 and len(result.evaluation.returns) == 100  # against random moves again
