"""A worker's line to the run: counters on the board, everything else through its outbox."""

import time
from typing import Any

from a3c.experience.monitor import ACTIVITIES, Activity
from a3c.hogwild.board import BEAT, EPISODES, STEPS, UPDATES, Board, Phase
from a3c.runtime.messages import Episode, Metrics
from a3c.runtime.roles import Outbox
from a3c.settings.run import Run

_REPORT_SECONDS, _IDLE_SECONDS = 0.25, 0.002


class Reporter:
    """The `Monitor` of a real worker."""

    def __init__(self, run: Run, slot: int, board: Board, outbox: Outbox) -> None:
        self._run, self._slot, self._board, self._outbox = run, slot, board, outbox
        self.workers = run.workers or 1
        self._row = board.row(slot).data  # a memoryview is quicker than an array, element by element
        self._metrics = Metrics()
        self._activity: Activity | None = None
        self.start_clock()

    def start_clock(self) -> None:
        self._spent: dict[Activity | None, float] = dict.fromkeys((*ACTIVITIES, None), 0.0)
        self._since = self._reported = time.perf_counter()
        self._cpu = time.process_time()

    def stopping(self) -> bool:
        """Limits are checked here too, so that no worker runs on while the supervisor finds out."""
        while self._outbox.full and self._board.phase == Phase.TRAINING:  # only a stalled disk gets here
            activity = self._activity
            self.enter("waiting")
            time.sleep(0.05)
            self.beat()
            self.enter(activity)
        run, board = self._run, self._board
        return (
            board.phase != Phase.TRAINING
            or (run.steps is not None and board.total(STEPS) >= run.steps)
            or (run.episodes is not None and board.total(EPISODES) >= run.episodes)
        )

    def schedule(self, floor: float) -> float:
        assert self._run.schedule_steps
        return 1 - (1 - floor) * min(1, self._board.total(STEPS) / self._run.schedule_steps)

    def enter(self, activity: Activity | None) -> None:
        """None stands for time that is not this worker's: another's turn, on the inline back end."""
        now = time.perf_counter()
        self._spent[self._activity] += now - self._since
        self._activity, self._since = activity, now
        if now - self._reported >= _REPORT_SECONDS and not self._outbox.full:
            self.flush()

    def flush(self) -> None:
        spent: dict[str, float] = {activity: self._spent[activity] for activity in ACTIVITIES}
        self._metrics.add({**spent, "cpu": time.process_time() - self._cpu})
        if self._slot < (self._run.workers or 0):
            self._metrics.add({"sampling": sum(spent.values()), "held_back": spent["waiting"]})
        self._outbox.send(self._metrics)
        self._metrics = Metrics()
        self.start_clock()

    def idle(self) -> None:
        self.enter("waiting")
        self.beat()
        if self._run.backend != "inline":  # there, the others run only once this turn ends
            time.sleep(_IDLE_SECONDS)

    def beat(self) -> None:
        self._row[BEAT] += 1

    def stepped(self, count: int) -> None:
        self._row[STEPS] += count
        self._row[BEAT] += 1

    def episode(self, total_reward: float, length: int, info: dict[str, Any]) -> None:
        self._row[EPISODES] += 1
        self._outbox.send(Episode(time.monotonic(), self._board.total(STEPS), self._slot, total_reward, length, info))

    def updated(self, metrics: dict[str, float]) -> None:
        self._row[UPDATES] += 1
        self._row[BEAT] += 1
        self._metrics.add(metrics)
