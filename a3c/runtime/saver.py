"""A run's checkpoints and replay, written off the supervisor's thread, wherever they still can be."""

import functools
import secrets
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from a3c.errors import Error
from a3c.files import DiskFull, writing
from a3c.hogwild.arrays import SharedRings
from a3c.runtime.threads import BackgroundThread
from a3c.storage import checkpoints
from a3c.storage.run_folder import RunFolder


class Saver:
    """A file that is refused is worth a warning, since the next save may succeed. A full disk ends the run."""

    def __init__(self, folder: RunFolder, keep: int, warn: Callable[[str], object]) -> None:
        self._folder, self._keep, self._warn = folder, keep, warn
        self._saves, self._replays = BackgroundThread("checkpoints"), BackgroundThread("replay")
        self._rescued: Path | None = None  # the last checkpoint, if the run's folder would not take it
        self._next_replay = 0.0

    @property
    def error(self) -> BaseException | None:
        return self._saves.error or self._replays.error

    @property
    def policy_file(self) -> Path | None:
        places = self._rescued, self._folder.best, self._folder.latest
        return next((path for path in places if path and path.exists()), None)

    def latest(self, capture: Callable[[], checkpoints.Checkpoint], last: bool) -> None:
        def save() -> None:
            checkpoint = capture()
            content, written = checkpoints.serialise(checkpoint), False
            try:
                written = self.attempt(functools.partial(self._write_latest, content, checkpoint["steps"]))
            finally:
                self._rescued = self._rescue(content) if last and not written else None
            if last and not (written or self._rescued):
                raise Error(f"{self._folder.latest} could not be written, nor could a temporary file in its place.")

        self._saves.put(save, replaces="latest")

    def keep(self, name: str, content: bytes) -> None:
        """Writes `BEST` or `CANDIDATE`."""
        write = functools.partial(self._folder.write, name, content, essential=True)
        self._saves.put(functools.partial(self.attempt, write), replaces=name)

    def set_best_aside(self, steps: int) -> None:
        self._saves.put(functools.partial(self.attempt, functools.partial(self._folder.set_best_aside, steps)))

    def replay(self, replay: SharedRings, last: bool) -> None:
        """A large one is saved less often than the checkpoints, so that saving takes a tenth of the time at most."""

        def save() -> None:
            if last or time.monotonic() >= self._next_replay:
                began = time.monotonic()
                checkpoints.save_replay(self._folder.replay, replay)
                self._next_replay = began + 10 * (time.monotonic() - began)

        self._replays.put(functools.partial(self.attempt, save), replaces="replay")

    def close(self) -> None:
        self._saves.close()
        self._replays.close()

    def attempt(self, write: Callable[[], object]) -> bool:
        """Whether it was written, into a folder that is first made again if it has vanished."""
        try:
            self.repair()
            write()
        except DiskFull:
            raise
        except Error as error:
            self._warn(str(error))
            return False
        return True

    def repair(self) -> None:
        if note := self._folder.repair():
            self._warn(note)

    def _write_latest(self, content: bytes, steps: int) -> None:
        checkpoints.write(self._folder.latest, content)
        if self._keep:
            checkpoints.write(self._folder.checkpoints / f"step-{steps:012}.pt", content)
            for old in sorted(self._folder.checkpoints.glob("step-" + "[0-9]" * 12 + ".pt"))[: -self._keep]:
                with writing(old):
                    old.unlink()

    def _rescue(self, content: bytes) -> Path | None:
        path = Path(tempfile.gettempdir(), f"a3c-{secrets.token_hex(4)}-latest.pt")
        try:
            checkpoints.write(path, content)
        except Error:
            return None
        self._warn(f"The last weights are in {path}. To resume, copy that over {self._folder.latest}.")
        return path
