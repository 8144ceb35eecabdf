"""The launcher of each back end."""

from a3c.runtime.inline import InlineLauncher
from a3c.runtime.local import LocalLauncher
from a3c.runtime.roles import Launcher
from a3c.settings.run import Run


def new_launcher(run: Run) -> Launcher:
    return InlineLauncher() if run.backend == "inline" else LocalLauncher()
