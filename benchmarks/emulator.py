"""The limit: the bare emulator's steps a second, four `act` calls a step and nothing else, one process a core."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def bare_emulators(count: int) -> Iterator[Callable[[float], float]]:
    """Yields a function that runs them all for some seconds, and returns their steps a second."""
    with contextlib.ExitStack() as stack:
        pipe = subprocess.PIPE
        processes = [
            stack.enter_context(subprocess.Popen([sys.executable, __file__], stdin=pipe, stdout=pipe, text=True))
            for _ in range(count)
        ]

        def measure(seconds: float) -> float:
            for process in processes:
                print(seconds, file=process.stdin, flush=True)
            return sum(float(process.stdout.readline()) for process in processes if process.stdout)

        measure(0.1)
        yield measure


def _serve() -> None:
    import ale_py
    from ale_py import roms

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale = ale_py.ALEInterface()
    ale.setFloat("repeat_action_probability", 0)
    ale.loadROM(str(roms.get_rom_path("pong")))
    actions = ale.getMinimalActionSet()
    for line in sys.stdin:
        steps, began = 0, time.perf_counter()
        while (spent := time.perf_counter() - began) < float(line):
            action = actions[steps % len(actions)]
            ale.act(action), ale.act(action), ale.act(action), ale.act(action)
            steps += 1
            if ale.game_over():
                ale.reset_game()
        print(steps / spent, flush=True)


if __name__ == "__main__":
    _serve()
