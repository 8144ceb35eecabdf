"""Progress for a person: one live line on a terminal or in a notebook, a plain line now and then elsewhere."""

import contextlib
import random
import sys
import time
from typing import Any

from a3c.files import duration, printable
from a3c.loggers import Progress

# Importing rich draws from the global generator, which is the caller's.
_random_state = random.getstate()
from rich.console import Console  # noqa: E402
from rich.live import Live  # noqa: E402
from rich.text import Text  # noqa: E402

random.setstate(_random_state)

_PLAIN_LINE_SECONDS = 10.0


class TerminalLogger:
    """A closed pipe, or a character that the terminal lacks, never ends a run."""

    def __init__(self) -> None:
        self._cell_line = _notebook_line()
        terminal = False if self._cell_line else None  # a kernel claims to be one, but would not move the cursor
        self._console = Console(highlight=False, soft_wrap=True, force_jupyter=False, force_terminal=terminal)
        self._console.on_broken_pipe = lambda: None  # type: ignore[method-assign]
        streams: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False}  # they are the caller's
        self._live = Live(console=self._console, auto_refresh=False, transient=True, **streams)
        self._printed = time.monotonic()

    def say(self, message: str) -> None:
        encoding = self._console.encoding
        with contextlib.suppress(OSError):
            self._console.print(Text(printable(message).encode(encoding, "backslashreplace").decode(encoding)))

    def status(self, line: str) -> None:
        if self._cell_line:
            self._cell_line.update({"text/plain": line}, raw=True)
        elif self._console.is_interactive:
            with contextlib.suppress(OSError):
                self._live.start()  # unless it has
                self._live.update(Text(line), refresh=True)
        elif time.monotonic() - self._printed >= _PLAIN_LINE_SECONDS:
            self._printed = time.monotonic()
            self.say(line)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._live.stop()


def _notebook_line() -> Any:
    """A line of output in the cell that is running, which any thread can rewrite later; None outside a notebook."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        return None
    return sys.modules["IPython"].display.display({"text/plain": "Starting"}, raw=True, display_id=True)


def progress_line(progress: Progress, evaluation_step: int) -> str:
    parts = [duration(progress.seconds), f"{progress.steps:,} steps", f"{progress.steps_per_second:,.0f}/s"]
    parts.append("no episode yet" if progress.mean_return is None else f"return {progress.mean_return:.4g}")
    if progress.evaluation_return is not None:
        parts.append(f"eval {progress.evaluation_return:.4g} at step {evaluation_step:,}")
    if progress.seconds_left is not None:
        parts.append(f"at most {duration(progress.seconds_left)} left")
    return " | ".join(parts)
