import contextlib
import functools
import threading

import numpy as np
import pytest
from fakes import Clock

from a3c.envs.actions import ActionCodec
from a3c.envs.batch import EnvBatch
from a3c.envs.handle import EnvHandle
from a3c.envs.observations import TimeStep, observation_parts
from a3c.envs.source import EnvSource
from a3c.envs.threads import ThreadedBatch


@pytest.mark.parametrize("kind", [EnvBatch, ThreadedBatch])
def test_only_the_rows_that_were_sent_an_action_make_a_step(kind):
    source = EnvSource.of(Clock)
    with contextlib.closing(batch_of(kind, source, 3)) as batch:
        batch.send(np.ones((2, 1), np.float32), [2, 0])
        received = batch.receive()
        received += batch.receive() if len(received) < 2 else []
        assert sorted(received) == [0, 2] and [batch.episode(row)[1] for row in range(3)] == [1, 0, 1]
        assert batch.timestep.first.tolist() == [False, True, False]


def test_threads_hand_over_the_rows_that_are_ready_while_another_waits():
    gate = threading.Event()

    class Held(Clock):
        def step(self, action):
            assert self.index or gate.wait(20)
            return super().step(action)

    with contextlib.closing(batch_of(ThreadedBatch, EnvSource.of(Held), 2)) as batch:
        batch.send(np.ones((2, 1), np.float32))
        assert batch.receive() == [1]
        gate.set()
        assert batch.receive() == [0]


def batch_of(kind, source, count):
    handle = EnvHandle(source, 0, 0)
    with handle.env:
        interface = handle.interface()
    timestep = TimeStep.blank(observation_parts(interface.observation, "auto"), ActionCodec(interface.action), count)
    batch = kind(timestep, (), lambda: None)
    batch.open([functools.partial(EnvHandle, source, index, index) for index in range(count)])
    batch.begin()
    return batch
