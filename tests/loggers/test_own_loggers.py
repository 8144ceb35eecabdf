import threading

import pytest
from fakes import Clock
from support import QUICK, read_json, rows, train_inline, wait_until

import a3c


class Keeper:
    def __init__(self, before_each=lambda: None):
        self.rows, self.closed, self.threads, self.before_each = [], 0, set(), before_each

    def log(self, table, row):
        self.rows.append((table, dict(row)))
        self.threads.add(threading.current_thread())
        row.clear()  # which harms nobody else
        self.before_each()

    def close(self):
        self.closed += 1


def test_each_logger_gets_every_row_of_the_files_on_a_thread_of_its_own_and_is_closed():
    loggers = Keeper(), Keeper()
    folder = train_inline(Clock, loggers=loggers, steps=400, eval_every=200, info_keys=["absent"]).run_dir
    for logger in loggers:
        for name in ("episodes", "evaluations", "metrics"):
            got = [row for table, row in logger.rows if table == name]
            assert (
                [{key: "" if value is None else str(value) for key, value in row.items()} for row in got]
                == rows(folder, name)
                != []
            )
    assert [logger.closed for logger in loggers] == [1, 1]
    assert len(loggers[0].threads | loggers[1].threads | {threading.current_thread()}) == 3


def test_a_logger_that_raises_is_reported_once_and_training_goes_on(capsys):
    broken = Keeper(lambda: 1 / 0)
    result = train_inline(Clock, loggers=[broken], steps=400, quiet=False)
    assert result.stop_reason == "steps" and len(broken.rows) > result.episodes and broken.closed
    assert capsys.readouterr().out.count("Keeper raised ZeroDivisionError") == len(result.notes) == 1
    assert read_json(result.run_dir, "summary")["notes"] == list(result.notes)


def test_a_stuck_logger_holds_up_nothing_and_its_backlog_is_bounded(monkeypatch):
    monkeypatch.setattr("a3c.runtime.threads.MOST_WAITING_ROWS", 50)
    gate = threading.Event()
    stuck = Keeper(gate.wait)
    with a3c.Trainer(Clock, **QUICK, backend="inline", loggers=stuck, seconds=100) as trainer:
        try:
            wait_until(lambda: len(rows(trainer.run_dir)) > 200)
            assert len(stuck.rows) == 1
        finally:
            gate.set()
    result = trainer.wait()
    assert "missed some episodes" in result.notes[0] and len(stuck.rows) < result.episodes and stuck.closed


@pytest.mark.parametrize("wrong", [Keeper, print])
def test_what_is_no_logger_is_refused(wrong):
    with pytest.raises(a3c.ConfigError, match=r"log\(table, row\) and close"):
        a3c.Trainer(Clock, loggers=[wrong])
