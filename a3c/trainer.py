"""Training: `train` and `resume`, which block, and `Trainer`, which does not."""

from __future__ import annotations  # or inspect.signature would fail on the types that are imported late

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from a3c.config.algorithms import Algorithm
from a3c.errors import ConfigError
from a3c.loggers import Progress
from a3c.planning import NewRun, Request, ResumedRun
from a3c.runtime.signals import stopping_on_signals

if TYPE_CHECKING:
    from a3c.envs.episodes import Evaluation
    from a3c.policy import Policy
    from a3c.runtime.plan import Plan
    from a3c.runtime.supervisor import Supervisor


@dataclass(frozen=True)
class Result:
    """How a run ended. Counts are totals, across resumes."""

    run_dir: Path
    steps: int
    episodes: int
    updates: int
    seconds: float
    stop_reason: str  # "steps", "episodes", "seconds", "target", "stopped" or "interrupted"
    mean_return: float | None  # of the last 20 training episodes, or of the 20 that met the target
    restarts: int
    notes: tuple[str, ...]
    evaluation: Evaluation | None  # of `policy`, on fresh episodes; None if the evaluator did not play it
    start_return: float | None  # the mean of the run's first episodes
    diagnosis: tuple[str, ...]  # each with its evidence and what to try; empty for a healthy run
    _load: Callable[[], Policy] = field(repr=False, compare=False)

    @functools.cached_property
    def policy(self) -> Policy:
        """The last weights, unless something else was clearly better: as `a3c.load(run_dir)` gives it."""
        return self._load()


def train(env: Any, algorithm: str | Algorithm = "a3c", **settings: Any) -> Result:
    """Trains until a limit or the target is reached. Ctrl-C saves the run, and then raises KeyboardInterrupt.

    Args:
        env: an id, an `EnvSpec`, an Env class, a factory, or an env to copy.
        algorithm: a name, or a config such as `a3c.A3C(gamma=0.9)`.
        settings: `workers`, `steps`, `target_return`, `seed`, `run_dir` and the other keywords of
            docs/reference.md; and any setting of the algorithm or the network, such as `plain`, `learning_rate` or
            `hidden_size`. What is left unset comes from the env's preset, or suits its spaces.
    """
    return Trainer(env, algorithm, **settings)._run_blocking()


def resume(
    run_dir: str | os.PathLike[str],
    *,
    env: Any = None,
    encoder: Callable[..., Any] | None = None,
    module: Callable[..., Any] | None = None,
    **settings: Any,
) -> Result:
    """Continues a run from its latest checkpoint.

    Args:
        env, encoder, module: the factories that the run used, if it did: a run folder holds no code.
        settings: keywords of `train` and settings of the algorithm to change, and the run's `worker` again.
            Limits are totals for the run.
    """
    trainer = Trainer.__new__(Trainer)
    trainer._adopt(ResumedRun(run_dir, env, {"encoder": encoder, "module": module}, settings))
    return trainer._run_blocking()


class Trainer:
    """A run in the background. It takes `train`'s arguments; as a context manager it starts the run, and on
    leaving stops it and waits."""

    def __init__(self, env: Any, algorithm: str | Algorithm = "a3c", **settings: Any) -> None:
        self._adopt(NewRun(env, algorithm, settings))

    def _adopt(self, request: Request) -> None:
        self._request = request
        self._supervisor: Supervisor | None = None
        self._done = threading.Event()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._started().request_stop("stopped" if kind is None else "interrupted")
        if kind is None:
            self.wait()
        else:  # the caller's own exception is the one to tell
            self._done.wait()

    @property
    def run_dir(self) -> Path:
        return self._started().folder.path

    def start(self) -> Self:
        """Returns once the env is checked and the run folder is written. Starting twice does nothing."""
        if self._supervisor is None:
            self._set_up()
            threading.Thread(target=self._supervise, name="a3c supervisor").start()
        return self

    def progress(self) -> Progress:
        return self._started().progress

    def snapshot(self) -> Policy:
        """A frozen copy of the policy as it is now."""
        from a3c.policy import policy_of

        plan = self._started().plan
        return policy_of(self._started().snapshot(), plan.spec, plan.source)

    def call_envs(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        """Calls a method of every training env, between two of its steps, and waits until all have.

        Envs that are built later, after a restart or a resume, repeat the call.
        """
        if not self._started().calls.call(name, *args, **kwargs):
            raise ConfigError(f"the run has ended, so no env could take the call of {name!r}.")

    def stop(self) -> None:
        """Asks the run to end; `wait` tells when it has."""
        self._started().request_stop()

    def wait(self) -> Result:
        """Blocks until the run ends; raises its error if it failed."""
        supervisor = self._started()
        with stopping_on_signals(supervisor):
            while not self._done.wait(0.2):  # in slices: on Windows, Ctrl-C cannot break a single wait
                pass
        if supervisor.error:
            raise supervisor.error
        progress = supervisor.progress
        counts = progress.steps, progress.episodes, progress.updates, progress.seconds
        ending = supervisor.reason, progress.mean_return, progress.restarts, tuple(supervisor.notes)
        return Result(
            supervisor.folder.path,
            *counts,
            *ending,
            *supervisor.verdict,
            functools.partial(_load, supervisor.checkpoint or supervisor.folder.path, supervisor.plan),
        )

    def _run_blocking(self) -> Result:
        """On the caller's own thread, where a debugger expects the inline back end to be."""
        supervisor = self._set_up()
        with stopping_on_signals(supervisor):
            self._supervise()
        return self.wait()

    def _set_up(self) -> Supervisor:
        with contextlib.ExitStack() as held:
            setup = self._request.set_up(held)
            from a3c.runtime.supervisor import Supervisor

            self._supervisor = Supervisor(setup, self._request.backend.launcher(setup.plan))
            self._held = held.pop_all()
        return self._supervisor

    def _supervise(self) -> None:
        try:
            with self._held, self._request.backend.hosting():
                self._started().run()
        finally:
            self._done.set()

    def _started(self) -> Supervisor:
        if self._supervisor is None:
            raise ConfigError("this Trainer has not started. Call start(), or use it in a `with` statement.")
        return self._supervisor


def _load(path: Path, plan: Plan) -> Policy:
    from a3c.policy import policy_of
    from a3c.storage import checkpoints

    return policy_of(checkpoints.read(checkpoints.find(path)), plan.spec, plan.source)
