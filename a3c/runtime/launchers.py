"""The launcher of each back end."""

import contextlib
from typing import TYPE_CHECKING

from a3c.runtime.inline import InlineLauncher
from a3c.runtime.local import LocalLauncher
from a3c.runtime.roles import Launcher
from a3c.settings import machine
from a3c.settings.run import Run

if TYPE_CHECKING:
    from a3c.runtime.shared import Plan

_FREE_BYTES_AN_EARLY_CHILD = 2**30  # ample, since the run's needs have not been checked yet


def launcher_here(run: Run) -> Launcher:
    """For what stays on the caller's machine."""
    return InlineLauncher() if run.backend == "inline" else LocalLauncher()


def early_launcher(run: Run, workers: int, held: contextlib.ExitStack) -> Launcher:
    """`launcher_here`, with workers already starting on the cores that the caller leaves idle."""
    launcher = held.enter_context(contextlib.closing(launcher_here(run)))
    if isinstance(launcher, LocalLauncher) and run.backend == "local":
        room = machine.free_memory() // _FREE_BYTES_AN_EARLY_CHILD
        launcher.start_early(min(workers, machine.usable_cores() - 1, room))
    return launcher


def launcher_of(plan: "Plan", here: Launcher) -> Launcher:
    if plan.run.backend != "ray":
        return here
    from a3c.cluster.launcher import RayLauncher

    return RayLauncher(plan, here)
