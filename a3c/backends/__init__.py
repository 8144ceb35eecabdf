"""Where children run. No other package asks which back end that is."""

import contextlib
import math
from typing import TYPE_CHECKING, Any

from a3c.backends.child import import_the_engine
from a3c.backends.inline import InlineLauncher
from a3c.backends.local import LocalLauncher
from a3c.config import machine
from a3c.config.run import Run
from a3c.envs.source import EnvSource
from a3c.errors import ConfigError, require_extra
from a3c.runtime.launcher import Launcher, Probed, Traits
from a3c.runtime.probe import run_probe
from a3c.user_code import require_sendable

if TYPE_CHECKING:
    from a3c.runtime.plan import Plan

_FREE_BYTES_AN_EARLY_CHILD = 2**30  # ample, since the run's needs have not been checked yet
_RAY_SETTINGS = ("ray_address", "max_lag")


class LocalBackend:
    """Spawned processes. The other back ends change what they must. The methods are called in this order."""

    traits = Traits()
    _devices_here: tuple[str, ...] = ("device", "eval_device")

    def __init__(self, run: Run) -> None:
        self._run = run

    def check_settings(self) -> None:
        """Those that the user has just given."""
        for name in _RAY_SETTINGS:
            if getattr(self._run, name) is not None:
                raise ConfigError(f"{name} applies only on Ray. Add backend='ray', or drop it.")

    def check(self, code: list[tuple[str, Any]]) -> None:
        """`code` is all of the user's that children need, each with what to call it."""
        for what, value in code:
            require_sendable(value, what)
        for name in self._devices_here:
            if (device := getattr(self._run, name)) != "cpu":
                from a3c.runtime.limits import check_device

                check_device(name, device)

    def start(self, workers: int, held: contextlib.ExitStack) -> int:
        """Returns the cores that workers may use. `held` receives what must stay open until the run has ended.

        Workers begin their imports on the cores that the caller leaves idle.
        """
        self._here = held.enter_context(contextlib.closing(LocalLauncher()))
        room = machine.free_memory() // _FREE_BYTES_AN_EARLY_CHILD
        self._here.start_early(min(workers, machine.usable_cores() - 1, room))
        return machine.usable_cores()

    def probe(self, source: EnvSource, index: int, num_envs: int | None = None) -> tuple[Probed, EnvSource]:
        """torch is imported here while a child builds the env. An Atari game is harmless, and spared the process."""
        if source.atari:
            return run_probe(InlineLauncher, source, index, num_envs, self._run.opponent, math.inf, import_the_engine)
        run = self._run
        code = [run.worker, run.network.encoder, run.network.module]
        return run_probe(
            LocalLauncher, source, index, num_envs, self._run.opponent, run.start_timeout, import_the_engine, code
        )

    def launcher(self, plan: Plan) -> Launcher:
        return self._here

    def hosting(self) -> contextlib.AbstractContextManager[None]:
        """Round the supervisor's work, on its thread."""
        return contextlib.nullcontext()


class InlineBackend(LocalBackend):
    """Turns on the supervisor's own thread."""

    traits = Traits(concurrent=False, interruptible=False, repeatable=True, message_delay=0)

    def check(self, code: list[tuple[str, Any]]) -> None:
        super().check([])

    def start(self, workers: int, held: contextlib.ExitStack) -> int:
        return machine.usable_cores()

    def probe(self, source: EnvSource, index: int, num_envs: int | None = None) -> tuple[Probed, EnvSource]:
        import_the_engine()
        from a3c.runtime import process_state

        with process_state.preserved():
            return run_probe(InlineLauncher, source, index, num_envs, self._run.opponent, math.inf)

    def launcher(self, plan: Plan) -> Launcher:
        return InlineLauncher()

    def hosting(self) -> contextlib.AbstractContextManager[None]:
        from a3c.runtime import process_state

        return process_state.preserved(self._run.device, self._run.eval_device)


class RayBackend(LocalBackend):
    """Workers are Ray actors. The other children are processes beside the shared memory."""

    _devices_here = ("eval_device",)

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.traits = Traits(workers_here=not run.ray_address, fresh_pulls=False, own_gpu=True, slack=64)

    def check_settings(self) -> None:
        pass

    def check(self, code: list[tuple[str, Any]]) -> None:
        require_extra("the ray back end")
        super().check(code)

    def start(self, workers: int, held: contextlib.ExitStack) -> int:
        from a3c.backends.ray.connection import connected

        super().start(0, held)
        run = self._run
        resources = held.enter_context(connected(run.ray_address, run.quiet))
        if run.device != "cpu" and not resources.get("GPU"):
            raise ConfigError(f"device is {run.device!r}, but the Ray cluster has no GPU. Use device='cpu'.")
        return max(1, int(resources.get("CPU", 0)))

    def launcher(self, plan: Plan) -> Launcher:
        from a3c.backends.ray.launcher import RayLauncher

        return RayLauncher(plan, self._here)


def backend_of(run: Run) -> LocalBackend:
    return {"local": LocalBackend, "inline": InlineBackend, "ray": RayBackend}[run.backend](run)
