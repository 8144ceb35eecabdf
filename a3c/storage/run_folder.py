"""The run folder: where its files are, and who may write to it."""

import contextlib
import itertools
import json
import os
import re
import secrets
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import filelock

from a3c.config.run import ALWAYS_SET
from a3c.errors import ConfigError, Error
from a3c.files import PARTIAL, replacing, shell_word, user_path, writing
from a3c.storage.migrations import FORMAT, migrate

BEST, CANDIDATE = "checkpoints/best.pt", "checkpoints/candidate.pt"
_SECTIONS = {
    "env": ("name", "id", "kwargs", "atari"),
    "run": ALWAYS_SET,
    "model": ("interface", "algorithm", "network", "convolutions"),
}
_OWN_FILES = ("config.json", "episodes.csv", "evaluations.csv", "metrics.csv", "summary.json", "checkpoints/*.pt")


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self._move_to(user_path(path).absolute())
        self._essentials: dict[str, bytes] = {}  # written again if they vanish, by their place in the folder
        self._repairing = threading.Lock()

    def _move_to(self, path: Path) -> None:
        self.path, self.checkpoints = path, path / "checkpoints"
        self.latest, self.best = self.checkpoints / "latest.pt", self.checkpoints / "best.pt"
        self.candidate, self.replay = path / CANDIDATE, self.checkpoints / "replay.npz"
        self.demonstrations = self.checkpoints / "demonstrations.bin"
        # The system drops this lock when its process dies, so a killed run never blocks its own resume.
        self._lock = filelock.FileLock(self.path / ".lock", thread_local=False)

    @classmethod
    def fresh(cls, env_name: str, algorithm: str) -> RunFolder:
        """A folder under runs/ that no other run has."""
        name = re.sub(r"[^\w.-]+", "-", env_name).strip(".-")[:50] or "env"
        stem = f"{name}-{algorithm}-{time.strftime('%Y%m%d-%H%M%S')}"
        with writing(Path("runs")):
            Path("runs").mkdir(exist_ok=True)
            for number in itertools.count(1):
                path = Path("runs", stem if number == 1 else f"{stem}-{number}")
                try:
                    path.mkdir()
                except FileExistsError:
                    continue
                break
        return cls(path)

    def require_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise ConfigError(f"run_dir {self.path} is a file. Give a folder.")
        for pattern in _OWN_FILES:
            for found in self.path.glob(pattern):
                raise ConfigError(
                    f"{self.path} already holds a run ({found.name} is there). Continue it with "
                    f"`a3c resume {shell_word(self.path)}` or a3c.resume, or choose another run_dir."
                )

    def claim(self) -> None:
        """Makes this process the folder's only writer, until `release`."""
        with writing(self.path):
            self.checkpoints.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(timeout=0)
            except filelock.Timeout:
                raise ConfigError(
                    f"{self.path} is in use by a live run. Stop it before you resume it, or choose another run_dir."
                ) from None
            for folder in (self.path, self.checkpoints):
                for leftover in folder.glob(f".*{PARTIAL}"):
                    leftover.unlink(missing_ok=True)
            self._claimed = (self.path / ".lock").stat()

    def repair(self) -> str | None:
        """Makes the folder again if it was renamed or deleted under the run, and then returns a note that says so."""
        with self._repairing:
            note, old = None, self.path
            if not self._is_claimed():
                self.release()
                self._claim_again()
                note = f"{old} was moved or deleted during the run. The weights and later logs are in {self.path}."
            for name, content in self._essentials.items():
                if not (self.path / name).exists():
                    self.write(name, content)
            return note

    def _is_claimed(self) -> bool:
        """The lock's file is open, so no other can have taken its identity."""
        try:
            return os.path.samestat(self._claimed, (self.path / ".lock").stat())
        except OSError:
            return False

    def _claim_again(self) -> None:
        """Its old place, unless another run has that by now or it cannot be written."""
        home = self.path
        for path in (home, home.with_name(f"{home.name[:200]}-{secrets.token_hex(2)}")):
            with contextlib.suppress(Error, OSError):
                self._move_to(path)
                config = path / "config.json"
                if not config.exists() or config.read_bytes() == self._essentials["config.json"]:
                    return self.claim()
        self._move_to(Path(tempfile.mkdtemp(prefix="a3c-")))
        self.claim()

    def write(self, name: str, content: bytes, essential: bool = False) -> None:
        if essential:
            self._essentials[name] = content
        with replacing(self.path / name) as file:
            file.write(content)

    def set_best_aside(self, steps: int) -> None:
        """If there is one, it is kept, under a name that `load` does not look for."""
        self._essentials.pop(BEST, None)
        if self.best.exists():
            with writing(self.best):
                self.best.replace(self.checkpoints / f"best-until-{steps}.pt")

    def release(self) -> None:
        self._lock.release()

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        self.write(name, json.dumps(content, indent=2).encode() + b"\n", essential=name == "config.json")

    def read_config(self) -> dict[str, Any]:
        path = self.path / "config.json"
        try:
            config = json.loads(path.read_bytes())
        except OSError:
            raise ConfigError(f"{self.path} holds no run: it has no readable config.json. Give a run folder.") from None
        except ValueError as error:
            raise ConfigError(f"{path} is not valid JSON ({error}). Correct or restore it.") from None
        return checked_config(config, path)


def checked_config(config: Any, path: Path) -> dict[str, Any]:
    version = config.get("format") if isinstance(config, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise ConfigError(f"{path.parent} has format {version}, newer than this a3c's {FORMAT}. Upgrade a3c.")
    if not isinstance(version, int):
        raise ConfigError(f"{path} is not the config of an a3c run. Give a run folder.")
    for name, keys in _SECTIONS.items():
        section = config.get(name)
        for key in keys:
            if not isinstance(section, dict) or key not in section or (name != "env" and section[key] is None):
                raise ConfigError(f"{path} has lost its {name}.{key}. Restore it; give changes to resume instead.")
    migrate(config, version)
    return config
