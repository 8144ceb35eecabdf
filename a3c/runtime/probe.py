"""Reading an env's spaces in a child, so that an env that crashes or opens a window does so elsewhere."""

import contextlib
import dataclasses
import functools
import gc
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from a3c.envs.compatibility import OLD_API_NOTE, layers
from a3c.envs.episodes import Observer, play
from a3c.envs.module_values import ModuleValues, digests
from a3c.envs.opening import open_handle
from a3c.envs.players import FunctionPlayer, RandomPlayer
from a3c.envs.source import NO_WINDOWS, EnvSource
from a3c.errors import ConfigError, WorkerError
from a3c.runtime.launcher import Failed, Finished, Imported, Launcher, Outbox, Probed
from a3c.user_code import own_modules

_TRIAL_STEPS, _TRIAL_SECONDS = 20, 1.0
_TRIAL_GAMES = 50


class _Probe(Observer):
    """It builds the env, resets it and closes it. An env that only the evaluator has is also played for a moment,
    and so is a game whose opponent is a function."""

    def __init__(
        self,
        source: EnvSource,
        index: int,
        num_envs: int | None,
        opponent: object,
        afresh: list[Any],
        shared: None,
        outbox: Outbox,
    ) -> None:
        """`afresh` is empty in the caller's own process. Unpickling it has imported the rest of the user's code."""
        imported, homes = digests(own_modules() if afresh else ()), list[str]()
        try:
            handle = open_handle(source, index, 0, num_envs)
            homes += [type(layer).__module__ for layer in handle.layers]
            with contextlib.closing(handle.env):
                handle.require_trainable()
                self._deadline = time.monotonic() + _TRIAL_SECONDS
                player = RandomPlayer(handle.interface())
                if callable(opponent):
                    tried = FunctionPlayer(handle.interface(), opponent, "opponent")
                    play(player, [handle], _TRIAL_GAMES, 0, greedy=False, observer=self, opponent=tried)
                    handle.reset()  # masks show only while a game is on
                elif index:
                    play(player, [handle], 1, 0, greedy=False, max_steps=_TRIAL_STEPS, observer=self)
                else:
                    handle.reset()
                interface = handle.interface()
        finally:  # the env may have failed for want of a value that the caller has set
            outbox.send(Imported(imported, digests([*own_modules(), *homes] if afresh else ())))
        notes = [OLD_API_NOTE] * handle.old_api + [NO_WINDOWS] * handle.kept_from_window
        innermost, size = handle.layers[-1], (handle.kind, handle.rows)
        built = weakref.ref(innermost) if hasattr(innermost, "__weakref__") else lambda: None
        del handle, innermost
        outbox.send(Probed(interface, notes, *size, _returns_one_object(source, built)))

    def interrupts(self) -> bool:
        return time.monotonic() > self._deadline

    def turn(self) -> bool:
        return False

    def close(self) -> None:
        pass


def _returns_one_object(source: EnvSource, built: Callable[[], object]) -> bool:
    """The factory is called again only if something still holds its first env."""
    if built() is None or source.takes("index"):
        return False
    gc.collect()
    if built() is None:
        return False
    with contextlib.closing(source.make()) as again:
        return layers(again)[-1] is built()


def run_probe(
    launcher: Callable[[], Launcher],
    source: EnvSource,
    index: int,
    num_envs: int | None,
    opponent: object,
    timeout: float,
    meanwhile: Callable[[], object] = lambda: None,
    afresh: Sequence[Any] = (),
) -> tuple[Probed, EnvSource]:
    """What the env is like, and its source with any values of the caller's that a fresh process lacks.

    The env is closed, and its process gone, on return: a worker can take the same index.
    """
    with contextlib.closing(launcher()) as child:
        child.launch(
            0,
            functools.partial(_Probe, source, index, num_envs, opponent if callable(opponent) else None, list(afresh)),
            None,
        )
        meanwhile()
        deadline, told = time.monotonic() + timeout, dict[type, Any]()
        while not told.keys() & {Finished, Failed}:
            if time.monotonic() > deadline:
                raise WorkerError(
                    f"the env was not built and reset within {timeout:g} s. If it needs longer, raise env_timeout."
                )
            told |= {type(message): message for _, message in child.poll(accept=True)}
    if Imported in told and not source.module_values and (values := ModuleValues.unlike(*told[Imported])):
        source = dataclasses.replace(source, module_values=values)
        return run_probe(launcher, source, index, num_envs, opponent, timeout)
    if (failure := told.get(Failed)) is None:
        return told[Probed], source
    if failure.misconfigured:
        raise ConfigError(failure.cause)
    name = "eval_env" if index else "env"
    raise WorkerError(f"the {name}'s first trial {failure.cause}\n\n{failure.traceback}".strip())
