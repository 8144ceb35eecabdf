"""The loop in the caller's process that watches the children and keeps the records."""

import contextlib
import functools
import math
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from a3c.errors import Error
from a3c.files import duration
from a3c.hogwild.state import PLAYED, STEPS, UPDATES, Phase
from a3c.loggers import Progress
from a3c.loggers.terminal import progress_line
from a3c.runtime.calls import EnvCalls
from a3c.runtime.clock import Clock
from a3c.runtime.evaluator import Evaluator, last_evaluation_seconds
from a3c.runtime.launcher import (
    Called,
    Chosen,
    Episode,
    Evaluated,
    Failed,
    Finished,
    Launcher,
    Message,
    MetricSums,
    Pooled,
    Ready,
    TaskFactory,
)
from a3c.runtime.pool import WorkerPool
from a3c.runtime.recorder import Recorder
from a3c.runtime.self_play import Pool, with_snapshot
from a3c.runtime.setup import Setup
from a3c.runtime.stats import RunStats, time_shares
from a3c.runtime.summary import advice, closing_lines, verdict_data
from a3c.runtime.verdict import Verdict, verdict
from a3c.runtime.worker import TrainingTask
from a3c.storage.checkpoints import Checkpoint, deserialise
from a3c.storage.run_folder import BEST, CANDIDATE

_PROGRESS_SECONDS = 0.25
# For a worker to finish its step and close its envs: at a normal end, and after a signal or an error.
_LEAVING_SECONDS, _HURRIED_SECONDS = 30.0, 4.0
_CALLBACK_SECONDS = 30.0  # and for loggers
_NO_EPISODE_SECONDS = 120.0
_MOST_DROPPED = 50  # updates in a row
_OVERTIME_SECONDS = 10.0  # past its bound, for the last evaluation's env to finish a step


