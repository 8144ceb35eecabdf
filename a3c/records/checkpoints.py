"""Checkpoint files: named tensors and plain data, never code. docs/runs.md lists their keys."""

import io
import os
import zipfile
from pathlib import Path
from typing import Any

import torch

from a3c.errors import ConfigError
from a3c.records.files import replacing

FORMAT = 1
Checkpoint = dict[str, Any]


def serialise(checkpoint: Checkpoint) -> bytes:
    buffer = io.BytesIO()
    torch.save({"a3c_checkpoint_format": FORMAT, **checkpoint}, buffer)
    return buffer.getvalue()


def write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def find(path: str | os.PathLike[str], which: str = "best") -> Path:
    """The file that `path`, a run folder or a checkpoint, stands for."""
    if which not in ("best", "latest"):
        raise ConfigError(f"which must be 'best' or 'latest', not {which!r}.")
    place = Path(path).expanduser()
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
    return checkpoint
