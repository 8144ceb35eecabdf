import itertools
import multiprocessing

import numpy as np
import pytest
from fakes import Dial
from gymnasium.spaces import Box
from support import bare_worker, wait_until

import a3c
from a3c.data.replay import Transitions
from a3c.hogwild.arrays import SharedRings

ROW = np.dtype([("observation", np.int64, 2000), ("action", np.int64), ("reward", np.int64), ("next", np.int64, 2000)])


def write_serial_numbers(rings, writer, stop):
    rows = np.zeros(3, ROW)
    for serial in itertools.count(1 + writer, 2):
        for name in ROW.names:
            rows[name] = serial
        rings.append(writer, rows)
        if stop.value:
            return


@pytest.mark.slow
def test_every_sampled_row_agrees_with_itself_while_the_replay_wraps():
    context, rings, random = multiprocessing.get_context("spawn"), SharedRings(2, 16, ROW), np.random.default_rng(0)
    stop = context.RawValue("b", 0)
    writers = [context.Process(target=write_serial_numbers, args=(rings, writer, stop)) for writer in (0, 1)]
    for writer in writers:
        writer.start()
    try:
        wait_until(lambda: len(rings) == 16)
        serials = set()
        while len(serials) < 5000:
            for rows in (rings.sample(8, random), *rings.chunks(4)):
                for name in ROW.names:
                    assert (rows["action"] == rows[name].T).all()
                serials.update(rows["action"].tolist())
    finally:
        stop.value = 1
        for writer in writers:
            writer.join()
    assert {serial % 2 for serial in serials} == {0, 1} and min(serials) > 0


def test_the_replay_keeps_raw_bytes_and_the_true_next_observation():
    class Counter(Dial):
        def __init__(self):
            super().__init__(length=3)
            self.observation_space = Box(0, 255, (16, 16), np.uint8)

        def observe(self):
            return np.full((16, 16), self.time, np.uint8)

    with bare_worker(Counter, a3c.SAC(replay_size=100, n_step=1)) as worker:
        for _ in range(6):
            worker.turn()
    rows, transitions = (
        np.concatenate(list(worker.setup.shared.replay.chunks(4))),
        Transitions(worker.setup.plan.spec.preprocessor()),
    )
    before, after = (transitions.read(rows, side) for side in ("before", "after"))
    assert before.observation[0].dtype == np.uint8 and rows.itemsize < 2 * 256 + 64
    assert (before.observation[0][:, 0, 0, 0].tolist(), after.observation[0][:, 0, 0, 0].tolist()) == (
        [0, 1, 2] * 2,
        [1, 2, 3] * 2,
    )
    assert rows["terminated"].tolist() == [False, False, True] * 2
    np.testing.assert_allclose(after.previous_reward, after.previous_action[:, 0], rtol=1e-6)


def test_a_rows_version_is_fenced_off_from_its_content_for_processors_that_reorder(monkeypatch):
    rings, seen = SharedRings(1, 1, np.dtype([("value", np.int64)])), []
    state = lambda: (int(rings._versions.array[0]), int(rings._rows.array.view(np.int64)[0]))  # noqa: E731
    rings.append(0, np.array([(5,)], rings.row))
    monkeypatch.setattr("a3c.hogwild.arrays.fence", lambda: seen.append(state()))
    rings.append(0, np.array([(6,)], rings.row))
    rings.sample(1, np.random.default_rng(0))
    assert seen == [(0, 5), (0, 6), (2, 6), (2, 6)]


@pytest.mark.parametrize("written", [(100, 100), (130, 370), (100, 20)])
@pytest.mark.parametrize(("recency", "newest_quarter"), [(0, 0.25), (1, 0.5)])
def test_draws_reach_every_row_and_favour_new_ones_as_far_as_asked(written, recency, newest_quarter):
    rings = SharedRings(2, 200, np.dtype([("writer", np.int64), ("age", np.int64)]))
    for writer, count in enumerate(written):
        for age in reversed(range(count)):
            rings.append(writer, np.array([(writer, age)], rings.row))
    rows, held = rings.sample(20_000, np.random.default_rng(0), recency), np.minimum(written, 100)
    assert set(rows.tolist()) == {(writer, age) for writer in (0, 1) for age in range(held[writer])}
    assert rows["writer"].mean() == pytest.approx(held[1] / held.sum(), abs=0.02)
    assert (rows["age"] < held[rows["writer"]] / 4).mean() == pytest.approx(newest_quarter, abs=0.02)
