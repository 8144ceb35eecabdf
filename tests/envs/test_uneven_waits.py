"""With `env_threads`, a worker acts on the envs that are ready."""

import time
from pathlib import Path

import pytest
import torch
from fakes import Dial
from support import QUICK, checkpoint, column, light, train_inline, train_spawned, wait_until

import a3c


class Gated(Dial):
    """Env 0 gives no reply while there is a file called "shut". Its episodes are the short ones."""

    def __init__(self, index):
        super().__init__(10 if index else 3, index)

    def step(self, action):
        while not self.index and Path("shut").exists():
            time.sleep(0.01)
        return super().step(action)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
def test_the_others_act_and_learn_while_one_env_waits(algorithm):
    Path("shut").touch()
    with a3c.Trainer(Gated, light(algorithm), env_threads=True, envs_per_worker=3, **QUICK) as trainer:
        wait_until(lambda: trainer.progress().updates > 20)
        held_for = trainer.progress().episodes
        Path("shut").unlink()
        wait_until(lambda: trainer.progress().episodes > held_for + 200)
    lengths = column(trainer.run_dir, "length")
    assert set(lengths[:held_for]) == {10} and set(lengths[held_for:]) == {3, 10}


@pytest.mark.slow
def test_a_hung_env_is_noticed_although_the_others_go_on():
    Path("shut").touch()
    with pytest.raises(a3c.WorkerError, match=r"env 0.*hung.*env_timeout"):
        train_spawned(Gated, env_threads=True, envs_per_worker=2, env_timeout=1, max_restarts=0, seconds=60)


def test_the_inline_back_end_still_repeats_exactly():
    class Jittery(Dial):
        def step(self, action):
            time.sleep(time.perf_counter_ns() % 7 * 1e-4)
            return super().step(action)

    first, second = (checkpoint(train_inline(Jittery, env_threads=True, steps=800).run_dir) for _ in range(2))
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