class _Every:
    """Due once an interval, counted from the last time that it was: nothing is ever caught up."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._last = seconds, time.monotonic()

    def due(self) -> bool:
        if due := time.monotonic() - self._last >= self._seconds:
            self._last = time.monotonic()
        return due


class Supervisor:
    def __init__(self, setup: Setup, launcher: Launcher) -> None:
        self._setup, self.plan, self._counters = setup, setup.plan, setup.shared.counters
        self.folder, self._clock = setup.folder, Clock()
        self._stats = RunStats(setup.plan, self._counters, setup.training, self._clock)
        self._evaluation, self._candidate = setup.evaluation, setup.candidate  # see selection.py
        self._score = setup.evaluation.mean if setup.evaluation else None  # of best.pt
        if setup.training and "history" not in setup.training:
            self._stats.history.read_log(setup.folder.path)
        self._snapshots: Pool = tuple(setup.training.get("pool", ()))  # self-play's opponents
        self._why_chosen: str | None = None
        self._evaluating = setup.run.eval_every is not None  # until the evaluator is given up
        self._launcher = launcher
        self.calls = EnvCalls(setup.shared.mailbox, setup.plan.workers, setup.training.get("env_calls", ()))
        self._pool = WorkerPool(setup.plan, setup.shared, launcher, self._task)
        self._recorder = Recorder(setup)
        self._snapshot_lock = threading.Lock()
        self._requested: str | None = None
        self._last_snapshot: Checkpoint | None = None  # once the shared memory is released
        self.hurried = False  # children get no more time to leave
        self.met_keyboard_interrupt = False
        self.in_child = False  # whether this thread may be inside a child's code, which only an exception would end
        self._showing = _Every(_PROGRESS_SECONDS)
        self.notes: list[str] = []
        self.reason, self.verdict = "", Verdict()
        self.checkpoint: Path | None = None  # which holds the policy, once the run has ended
        self.error: BaseException | None = None
        self.progress = self._progress()

    def request_stop(self, reason: str = "stopped") -> None:
        """Safe from any thread, and from a signal handler."""
        if self._requested != "interrupted":
            self._requested = reason
        counters = getattr(self, "_counters", None)
        if reason == "interrupted" and counters and counters.phase == Phase.LAST_EVALUATION:
            counters.phase = Phase.OVER  # which the evaluator sees at its next step, even if it has this thread

    def run(self) -> None:
        """The whole run. A failure is left in `error`, after the checkpoint."""
        with contextlib.ExitStack() as stack:
            stack.callback(self._release)
            self._each_of(self._begin, self._see_workers_off, self._save_all, self._evaluate_last)
            while self.reason == "target" and self._falls_short():
                if self.error or self._requested:
                    self.reason = self._requested or self.reason
                    break
                self._each_of(self._go_on, self._see_workers_off, self._save_all, self._evaluate_last)
            # The children's processes take a moment to exit, in which the last records are written.
            self._each_of(self._close_records, self._launcher.close)

    def snapshot(self) -> Checkpoint:
        with self._snapshot_lock:
            if self._last_snapshot:
                return self._last_snapshot
            setup = self._setup
            setup.policy._pull(setup.shared)
            return setup.policy._checkpoint(self._counters.total(STEPS))

    def _release(self) -> None:
        """Of all that holds shared memory, at once: a `Trainer` or a `Progress` may keep this object for long."""
        self._clock.close()
        self.folder.release()
        self._last_snapshot = self.snapshot()
        with self._snapshot_lock:
            del self._setup, self._counters, self._stats, self._candidate, self._launcher, self._pool, self._recorder

    def _task(self, slot: int, life: int) -> TaskFactory:
        if slot == self.plan.evaluator:
            return functools.partial(Evaluator, self.plan, life, self._candidate, self._stats.seconds())
        return functools.partial(
            TrainingTask, self.plan, slot, life, calls=self.calls.launching(slot), pool=self._snapshots
        )

    def _each_of(self, *stages: Callable[[], None]) -> None:
        """A stage runs even if the one before has failed."""
        for stage in stages:
            try:
                stage()
            except KeyboardInterrupt:
                self.met_keyboard_interrupt = True
                self.request_stop("interrupted")
                self.reason = self.reason or "interrupted"
            except BaseException as error:
                self.error = self.error or error

    def _begin(self) -> None:
        stats = self._stats
        self._recorder.say(self._setup.headline)
        for note in self._setup.notes:
            self._note(note)
        on_target = stats.meets_target() and not self._falls_short()
        if already := ("target" if on_target else stats.limit_reached()):
            self.reason = already
            self._note("This run had already reached its limit. To go on, resume it with a higher one.")
        else:
            self._train()

    def _falls_short(self) -> bool:
        """Whether the chosen policy's score keeps the run from ending at its target.

        The weights change while the episodes that meet the target are played, and may have collapsed since.
        """
        run, score = self._setup.run, self._score
        if not self._evaluating:
            return False
        if run.least_evaluation is not None:
            return score is None or score < run.least_evaluation
        same_task = self.plan.evaluates_training_env and self._returns_measure_progress()
        return same_task and score is not None and run.target_return is not None and score < run.target_return

    def _returns_measure_progress(self) -> bool:
        """A curriculum changes the task, so its returns do not."""
        return self.plan.returns_measure_skill and not self.calls.history.calls

    def _go_on(self) -> None:
        """Training has met the target, but the chosen policy falls short."""
        least = self._setup.run.least_evaluation
        wanted = "as much" if least is None else f"{least:g} (least_evaluation)"
        self._note(f"Training met the target, but the policy did not score {wanted}, so it went on.")
        self._stats.reopen()
        self.reason, self._counters.phase = "", Phase.TRAINING
        self._train()

    def _train(self) -> None:
        run, stats = self._setup.run, self._stats
        self._score = self._evaluation = self._why_chosen = None
        self._recorder.saver.set_best_aside(self._counters.total(STEPS))  # from now on, the last weights stand
        self._counters.seconds = stats.seconds()
        for slot in range(self.plan.evaluator):
            self._pool.launch(slot)
        saving = _Every(run.checkpoint_every)
        under_way, work_before = False, self._work()
        while not self.error:
            self._attend()
            if not under_way and (under_way := self._work() > work_before):
                self._show()
                self._ensure_evaluator()  # only now, so that its start does not compete with the first rollout
            if not threading.main_thread().is_alive():  # the program is ending without having waited
                self.request_stop("interrupted")
            if reason := self._requested or stats.limit_reached():
                self.reason = reason
                return
            if not stats.episodes and stats.seconds() > _NO_EPISODE_SECONDS:
                self._note_no_episode()
            if saving.due():
                self._save(last=False)
                self._save_replay(last=False)

    def _work(self) -> int:
        """Updates; or steps, where learners wait out a warm-up that evaluations should cover."""
        return self._counters.total(STEPS if self.plan.learners else UPDATES)

    def _see_workers_off(self) -> None:
        self._counters.phase = Phase.STOPPING
        if self._pool.ever_launched(0):
            self._ensure_evaluator()
            self._see_off(list(range(self.plan.evaluator)))
        self.calls.settle()
        if 0 < self._stats.dropped_in_a_row == self._stats.totals.counts.get("skipped") and not self._requested:
            self._fail_for_dropped_updates()

    def _save_all(self) -> None:
        if self._pool.ever_launched(0):
            self._stats.stop_clock()
            self._recorder.log("episodes", self._stats.episode_rows(everything=True))
            self._recorder.log("metrics", self._stats.metrics_rows(everything=True))
            self._save(last=True)
            self._save_replay(last=True)

    def _evaluate_last(self) -> None:
        pool, evaluator = self._pool, self.plan.evaluator
        if pool.ever_launched(0) and self._wants_evaluation():
            recent = self._stats.recent_returns
            self._setup.shared.training_return.array[:] = sum(recent) / len(recent) if recent else math.nan
            self._counters.phase = Phase.LAST_EVALUATION
            self._ensure_evaluator()
            self._await_evaluator()
            self._save(last=True)  # so that a resume keeps the last evaluation's row
        self._counters.phase = Phase.OVER
        if evaluator in pool.alive():  # it has nothing left to report
            pool.dismiss(evaluator)
        self._see_off([evaluator])

    def _ensure_evaluator(self) -> None:
        if self._wants_evaluation() and self.plan.evaluator not in self._pool.alive():
            self._pool.launch(self.plan.evaluator)

    def _await_evaluator(self) -> None:
        """It keeps to its bound by itself, unless one step of its env takes too long."""
        pool, slot, counters, recorder = self._pool, self.plan.evaluator, self._counters, self._recorder
        bound, before = last_evaluation_seconds(self.plan.run, self._stats.seconds()), counters.total(PLAYED)
        began = ready_at = self._clock.now()

        def tell() -> None:
            played, waited = counters.total(PLAYED) - before, duration(self._clock.now() - began)
            recorder.status(
                f"Last evaluation: {played:,} steps in {waited}, of at most {duration(bound)}. Ctrl-C skips it."
            )

        self._clock.on_tick = tell  # on the clock's thread, since this one may be the evaluator's too
        try:
            while slot in pool.alive() and self._wants_evaluation():
                self._attend()
                if not pool.is_ready(slot):
                    ready_at = self._clock.now()
                elif self._clock.now() - ready_at > bound + _OVERTIME_SECONDS and slot in pool.alive():
                    pool.dismiss(slot)
        finally:
            self._clock.on_tick = None

    def _see_off(self, slots: list[int]) -> None:
        """Waits for these children to end, and makes them if they are slow."""
        since = self._clock.now()
        while staying := set(slots) & set(self._pool.alive()):
            self._attend()
            hurried = self.error or self._requested == "interrupted"
            if not self._recorder.has_room:  # their last rows are still to be read
                since = self._clock.now()
            elif self.hurried or self._clock.now() - since > (_HURRIED_SECONDS if hurried else _LEAVING_SECONDS):
                for slot in staying:
                    self._pool.dismiss(slot)

    def _wants_evaluation(self) -> bool:
        return self._evaluating and not self.error and self._requested != "interrupted"

    def _attend(self) -> None:
        self.in_child = not self.plan.traits.interruptible
        try:
            messages = self._launcher.poll(self._recorder.has_room)
        finally:
            self.in_child = False
        for slot, message in messages:
            self._handle(slot, message)
        if rows := self._stats.episode_rows(everything=False):
            self._recorder.log("episodes", rows)
        self._counters.seconds = self._stats.seconds()
        self._pool.watch()
        self.error = self.error or self._recorder.error
        if self._showing.due():
            self._show()

    def _progress(self) -> Progress:
        return self._stats.progress(self.request_stop, self.calls.call)

    def _show(self) -> None:
        for warning in list(self._recorder.warnings):
            self._note(warning)
        self.progress = self._progress()
        self._recorder.show(self.progress)
        if not self._clock.on_tick:
            self._recorder.status(progress_line(self.progress, self._stats.evaluation_step))

    def _handle(self, slot: int, message: Message) -> None:
        stats, pool = self._stats, self._pool
        match message:
            case Episode():
                stats.add_episode(message)
            case MetricSums():
                stats.add_metrics(message)
                self._recorder.log("metrics", stats.metrics_rows(everything=False))
                if stats.dropped_in_a_row >= _MOST_DROPPED:
                    self._fail_for_dropped_updates()
            case Ready():
                pool.ready(slot)
                if slot < self.plan.workers:
                    stats.worker_began(slot, message.time)
            case Evaluated():
                self._recorder.log("evaluations", [stats.evaluation_row(message)])
                if message.candidate:
                    self._candidate = deserialise(message.candidate)
                    self._recorder.saver.keep(CANDIDATE, message.candidate)
                if message.capped:
                    self._note(
                        "An evaluation episode did not end and was cut short. "
                        "Give the env a time limit, or raise eval_max_steps."
                    )
            case Chosen():
                self._evaluation, self._why_chosen = message.report, message.note
                if message.checkpoint:
                    self._score = message.report.mean
                    self._recorder.saver.keep(BEST, message.checkpoint)
            case Pooled():
                self._snapshots = with_snapshot(self._snapshots, deserialise(message.snapshot))
            case Called():
                self.calls.answered(slot, message)
            case Finished():
                pool.finished(slot)
            case Failed():
                pool.finished(slot)
                self._recover(slot, message)

    def _fail_for_dropped_updates(self) -> None:
        self.error = self.error or Error(
            f"nothing is being learned: the last {self._stats.dropped_in_a_row:,} updates were all dropped, because "
            "their loss or its gradient was not finite. Look for a division, logarithm or square root in your own "
            "network or loss; otherwise lower learning_rate, and leave rewards and observations normalised."
        )

    def _recover(self, slot: int, failure: Failed) -> None:
        # A signal may have reached the whole process group; and an evaluator that was sent home is no fault.
        if self._requested == "interrupted" or self._counters.phase == Phase.OVER:
            return
        account = f"At step {self._counters.total(STEPS):,}, {self._pool.account(slot, failure)}"
        self._recorder.fault(f"{account}\n{failure.traceback}")
        last_needed = Phase.LAST_EVALUATION if slot == self.plan.evaluator else Phase.TRAINING
        if self.error:
            return
        if self._counters.phase > last_needed:
            self._note(f"{account}, while the run was ending.")
        elif slot == self.plan.evaluator and (self._pool.is_dismissed(slot) or self._pool.replace(slot, failure)):
            self._evaluating = False
            self._note(f"{account}. The run goes on without evaluations; faults.log has more.")
        elif slot != self.plan.evaluator and (error := self._pool.replace(slot, failure)):
            self.error = error
        else:
            self._stats.restarts += 1
            self._recorder.say(f"{account}; restarted.")

    def _save(self, last: bool) -> None:
        state = self._stats.state() | {"env_calls": list(self.calls.history.calls), "pool": list(self._snapshots)}
        self._recorder.save_latest(lambda: self._setup.with_training(self.snapshot(), state), last)

    def _save_replay(self, last: bool) -> None:
        replay, wanted = self._setup.shared.replay, self.plan.agent.replay
        if replay is not None and wanted and wanted.saved:
            self._recorder.saver.replay(replay, last)

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
            self._recorder.say(f"Note: {note}")

    def _note_no_episode(self) -> None:
        advice = " If the env never ends by itself, wrap it in gymnasium.wrappers.TimeLimit."
        limited = self.plan.spec.interface.time_limit or self.plan.kind != "single"
        self._note("No episode has finished, so there is no return to report." + ("" if limited else advice))

    def _judged(self) -> Verdict:
        normalizer = self.plan.spec.preprocessor().normalizer
        normalizer.set(self._setup.shared.moments.merged())
        judge_returns = self.reason != "target" and self._returns_measure_progress()
        return verdict(self._stats.history, self._evaluation, self.plan, normalizer, judge_returns)

    def _close_records(self) -> None:
        self.calls.close()
        stats, run = self._stats, self._setup.run
        reason = "error" if self.error else self.reason
        if reason not in ("error", "interrupted") and not stats.episodes:
            self._note_no_episode()
        for key in run.info_keys if stats.episodes > self._setup.training.get("episodes", 0) else ():
            if key not in stats.keys_seen:
                self._note(f"The env never put {key!r} in its info, so that column is empty.")
        if self._why_chosen:
            self._note(self._why_chosen)
        if stale := stats.stale_gradients:
            self._note(f"{stale:,} gradients came too late and were dropped. If that is many, raise max_lag.")
        if skipped := stats.totals.sums.get("skipped"):
            self._note(f"{skipped:,.0f} updates were dropped, because their loss or its gradient was not finite.")
        patience = 1.0 if self._requested == "interrupted" else _CALLBACK_SECONDS
        self._recorder.finish_logs(patience)
        self._recorder.saver.close()
        self._show()
        progress = self.progress
        summary: dict[str, Any] = {
            name: getattr(progress, name)
            for name in ("steps", "updates", "episodes", "seconds", "mean_return", "restarts")
        }
        summary |= {
            "stop_reason": reason,
            "best_evaluation": self._score,
            "stale_gradients": stale,
            "notes": self.notes,
        }
        summary |= {"time_shares": time_shares(stats.totals), "advice": advice(self.plan, stats.totals)}
        self.verdict = self._judged()
        self._recorder.finish_files(summary | verdict_data(self.verdict))
        self.checkpoint = self._recorder.saver.policy_file
        lines = closing_lines(reason, progress, self.verdict, self.plan, stats, self.folder, self.checkpoint)
        self._recorder.finish_screen(lines, patience)
        self.error = self.error or self._recorder.error
