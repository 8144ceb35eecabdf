"""The child that trains: a worker, which has envs, or a learner, which has none."""

import contextlib
import time
from typing import Any

import numpy as np
import torch

from a3c.agents.base import Context
from a3c.config.run import ACTIVITIES, Activity
from a3c.data.demonstrations import Demonstrations
from a3c.data.runner import EnvRunner
from a3c.data.statistics import NormalizerUpdater
from a3c.envs.opening import open_batch
from a3c.envs.opponents import FixedOpponent, Lineups
from a3c.hogwild.state import BEAT, EPISODES, STEPS, UPDATES, Phase, SharedState
from a3c.policy import opponent_player
from a3c.runtime import process_state
from a3c.runtime.calls import NO_CALLS, CallTaker, History
from a3c.runtime.launcher import Episode, MetricSums, Outbox, Ready
from a3c.runtime.plan import Plan
from a3c.runtime.self_play import Pool, SelfPlay


class TrainingTask:
    """It builds a private model and the envs, and takes the turns of the agent's loop."""

    def __init__(
        self,
        plan: Plan,
        slot: int,
        life: int,
        shared: SharedState,
        outbox: Outbox,
        calls: History = NO_CALLS,
        pool: Pool = (),
    ) -> None:
        run, agent, device = plan.run, plan.agent, torch.device(plan.device(slot))
        for_process, for_loop, for_envs = plan.seeds(slot, life).spawn(3)
        process_state.prepare(for_process, device)
        self._reporter = reporter = Reporter(plan, slot, shared, outbox)
        random, model = np.random.default_rng(for_loop), agent.model().to(device)
        sizes = plan.workers, plan.workers * plan.rows, plan.first_step, plan.replay_rows, plan.traits.slack
        records = shared.demonstrations
        shown = Demonstrations(records.array, plan.spec.preprocessor()) if records else None
        context = Context(shared, slot, reporter, random, device, *sizes, plan.teacher, shown)
        with contextlib.ExitStack() as held:
            if slot < plan.workers:
                preprocessor = plan.spec.preprocessor()
                indices = range(slot * run.envs_per_worker, (slot + 1) * run.envs_per_worker)
                # 31 bits, because simulators often pass their seed on as a C int.
                seeds = dict(zip(indices, (for_envs.generate_state(len(indices)) >> 1).tolist(), strict=True))
                timestep = preprocessor.timestep(plan.rows)
                lineups: Lineups | None = None
                if plan.self_play:
                    lineups = SelfPlay(plan, slot, shared, outbox, pool, random)
                elif opponent := opponent_player(run.opponent, plan.spec.interface):
                    lineups = FixedOpponent(opponent, plan.agents, plan.rows, random)
                repeatable = plan.traits.repeatable
                envs = open_batch(plan.source, plan.kind, timestep, seeds, run, repeatable, reporter.beat, lineups)
                held.callback(envs.close)
                taker = CallTaker(envs, calls, shared.mailbox, outbox)
                updater = NormalizerUpdater(
                    preprocessor.normalizer, shared.moments, slot, plan.rows, agent.config.gamma
                )
                runner = EnvRunner(envs, preprocessor, updater, reporter, agent.config, random, device, taker.attend)
                self.loop = agent.worker_loop(context, model, runner)
            else:
                self.loop = agent.learner_loop(context, model)
            self._held = held.pop_all()
        reporter.start_clock()
        outbox.send(Ready(time.monotonic()))

    def turn(self) -> bool:
        if self._reporter.stopping():
            return False
        self.loop.turn()
        self._reporter.enter(None)
        return True

    def close(self) -> None:
        self._reporter.flush()
        self._held.close()


_REPORT_SECONDS, _IDLE_SECONDS = 0.25, 0.002
_REPORT_GROWTH = 1.02  # of the run's steps, so that a short run has many reports too


class Reporter:
    """The `Monitor` of a real child: counts go to shared memory, and all else through its outbox."""

    def __init__(self, plan: Plan, slot: int, shared: SharedState, outbox: Outbox) -> None:
        self._teacher, self._adaptive, counters = plan.teacher, shared.store.adaptive, shared.counters
        self._run, self._slot, self._counters, self._outbox = plan.run, slot, counters, outbox
        self._may_sleep = plan.traits.concurrent
        self._row = counters.row(slot).data  # a memoryview is quicker than an array, element by element
        self._metrics, self._report_at = MetricSums(), 0.0
        self._activity: Activity | None = None
        self.start_clock()

    def start_clock(self) -> None:
        self._spent: dict[Activity | None, float] = dict.fromkeys((*ACTIVITIES, None), 0.0)
        self._since = self._reported = time.perf_counter()
        self._cpu = time.process_time()

    def stopping(self) -> bool:
        """Limits are checked here too, so that no worker runs on while the supervisor finds out."""
        while self._outbox.full and self._counters.phase == Phase.TRAINING:  # only a stalled disk gets here
            activity = self._activity
            self.enter("waiting")
            time.sleep(0.05)
            self.beat()
            self.enter(activity)
        run, counters = self._run, self._counters
        return (
            counters.phase != Phase.TRAINING
            or (run.steps is not None and counters.total(STEPS) >= run.steps)
            or (run.episodes is not None and counters.total(EPISODES) >= run.episodes)
        )

    def schedule(self, floor: float, start: float = 0) -> float:
        counters = self._counters
        progress = self._run.progress(counters.total(STEPS), counters.total(EPISODES), counters.seconds)
        return 1 - (1 - floor) * (progress - start) / (1 - start) if progress > start else 1.0

    def enter(self, activity: Activity | None) -> None:
        """None stands for time that is not this worker's: another's turn, where they take turns."""
        now = time.perf_counter()
        self._spent[self._activity] += now - self._since
        self._activity, self._since = activity, now
        grown = activity is None and self._metrics.counts and self._counters.total(STEPS) >= self._report_at
        if (grown or now - self._reported >= _REPORT_SECONDS) and not self._outbox.full:
            self.flush()

    def flush(self) -> None:
        spent: dict[str, float] = {activity: self._spent[activity] for activity in ACTIVITIES}
        self._metrics.seconds = {**spent, "cpu": time.process_time() - self._cpu}
        if self._slot < self._run.workers:
            self._metrics.seconds |= {"sampling": sum(spent.values()), "held_back": spent["waiting"]}
        self._metrics.time, total = time.monotonic(), self._counters.total
        self._metrics.step, self._metrics.updates = total(STEPS), total(UPDATES)
        self._outbox.send(self._metrics)
        self._metrics, self._report_at = MetricSums(), _REPORT_GROWTH * total(STEPS)
        self.start_clock()

    def idle(self) -> None:
        self.enter("waiting")
        self.beat()
        if self._may_sleep:
            time.sleep(_IDLE_SECONDS)

    def beat(self) -> None:
        self._row[BEAT] += 1

    def stepped(self, count: int) -> None:
        self._row[STEPS] += count
        self._row[BEAT] += 1

    def episode(self, env: int, total_reward: float, length: int, info: dict[str, Any]) -> None:
        self._row[EPISODES] += 1
        if self._teacher:
            self._teacher.compare(total_reward, self._adaptive)
        self._outbox.send(
            Episode(time.monotonic(), self._counters.total(STEPS), self._slot, env, total_reward, length, info)
        )

    def updated(self, metrics: dict[str, float]) -> None:
        self._row[UPDATES] += 1
        self._row[BEAT] += 1
        self._metrics.sums.update(metrics)
        self._metrics.counts.update(metrics.keys())
