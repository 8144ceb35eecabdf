"""The launcher of each back end."""

from typing import TYPE_CHECKING

from a3c.runtime.inline import InlineLauncher
from a3c.runtime.local import LocalLauncher
from a3c.runtime.roles import Launcher
from a3c.settings.run import Run

if TYPE_CHECKING:
    from a3c.runtime.shared import Plan


def launcher_here(run: Run) -> Launcher:
    """For what stays on the caller's machine."""
    return InlineLauncher() if run.backend == "inline" else LocalLauncher()


def new_launcher(plan: "Plan") -> Launcher:
    if plan.run.backend != "ray":
        return launcher_here(plan.run)
    from a3c.cluster.launcher import RayLauncher

    return RayLauncher(plan, launcher_here(plan.run))
