"""Reading an env's spaces in a child, so that an env that crashes or opens a window does so elsewhere."""

import contextlib
import functools
import gc
import time
import weakref
from collections.abc import Callable

from a3c.envs.compatibility import OLD_API_NOTE, layers
from a3c.envs.episodes import Observer, RandomPlayer, play
from a3c.envs.opening import open_handle
from a3c.envs.source import NO_WINDOWS, EnvSource
from a3c.errors import ConfigError, WorkerError
from a3c.runtime.launcher import Failed, Finished, Launcher, Outbox, Probed
from a3c.user_code import module_variables, own_modules

_TRIAL_STEPS, _TRIAL_SECONDS = 20, 1.0


class _Probe(Observer):
    """It builds the env, resets it and closes it. An env that only the evaluator has is also played for a moment."""

    def __init__(self, source: EnvSource, index: int, num_envs: int | None, shared: None, outbox: Outbox) -> None:
        before = module_variables(own_modules())
        handle = open_handle(source, index, 0, num_envs)
        with contextlib.closing(handle.env):
            interface = handle.interface()  # an unusable space is the first thing to tell
            if index:
                self._deadline = time.monotonic() + _TRIAL_SECONDS
                play(RandomPlayer(interface), [handle], 1, 0, greedy=False, max_steps=_TRIAL_STEPS, observer=self)
            else:
                handle.reset()
            interface = handle.interface()
        notes = [OLD_API_NOTE] * handle.old_api + [NO_WINDOWS] * handle.kept_from_window
        modules = [*own_modules(), *(type(layer).__module__ for layer in handle.layers)]
        variables = {name: (value, before.get(name, value)) for name, value in module_variables(modules).items()}
        innermost, size = handle.layers[-1], (handle.kind, handle.rows)
        built = weakref.ref(innermost) if hasattr(innermost, "__weakref__") else lambda: None
        del handle, innermost
        outbox.send(Probed(interface, notes, *size, _returns_one_object(source, built), modules, variables))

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


def lost_changes(probed: Probed) -> list[str]:
    """Notes on what the caller has changed in the env's modules, which a child imports afresh."""
    ours = module_variables(name for name in probed.modules if name != "__main__")
    changed = [
        (name, ours[name], theirs[0])
        for name, theirs in probed.variables.items()
        if ours.get(name, theirs[0]) not in theirs
    ]
    return [
        f"{name} is {here} here, but {there} in the workers, which import their modules afresh. If the env should have "
        "your value, set it inside the env's factory, or pass it in env_kwargs."
        for name, here, there in changed[:5]
    ]


def run_probe(
    launcher: Launcher,
    source: EnvSource,
    index: int,
    num_envs: int | None,
    timeout: float,
    meanwhile: Callable[[], object] = lambda: None,
) -> Probed:
    """The env is closed, and its process gone, on return: a worker can take the same index."""
    name = "eval_env" if index else "env"
    with contextlib.closing(launcher):
        launcher.launch(0, functools.partial(_Probe, source, index, num_envs), None)
        meanwhile()
        deadline, found = time.monotonic() + timeout, None
        while time.monotonic() < deadline:
            for _, message in launcher.poll(accept=True):
                if isinstance(message, Probed):
                    found = message
                elif isinstance(message, Finished) and found:
                    return found
                elif isinstance(message, Failed):
                    if message.misconfigured:
                        raise ConfigError(message.cause)
                    raise WorkerError(f"the {name}'s first trial {message.cause}\n\n{message.traceback}".strip())
    raise WorkerError(f"the env was not built and reset within {timeout:g} s. If it needs longer, raise env_timeout.")
