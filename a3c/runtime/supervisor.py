"""The loop in the caller's process that watches the children and keeps the records."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any

from a3c.hogwild.board import STEPS, UPDATES, Phase
from a3c.records.checkpoints import Checkpoint
from a3c.records.recorder import Recorder
from a3c.runtime import process_state
from a3c.runtime.closing import advice, closing_lines
from a3c.runtime.crew import Crew
from a3c.runtime.hindsight import Hindsight
from a3c.runtime.launchers import launcher_of
from a3c.runtime.ledger import Ledger, time_shares
from a3c.runtime.messages import Episode, Evaluated, Failed, Finished, Message, Metrics, Ready
from a3c.runtime.roles import Launcher
from a3c.runtime.setup import Setup
from a3c.runtime.shared import checkpoint_of
from a3c.settings.run import EPISODE_COLUMNS

_PROGRESS_SECONDS, _METRICS_SECONDS = 0.25, 2.0
# For a worker to finish its step and close its envs: at a normal end, and after a signal or an error.
_LEAVING_SECONDS, _HURRIED_SECONDS = 30.0, 4.0
_CALLBACK_SECONDS = 30.0
_NO_EPISODE_SECONDS = 120.0
_LENGTH = EPISODE_COLUMNS.index("length")


class _Every:
    """Due once an interval, counted from the last time that it was: nothing is ever caught up."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._last = seconds, time.monotonic()

    def due(self) -> bool:
        if due := time.monotonic() - self._last >= self._seconds:
            self._last = time.monotonic()
        return due


