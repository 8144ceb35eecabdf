"""The evaluator: it plays frozen snapshots, and no worker ever waits for it."""

import contextlib
import math
import time

import torch

from a3c.config.machine import usable_cores
from a3c.envs.atari import covering_seed
from a3c.envs.episodes import Evaluation, Observer, play
from a3c.envs.opening import open_handle
from a3c.hogwild.state import BEAT, PLAYED, STEPS, Phase, SharedState
from a3c.policy import Policy
from a3c.runtime import process_state
from a3c.runtime.best import Judge, score_of
from a3c.runtime.clock import Clock
from a3c.runtime.launcher import Evaluated, Outbox, Ready
from a3c.runtime.plan import Plan
from a3c.storage.checkpoints import Checkpoint, serialise

MACHINE_SHARE = 0.03
LAST_EVALUATION_SECONDS = 30.0  # or a share of the run, if that is more
# A run that must repeat may not read a clock, so it counts steps: one here costs about five of a batch's.
_FIRST_COST, _STEP_COST = 60, 5
_MOST_TOGETHER = 16  # emulators
_IDLE_SECONDS, _LEAST_REST_SECONDS = 0.02, 1.0


def last_evaluation_seconds(judge: Judge, trained: float) -> float:
    """One that decides whether training goes on gets longer, since a cut counts as a miss."""
    return max(LAST_EVALUATION_SECONDS, (1 if judge.decisive else 0.1) * trained)


class Evaluator(Observer):
    def __init__(
        self, plan: Plan, life: int, judge: Judge, trained: float, shared: SharedState, outbox: Outbox
    ) -> None:
        """`trained` is the seconds of training that lie behind the run."""
        run = plan.run
        self._plan, self._judge, self._shared, self._outbox = plan, judge, shared, outbox
        self._row = shared.counters.row(plan.evaluator).data
        self._phase, self._deadline = shared.counters.phase, math.inf  # of the evaluation that is under way
        process_state.prepare(plan.seeds(plan.evaluator, life), torch.device(run.eval_device))
        self._policy = Policy(plan.spec, plan.source.to_data(), run.eval_device)
        # Every evaluation plays the same seeds, so that scores differ only by the policy.
        self._seed = run.seed % 2**30 + 1_000_000
        if plan.eval_source.atari:
            self._seed = covering_seed(self._seed)
        self._handle = open_handle(plan.eval_source, plan.envs, self._seed)
        self._clock = Clock()
        self._run_began = self._clock.now() - trained
        self._duty = MACHINE_SHARE * min(usable_cores(), plan.evaluator)  # other runs may have the other cores
        self._working_since = self._clock.now() - time.process_time()  # starting was its first piece of work
        self._schedule(_FIRST_COST, plan.first_step)
        outbox.send(Ready(time.monotonic()))

    def turn(self) -> bool:
        counters = self._shared.counters
        self._phase = phase = counters.phase
        self._row[BEAT] += 1
        if phase == Phase.LAST_EVALUATION:
            self._conclude()
        elif phase == Phase.TRAINING and counters.total(STEPS) >= self._due_step:
            self._rest(_LEAST_REST_SECONDS)
            if counters.phase == phase:
                self._evaluate()
        elif self._plan.traits.concurrent:
            time.sleep(_IDLE_SECONDS)
            self._working_since += _IDLE_SECONDS
        return phase < Phase.LAST_EVALUATION

    def close(self) -> None:
        self._clock.close()
        self._handle.env.close()

    def interrupts(self) -> bool:
        self._row[BEAT] += 1
        self._row[PLAYED] += 1
        return self._shared.counters.phase != self._phase or self._clock.now() > self._deadline

    def goes_on(self, so_far: Evaluation) -> bool:
        if self._judge.hopeless(so_far):
            return False
        self._rest()
        return True

    def _conclude(self) -> None:
        began, judge = self._clock.now(), self._judge

        def in_time() -> bool:
            self._deadline = began + last_evaluation_seconds(judge, began - self._run_began)
            return self._clock.now() < self._deadline

        in_time()
        if judge.earlier is None:
            self._evaluate()
        while in_time() and (earlier := judge.next_earlier()):
            self._evaluate(earlier)

    def _evaluate(self, earlier: Checkpoint | None = None) -> None:
        counters, policy = self._shared.counters, self._policy
        began, step = time.monotonic(), earlier["steps"] if earlier else counters.total(STEPS)
        if earlier:
            policy._restore(earlier)
        else:
            policy._pull(self._shared)
        report = self._play()
        if counters.phase != self._phase:
            return  # the run is ending, and the last evaluation takes this one's place
        content, whole, score = None, self._judge.is_whole(report), score_of(report.returns)
        if self._judge.crowns(report):
            played = {"mean_return": report.mean, "returns": report.returns, "seed": self._seed}
            played |= {} if score == report.mean else {"score": score}
            content = serialise({**policy._checkpoint(step), "evaluation": played})
        self._outbox.send(
            Evaluated(
                began, step, report.mean, len(report.returns), report.capped, whole, score, content, bool(earlier)
            )
        )
        self._schedule(sum(report.lengths), step)

    def _play(self) -> Evaluation:
        """Only Atari games are played side by side: a user's own env may hold a port or a simulator."""
        run, source, handles = self._plan.run, self._plan.eval_source, [self._handle]
        together = self._phase == Phase.LAST_EVALUATION and source.atari and run.eval_episodes <= _MOST_TOGETHER
        with contextlib.ExitStack() as stack:
            for episode in range(1, run.eval_episodes if together else 1):
                handles.append(open_handle(source, self._handle.index, self._seed + episode))
                stack.callback(handles[-1].env.close)
                self._row[BEAT] += 1
            return play(
                self._policy, handles, run.eval_episodes, self._seed, max_steps=run.eval_max_steps, observer=self
            )

    def _schedule(self, steps: int, began_at: int) -> None:
        """Sets the step at which the next evaluation is due, after one of `steps` that began at `began_at`."""
        every, now = self._plan.run.eval_every, self._shared.counters.total(STEPS)
        if isinstance(every, int):
            self._due_step = (began_at // every + 1) * every
        else:
            self._due_step = now + (round(steps * _STEP_COST / MACHINE_SHARE) if self._plan.traits.repeatable else 1)

    def _rest(self, least: float = 0) -> None:
        """Sleeps off the work since the last rest. That is done after each episode, so that the share holds over
        short stretches too, and never within one, which a real-time env would notice."""
        if self._plan.run.eval_every == "auto" and not self._plan.traits.repeatable:
            now, counters = self._clock.now(), self._shared.counters
            until = now + max(least, (now - self._working_since) * (1 / self._duty - 1))
            while (left := until - self._clock.now()) > 0 and counters.phase == Phase.TRAINING:
                self._row[BEAT] += 1
                time.sleep(min(left, _IDLE_SECONDS))
            self._working_since = self._clock.now()
