"""The evaluator: it plays frozen snapshots, and no worker ever waits for it."""

import contextlib
import math
import time
from collections.abc import Callable

import torch

from a3c.experience.agent import Policy
from a3c.experience.atari import covering_seed
from a3c.experience.evaluation import Evaluation, default_cap, play, play_together
from a3c.experience.handle import EnvHandle
from a3c.hogwild.board import BEAT, PLAYED, STEPS, Phase
from a3c.records.checkpoints import Checkpoint, serialise
from a3c.runtime import process_state
from a3c.runtime.messages import Evaluated, Ready
from a3c.runtime.roles import Outbox
from a3c.runtime.shared import Plan, Shared, checkpoint_of, restore
from a3c.settings.machine import usable_cores

MACHINE_SHARE = 0.03
LAST_EVALUATION_SECONDS = 30.0  # or a share of the run, if that is more
# The inline back end must not read a clock, so it counts steps: one here costs about five of a batch's.
_INLINE_FIRST_COST, _INLINE_STEP_COST = 60, 5
_MOST_TOGETHER = 16  # emulators
_IDLE_SECONDS, _LEAST_REST_SECONDS = 0.02, 1.0


class Evaluator:
    def __init__(
        self,
        plan: Plan,
        life: int,
        best: float | None,
        trained: float,
        earlier: list[Checkpoint],
        shared: Shared,
        outbox: Outbox,
    ) -> None:
        """`trained` is the seconds of training that lie behind the run."""
        run, self._earlier = plan.run, earlier
        self._plan, self._shared, self._outbox = plan, shared, outbox
        self._best = -math.inf if best is None else best
        self._inline, self._run_began = run.backend == "inline", time.monotonic() - trained
        self._row = shared.board.row(plan.evaluator).data
        process_state.prepare(plan.seeds(plan.evaluator, life), torch.device(run.eval_device))
        self._policy = Policy(plan.blueprint, {}, run.eval_device)
        # Every evaluation plays the same seeds, so that scores differ only by the policy.
        self._seed = int(plan.run.seed or 0) % 2**30 + 1_000_000
        if plan.eval_recipe.atari:
            self._seed = covering_seed(self._seed)
        self._handle = EnvHandle(plan.eval_recipe, plan.workers * plan.envs_per_worker, self._seed)
        self._cap = run.eval_max_steps or default_cap(self._handle.interface())
        self._duty = MACHINE_SHARE * min(usable_cores(), plan.evaluator)  # other runs may have the other cores
        self._working_since = time.monotonic() - time.process_time()  # starting was its first piece of work
        self._schedule(_INLINE_FIRST_COST, plan.first_step)
        outbox.send(Ready(time.monotonic()))

    def turn(self) -> bool:
        board = self._shared.board
        phase = board.phase
        self._row[BEAT] += 1
        if phase == Phase.LAST_EVALUATION:
            began, target = time.monotonic(), self._plan.run.target_return or 0
            if not self._earlier:
                self._evaluate(phase, self._deadline(began))
            while self._earlier and self._best < target and time.monotonic() < (deadline := self._deadline(began)):
                self._evaluate(phase, deadline, self._earlier.pop())
        elif phase == Phase.TRAINING and board.total(STEPS) >= self._due_step:
            self._rest(_LEAST_REST_SECONDS)
            if board.phase == phase:
                self._evaluate(phase, math.inf)
        elif not self._inline:
            time.sleep(_IDLE_SECONDS)
            self._working_since += _IDLE_SECONDS
        return phase < Phase.LAST_EVALUATION

    def close(self) -> None:
        self._handle.env.close()

    def _deadline(self, began: float) -> float:
        """A last evaluation that decides whether training goes on gets longer, since a cut counts as a miss."""
        least = self._plan.run.least_evaluation
        share = 1 if least is not None and self._best < least else 0.1
        return began + max(LAST_EVALUATION_SECONDS, share * (began - self._run_began))

    def _evaluate(self, phase: int, deadline: float, earlier: Checkpoint | None = None) -> None:
        plan, board, policy = self._plan, self._shared.board, self._policy
        began, step = time.monotonic(), earlier["steps"] if earlier else board.total(STEPS)
        if earlier:
            restore(earlier, policy._model, policy._featurizer.normalizer, "")
        else:
            self._shared.snapshot(policy._model, policy._featurizer.normalizer)

        def give_up(capped: int) -> bool:
            self._row[BEAT] += 1
            self._row[PLAYED] += 1
            return capped > 0 or board.phase != phase or time.monotonic() > deadline

        # Time is short, so a snapshot that is not halfway from the best to the target makes way for the next.
        least = (self._best + (plan.run.target_return or 0)) / 2 if earlier else -math.inf
        episodes = plan.run.eval_episodes
        assert episodes
        if phase == Phase.LAST_EVALUATION and plan.eval_recipe.atari and episodes <= _MOST_TOGETHER:
            report = self._play_together(episodes, give_up, least)
        else:
            report = play(
                policy, self._handle, episodes, self._seed, True, self._cap, give_up, self._rest, least_mean=least
            )
        if board.phase != phase:
            return  # the run is ending, and the last evaluation takes this one's place
        content = None
        # A tie goes to the later snapshot, which has learned for longer.
        better = report.mean > self._best if earlier else report.mean >= self._best
        if better and not report.capped and len(report.returns) == episodes:
            self._best = report.mean
            checkpoint = checkpoint_of(plan, policy._model, policy._featurizer.normalizer, step)
            score = {"mean_return": report.mean, "returns": report.returns, "seed": self._seed}
            content = serialise({**checkpoint, "evaluation": score})
        self._outbox.send(
            Evaluated(began, step, report.mean, len(report.returns), report.capped, content, bool(earlier))
        )
        self._schedule(sum(report.lengths), step)

    def _play_together(self, episodes: int, give_up: Callable[[int], bool], least: float) -> Evaluation:
        """For Atari alone: a user's own env may hold a port or a simulator, so there is only ever one of it here."""
        with contextlib.ExitStack() as stack:
            handles = [self._handle]
            for episode in range(1, episodes):
                handles.append(EnvHandle(self._plan.eval_recipe, self._handle.index, self._seed + episode))
                stack.callback(handles[-1].env.close)
                self._row[BEAT] += 1
            return play_together(self._policy, handles, self._seed, self._cap, give_up, least)

    def _schedule(self, steps: int, began_at: int) -> None:
        """Sets the step at which the next evaluation is due, after one of `steps` that began at `began_at`."""
        every, now = self._plan.run.eval_every, self._shared.board.total(STEPS)
        if isinstance(every, int):
            self._due_step = (began_at // every + 1) * every
        else:
            self._due_step = now + (round(steps * _INLINE_STEP_COST / MACHINE_SHARE) if self._inline else 1)

    def _rest(self, least: float = 0) -> None:
        """Sleeps off the work since the last rest. That is done after each episode, so that the share holds over
        short stretches too, and never within one, which a real-time env would notice."""
        if self._plan.run.eval_every == "auto" and not self._inline:
            now, board = time.monotonic(), self._shared.board
            until = now + max(least, (now - self._working_since) * (1 / self._duty - 1))
            while (left := until - time.monotonic()) > 0 and board.phase == Phase.TRAINING:
                self._row[BEAT] += 1
                time.sleep(min(left, _IDLE_SECONDS))
            self._working_since = time.monotonic()