class Supervisor:
    def __init__(self, setup: Setup, here: Launcher) -> None:
        self._setup, self.plan, self._board = setup, setup.plan, setup.shared.board
        self.folder = setup.folder.path
        self._ledger = Ledger(setup.plan, self._board, setup.training, setup.best)
        self._launcher = launcher_of(setup.plan, here)
        self._crew = Crew(setup.plan, setup.shared, self._launcher, self._ledger)
        self._recorder = Recorder(setup.folder, setup.logs, setup.run, setup.plan.first_step)
        self._inline = setup.run.backend == "inline"
        self._snapshot_lock = threading.Lock()
        envs = self.plan.workers * self.plan.envs_per_worker
        self._hindsight = Hindsight(envs, self.plan.first_step, self.snapshot)
        self._requested: str | None = None
        self._showing = _Every(_PROGRESS_SECONDS)
        self.notes: list[str] = []
        self.reason = ""
        self.error: BaseException | None = None
        self.progress = self._ledger.progress(self.request_stop)

    def request_stop(self, reason: str = "stopped") -> None:
        """Safe from any thread, and from a signal handler."""
        if self._requested != "interrupted":
            self._requested = reason

    def run(self) -> None:
        """The whole run. A failure is left in `error`, after the checkpoint."""
        run = self._setup.run
        with contextlib.ExitStack() as stack:
            stack.callback(self._setup.folder.release)
            if self._inline:
                stack.enter_context(process_state.preserved(run.device, run.eval_device))
            self._each_of(self._begin, self._wind_down)
            while self.reason == "target" and self._ledger.evaluation_falls_short():
                if self.error or self._requested:
                    self.reason = self._requested or self.reason
                    break
                self._each_of(self._go_on, self._wind_down)
            # The children's processes take a moment to exit, in which the last records are written.
            self._each_of(self._close_records, self._launcher.close)

    def snapshot(self) -> Checkpoint:
        setup = self._setup
        with self._snapshot_lock:
            setup.shared.snapshot(setup.model, setup.normalizer)
            return checkpoint_of(self.plan, setup.model, setup.normalizer, self._board.total(STEPS))

    def _each_of(self, *stages: Callable[[], None]) -> None:
        """A stage runs even if the one before has failed."""
        for stage in stages:
            try:
                stage()
            except KeyboardInterrupt:
                self.request_stop("interrupted")
                self.reason = self.reason or "interrupted"
            except BaseException as error:
                self.error = self.error or error

    def _begin(self) -> None:
        ledger = self._ledger
        self._recorder.say(self._setup.headline)
        for note in self._setup.notes:
            self._note(note)
        on_target = ledger.meets_target() and not ledger.evaluation_falls_short()
        if already := ("target" if on_target else ledger.limit_reached()):
            self.reason = already
            self._note("This run had already reached its limit. To go on, resume it with a higher one.")
        else:
            self._train()

    def _go_on(self) -> None:
        """Sampled actions have met the target, but greedy ones fall short."""
        least = self._setup.run.least_evaluation
        self._note(
            f"Training met the target, but no evaluation had scored {least:g} (least_evaluation), so it went on."
        )
        self._ledger.reopen()
        self._hindsight.snapshots.clear()
        self.reason, self._board.phase = "", Phase.TRAINING
        self._train()

    def _train(self) -> None:
        run, ledger = self._setup.run, self._ledger
        for slot in range(self.plan.evaluator):
            self._crew.launch(slot)
        measuring, saving = _Every(_METRICS_SECONDS), _Every(run.checkpoint_every)
        under_way, work_before = False, self._work()
        while not self.error:
            self._attend()
            if not under_way and (under_way := self._work() > work_before):
                self._show()
                self._ensure_evaluator()  # only now, so that its start does not compete with the first rollout
            if not threading.main_thread().is_alive():  # the program is ending without having waited
                self.request_stop("interrupted")
            if reason := self._requested or ledger.limit_reached():
                self.reason = reason
                return
            if measuring.due():
                self._recorder.log("metrics", ledger.metrics_rows())
                if not ledger.episodes and ledger.seconds() > _NO_EPISODE_SECONDS:
                    self._note_no_episode()
            if saving.due():
                self._save()
                self._save_replay(last=False)

    def _work(self) -> int:
        """Updates; or steps, where learners wait out a warm-up that evaluations should cover."""
        return self._board.total(STEPS if self.plan.learners else UPDATES)

    def _wind_down(self) -> None:
        crew, evaluator = self._crew, self.plan.evaluator
        self._board.phase = Phase.STOPPING
        if not crew.ever_launched(0):
            return
        try:
            self._ensure_evaluator()
            self._see_off(list(range(evaluator)))
        finally:
            self._ledger.stop_clock()
            self._recorder.log("episodes", self._ledger.episode_rows(everything=True))
            self._recorder.log("metrics", self._ledger.metrics_rows())
            self._save()
            self._save_replay(last=True)
        if self._wants_evaluation():
            self._board.phase = Phase.LAST_EVALUATION
            self._ensure_evaluator()
            self._await_evaluator()
            best, target = self._ledger.best, self._setup.run.target_return
            missed = self.reason == "target" and best is not None and target is not None and best < target
            if missed and self._hindsight.snapshots and self._wants_evaluation():
                crew.launch(evaluator, self._hindsight.snapshots)
                self._await_evaluator()
            self._save()  # so that a resume keeps the last evaluation's row
        self._board.phase = Phase.OVER
        if evaluator in crew.alive():  # it has nothing left to report
            crew.dismiss(evaluator)
        self._see_off([evaluator])

    def _ensure_evaluator(self) -> None:
        if self._wants_evaluation() and self.plan.evaluator not in self._crew.alive():
            self._crew.launch(self.plan.evaluator)

    def _await_evaluator(self) -> None:
        while self.plan.evaluator in self._crew.alive() and self._wants_evaluation():
            self._attend()

    def _see_off(self, slots: list[int]) -> None:
        """Waits for these children to end, and makes them if they are slow."""
        since = time.monotonic()
        while staying := set(slots) & set(self._crew.alive()):
            self._attend()
            hurried = self.error or self._requested == "interrupted"
            if not self._recorder.has_room:  # their last rows are still to be read
                since = time.monotonic()
            elif time.monotonic() - since > (_HURRIED_SECONDS if hurried else _LEAVING_SECONDS):
                for slot in staying:
                    self._crew.dismiss(slot)

    def _wants_evaluation(self) -> bool:
        return self._setup.run.eval_every is not None and not self.error and self._requested != "interrupted"

    def _attend(self) -> None:
        for slot, message in self._launcher.poll(self._recorder.has_room):
            self._handle(slot, message)
        if rows := self._ledger.episode_rows(everything=self._inline):
            self._recorder.log("episodes", rows)
            if self._setup.run.target_return is not None and self._wants_evaluation():
                self._hindsight.note(self._board.total(STEPS), [row[_LENGTH] for row in rows])
        self._crew.watch()
        self.error = self.error or self._recorder.error
        if self._showing.due():
            self._show()

    def _show(self) -> None:
        self.progress = self._ledger.progress(self.request_stop)
        self._recorder.show(self.progress)

    def _handle(self, slot: int, message: Message) -> None:
        ledger, crew = self._ledger, self._crew
        match message:
            case Episode():
                ledger.add_episode(message)
            case Metrics():
                ledger.add_metrics(message)
            case Ready():
                crew.ready(slot)
                if slot < self.plan.workers:
                    ledger.start_clock(message.time)
            case Evaluated(in_hindsight=True):  # no row, since a log's steps never fall
                if message.checkpoint:
                    ledger.best = message.mean_return
                    self._recorder.save_best(message.checkpoint)
                    self._note(
                        f"The final weights evaluated below the target. Those of step {message.step:,} scored "
                        f"{message.mean_return:.4g}, and went to best.pt."
                    )
            case Evaluated():
                self._recorder.log("evaluations", [ledger.evaluation_row(message)])
                if message.checkpoint:
                    self._recorder.save_best(message.checkpoint)
                if message.capped:
                    self._note(
                        "An evaluation episode did not end and was cut short, so that score cannot be the best. "
                        "Give the env a time limit, or raise eval_max_steps."
                    )
            case Finished():
                crew.finished(slot)
            case Failed():
                crew.finished(slot)
                self._recover(slot, message)

    def _recover(self, slot: int, failure: Failed) -> None:
        # A signal may have reached the whole process group; and an evaluator that was sent home is no fault.
        if self._requested == "interrupted" or self._board.phase == Phase.OVER:
            return
        account = f"At step {self._board.total(STEPS):,}, {self._crew.account(slot, failure)}"
        self._recorder.fault(f"{account}\n{failure.traceback}")
        last_needed = Phase.LAST_EVALUATION if slot == self.plan.evaluator else Phase.TRAINING
        if self.error:
            return
        if self._board.phase > last_needed:
            self._note(f"{account}, while the run was ending.")
        elif error := self._crew.replace(slot, failure):
            self.error = error
        else:
            self._ledger.restarts += 1
            self._recorder.say(f"{account}; restarted.")

    def _save(self) -> None:
        state = self._ledger.state()
        self._recorder.save_latest(lambda: self._setup.with_training(self.snapshot(), state))

    def _save_replay(self, last: bool) -> None:
        replay = self._setup.shared.replay
        if replay is not None and getattr(self.plan.blueprint.algorithm, "save_replay", False):
            self._recorder.save_replay(replay, last)

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
            self._recorder.say(f"Note: {note}")

    def _note_no_episode(self) -> None:
        self._note(
            "No episode has finished, so there is no return to report. If the env never ends by itself, "
            "wrap it in gymnasium.wrappers.TimeLimit."
        )

    def _close_records(self) -> None:
        ledger, run = self._ledger, self._setup.run
        reason = "error" if self.error else self.reason
        if reason not in ("error", "interrupted") and not ledger.episodes:
            self._note_no_episode()
        for key in run.info_keys if ledger.episodes > self._setup.training.get("episodes", 0) else ():
            if key not in ledger.keys_seen:
                self._note(f"The env never put {key!r} in its info, so that column is empty.")
        if stale := ledger.stale_gradients:
            self._note(f"{stale:,} gradients came too late and were dropped. If that is many, raise max_lag.")
        self._show()
        progress = self.progress
        summary: dict[str, Any] = {
            name: getattr(progress, name)
            for name in ("steps", "updates", "episodes", "seconds", "mean_return", "restarts")
        }
        summary |= {
            "stop_reason": reason,
            "best_evaluation": ledger.best,
            "stale_gradients": stale,
            "notes": self.notes,
        }
        summary |= {"time_shares": time_shares(ledger.time_spent), "advice": advice(self.plan, ledger.time_spent)}
        self._recorder.finish_files(summary)
        lines = closing_lines(reason, progress, self.plan, ledger.time_spent, self._setup.folder)
        self._recorder.finish_screen(lines, 1.0 if reason == "interrupted" else _CALLBACK_SECONDS)
        self.error = self.error or self._recorder.error
