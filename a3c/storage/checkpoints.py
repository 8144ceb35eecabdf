"""Checkpoint files, which hold named tensors and plain data and never code, and the replay's file beside them.

docs/runs.md lists their contents.
"""

import io
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from a3c.errors import ConfigError
from a3c.files import replacing, user_path
from a3c.hogwild.arrays import SharedRings
from a3c.storage.migrations import FORMAT, migrate, migrated_replay

Checkpoint = dict[str, Any]


def serialise(checkpoint: Checkpoint) -> bytes:
    buffer = io.BytesIO()
    torch.save({**checkpoint, "a3c_checkpoint_format": FORMAT}, buffer)
    return buffer.getvalue()


def deserialise(content: bytes) -> Checkpoint:
    return torch.load(io.BytesIO(content), weights_only=True)


def write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def find(path: str | os.PathLike[str], which: str = "best") -> Path:
    """The file that `path`, a run folder or a checkpoint, stands for."""
    if which not in ("best", "latest"):
        raise ConfigError(f"which must be 'best' or 'latest', not {which!r}.")
    place = user_path(path)
    if place.is_file():
        return place
    for name in (f"{which}.pt", "latest.pt"):
        for folder in (place / "checkpoints", place):
            if (folder / name).is_file():
                return folder / name
    raise ConfigError(f"there is no checkpoint at {place}. Give a run folder, or a .pt file from one.")


def read(path: Path) -> Checkpoint:
    try:
        # torch does not look at the archive's checksums, and would load damaged weights silently.
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise zipfile.BadZipFile
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise ConfigError(f"{path} cannot be read: permission denied.") from None
    except Exception:
        raise ConfigError(
            f"{path} is cut off, damaged, or no a3c checkpoint. Use another file from the run's checkpoints folder."
        ) from None
    version = checkpoint.get("a3c_checkpoint_format") if isinstance(checkpoint, dict) else None
    if not isinstance(version, int):
        raise ConfigError(f"{path} is no a3c checkpoint. Give a run folder, or a .pt file from one.")
    if version > FORMAT:
        raise ConfigError(f"{path} has format {version}, newer than this a3c's {FORMAT}. Upgrade a3c to open it.")
    migrate(checkpoint, version)
    return checkpoint


_CHUNK_BYTES = 8 << 20


def save_replay(path: Path, replay: SharedRings) -> None:
    """A chunk at a time, so that it needs no second copy in memory and no sampler has to pause."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for number, rows in enumerate(replay.chunks(max(1, _CHUNK_BYTES // replay.row.itemsize))):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, rows, allow_pickle=False)


def load_replay(path: Path, replay: SharedRings) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                with archive.open(name) as member:
                    rows = np.lib.format.read_array(member, allow_pickle=False, max_header_size=10**7)
                if (rows := migrated_replay(rows, replay.row)).dtype != replay.row:
                    raise ValueError
                replay.fill(rows)
    except OSError, ValueError, zipfile.BadZipFile:
        raise ConfigError(
            f"{path} is damaged, or from another env. Move it away, and the replay will be refilled."
        ) from None
