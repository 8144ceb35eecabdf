"""Importing torch sooner."""

import contextlib
import gc
import importlib
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """A large import makes no garbage, yet sets off many full collections."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            if not gc.get_freeze_count():  # what the program has frozen must stay so
                gc.freeze()
                gc.unfreeze()  # into the oldest generation, without the two walks that would take them there
            gc.enable()


def import_the_engine() -> None:
    with collector_paused():
        importlib.import_module("a3c.runtime.crew")
