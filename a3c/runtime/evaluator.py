"""The evaluator: it plays frozen snapshots, and no worker ever waits for it."""

import contextlib
import math
import time
from collections.abc import Iterator

import torch

from a3c.config.machine import usable_cores
from a3c.config.run import Run
from a3c.envs.atari import covering_seed
from a3c.envs.episodes import Evaluation, Observer, play
from a3c.envs.opening import open_handle
from a3c.hogwild.state import BEAT, PLAYED, STEPS, Phase, SharedState
from a3c.policy import Policy, opponent_player
from a3c.runtime import process_state, selection
from a3c.runtime.clock import Clock
from a3c.runtime.launcher import Chosen, Evaluated, Outbox, Ready
from a3c.runtime.plan import Plan
from a3c.storage.checkpoints import Checkpoint, serialise

MACHINE_SHARE = 0.03
LAST_EVALUATION_SECONDS = 30.0  # or a share of the run, if that is more
# A run that must repeat may not read a clock, so it counts steps: one here costs about five of a batch's.
_FIRST_COST, _STEP_COST = 60, 5
_MOST_TOGETHER = 16  # emulators
_IDLE_SECONDS, _LEAST_REST_SECONDS = 0.02, 1.0


def last_evaluation_seconds(run: Run, trained: float) -> float:
    """One that decides whether training goes on gets longer, since a cut counts as a miss."""
    return max(LAST_EVALUATION_SECONDS, (0.1 if run.least_evaluation is None else 1) * trained)


def _fresh_seeds(plan: Plan, life: int) -> Iterator[int]:
    """The first seed of each evaluation. On the same seeds, a snapshot that is lucky there would always win."""
    seed = int(plan.seeds(plan.evaluator, life).generate_state(1)[0]) % 2**30 + 1_000_000
    while True:
        yield (seed := covering_seed(seed) if plan.eval_source.atari else seed)
        seed += plan.run.eval_episodes


class Evaluator(Observer):
    def __init__(
        self, plan: Plan, life: int, candidate: Checkpoint | None, trained: float, shared: SharedState, outbox: Outbox
    ) -> None:
        """`trained` is the seconds of training that lie behind the run, and `candidate` its top-scoring snapshot."""
        run = plan.run
        self._plan, self._candidate, self._shared, self._outbox = plan, candidate, shared, outbox
        self._row = shared.counters.row(plan.evaluator).data
        self._phase, self._deadline = shared.counters.phase, math.inf  # of the evaluation that is under way
        process_state.prepare(plan.seeds(plan.evaluator, life), torch.device(run.eval_device))
        self._policy = Policy(plan.spec, plan.source.to_data(), run.eval_device)
        self._opponent = opponent_player("random" if plan.self_play else run.opponent, plan.spec.interface)
        self._seeds = _fresh_seeds(plan, life)
        self._handle = open_handle(plan.eval_source, plan.envs, next(self._seeds))
        self._contesting = False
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

    def goes_on(self, capped: int) -> bool:
        if capped and not self._contesting:  # the next episode would hardly end either
            return False
        self._rest()
        return True

    def _evaluate(self) -> tuple[Checkpoint, Evaluation] | None:
        """Plays the present weights greedily. Returns them, scored, and the report, unless the run has moved on."""
        counters, policy, seed = self._shared.counters, self._policy, next(self._seeds)
        began, step = time.monotonic(), counters.total(STEPS)
        policy._pull(self._shared)
        report = self._play(seed)
        if counters.phase != self._phase:
            return None  # the run is ending, and the last evaluation takes this one's place
        snapshot, content = selection.scored(policy._checkpoint(step), report, seed), None
        if not report.capped and (not self._candidate or report.mean >= selection.score_of(self._candidate).mean):
            self._candidate, content = snapshot, serialise(snapshot)
        self._outbox.send(Evaluated(began, step, report.mean, len(report.returns), report.capped, content))
        self._schedule(sum(report.lengths), step)
        return snapshot, report

    def _conclude(self) -> None:
        """The last evaluation, and the choice of the policy."""
        plan, began = self._plan, self._clock.now()
        self._deadline = began + last_evaluation_seconds(plan.run, began - self._run_began)
        if (evaluated := self._evaluate()) is None:
            return
        last, report = evaluated
        if self.interrupts():
            self._outbox.send(Chosen(None, report, None))
            return
        training = self._shared.training_return.array.item()
        rivals = selection.challengers(last, training if plan.evaluates_training_env else None, self._candidate)
        self._contesting = True
        contestants = [last, *rivals] if plan.returns_measure_skill else [last]
        if plan.self_play:
            chosen = self._choose_by_games(contestants)
        else:
            chosen = selection.choose(contestants, self._seeds, self._contest)
        mean, note = selection.score_of(chosen).mean, None
        if not chosen.get("greedy", True):
            note = f"The policy samples its actions: that scored {mean:.4g}, clearly more than taking the likeliest."
        elif chosen["weights"] is not last["weights"]:
            note = f"The policy is that of step {chosen['steps']:,}: it scored {mean:.4g}, clearly more than the last."
        self._outbox.send(
            Chosen(serialise(chosen) if note or not report.capped else None, selection.report_of(chosen), note)
        )

    def _choose_by_games(self, contestants: list[Checkpoint]) -> Checkpoint:
        """After self-play, the contest is against the last weights: the best against random moves may be the easiest
        to beat. A challenger that wins is then scored against random moves, as every evaluation is."""
        last, random_moves = contestants[0], self._opponent
        self._opponent = sampling = Policy(self._plan.spec, {})
        sampling._restore({**last, "greedy": False})
        chosen = selection.choose(contestants, self._seeds, self._contest)
        self._opponent = random_moves
        stands = chosen["weights"] is last["weights"] and chosen["greedy"]
        report = None if stands else self._contest(chosen, seed := next(self._seeds))
        return selection.scored(chosen, report, seed) if report else last

    def _contest(self, contestant: Checkpoint, seed: int) -> Evaluation | None:
        if not self.interrupts():
            self._policy._restore(contestant)
            report = self._play(seed)
        return None if self.interrupts() else report

    def _play(self, seed: int) -> Evaluation:
        """Only Atari games are played side by side: a user's own env may hold a port or a simulator."""
        run, source, policy, handles = self._plan.run, self._plan.eval_source, self._policy, [self._handle]
        together = self._phase == Phase.LAST_EVALUATION and source.atari and run.eval_episodes <= _MOST_TOGETHER
        with contextlib.ExitStack() as stack:
            for episode in range(1, run.eval_episodes if together else 1):
                handles.append(open_handle(source, self._handle.index, seed + episode))
                stack.callback(handles[-1].env.close)
                self._row[BEAT] += 1
            return play(
                policy,
                handles,
                run.eval_episodes,
                seed,
                greedy=policy.greedy,
                max_steps=run.eval_max_steps,
                observer=self,
                opponent=self._opponent,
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
